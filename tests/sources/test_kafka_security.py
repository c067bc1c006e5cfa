"""TLS and SASL, on Apache Kafka."""

import base64
import json
import ssl
import time
from contextlib import closing

import pytest

from services import certificates
from services import kafka as service
from services.daemon import Daemon
from services.process import free_port
from services.receiver import Answer, Receiver
from streamwatch.errors import InputError
from streamwatch.settings.kafka import KafkaSettings
from streamwatch.sources.kafka.cluster import Cluster
from tests.conftest import require
from tests.records import encoded, pair

pytestmark = pytest.mark.xdist_group("secure-kafka")

PASSWORD = "correct-horse"
MODULES = {
    "plain": f'plain.PlainLoginModule required user_ann="{PASSWORD}"',
    "scram-sha-256": "scram.ScramLoginModule required",
    "scram-sha-512": "scram.ScramLoginModule required",
    "oauthbearer": 'oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker"',
}


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    """With a listener for SASL over TLS, one for mutual TLS, and a record in `topic_name`."""
    require(service.available(), "Java and Maven, for Apache Kafka")
    folder = tmp_path_factory.mktemp("secure")
    issued = certificates.issue(folder)
    (folder / "both").write_text(issued.key_file.read_text() + issued.cert_file.read_text())
    sasl, mutual = (f"127.0.0.1:{free_port()}" for _ in range(2))
    properties = {
        "listeners": f"SASL_SSL://{sasl},SSL://{mutual}",
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": folder / "both",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": issued.ca_file,
        "listener.name.ssl.ssl.client.auth": "required",
        "sasl.enabled.mechanisms": ",".join(MODULES).upper(),
    } | {
        f"listener.name.sasl_ssl.{name}.sasl.jaas.config": f"org.apache.kafka.common.security.{module};"
        for name, module in MODULES.items()
    }
    users = [f"--add-scram=SCRAM-SHA-{bits}=[name=ann,password={PASSWORD}]" for bits in (256, 512)]
    with service.Kafka(folder, properties=properties, format_options=users) as kafka:
        kafka.sasl_address, kafka.mutual_address, kafka.topic_name = sasl, mutual, kafka.topic()
        kafka.certificates = issued
        kafka.send(kafka.topic_name, encoded([pair(id="secret")]))
        yield kafka


@pytest.fixture(scope="module")
def token_url(broker):
    """Grants the unsigned tokens that the broker's default validator takes, over TLS by the broker's authority."""

    def grant(request):
        if (
            request.headers["Authorization"]
            != f"Basic {base64.b64encode(f'ann:{PASSWORD}'.encode()).decode()}"
        ):
            return 401
        parts = {"alg": "none"}, {"sub": "ann", "iat": time.time() - 5, "exp": time.time() + 600}
        token = b"".join(
            base64.urlsafe_b64encode(json.dumps(part).encode()).rstrip(b"=") + b"." for part in parts
        )
        return Answer(200, body=json.dumps({"access_token": token.decode(), "expires_in": 600}).encode())

    with Receiver(grant, broker.certificates) as endpoint:
        yield endpoint.url


def with_sasl(broker, mechanism, token_url, password=PASSWORD):
    sasl = {"mechanism": mechanism, "username": "ann", "password": password}
    sasl |= (
        {"token_url": token_url, "extensions": {"logicalCluster": "lkc-1"}}
        if mechanism == "OAUTHBEARER"
        else {}
    )
    tls = {"ca_file": str(broker.certificates.ca_file)}
    return broker.source(broker.topic_name, bootstrap_servers=broker.sasl_address, tls=tls, sasl=sasl)


@pytest.mark.parametrize("mechanism", [name.upper() for name in MODULES])
def test_sasl_over_tls(broker, reader, token_url, mechanism):
    assert [row["id"] for row in reader(with_sasl(broker, mechanism, token_url)).to_end()] == ["secret"]


def test_a_fetch_of_many_tls_records(broker, reader):
    topic, ids = broker.topic(), [f"{number:0100}" for number in range(10_000)]
    broker.send(topic, encoded([pair(id=id) for id in ids]))
    source = broker.source(topic, bootstrap_servers=broker.mutual_address, tls=broker.certificates._asdict())
    assert [row["id"] for row in reader(source).to_end()] == ids


def test_mutual_tls(broker, reader):
    tls = broker.certificates._asdict()
    source = broker.source(broker.topic_name, bootstrap_servers=broker.mutual_address, tls=tls)
    assert [row["id"] for row in reader(source).to_end()] == ["secret"]


@pytest.mark.parametrize(("mechanism", "command"), [("SCRAM-SHA-512", "run"), ("OAUTHBEARER", "check")])
def test_a_wrong_password_is_named_and_not_shown(broker, tmp_path, token_url, mechanism, command):
    done = Daemon(tmp_path, source=with_sasl(broker, mechanism, token_url, "wrong-horse")).cli(command)
    assert done.returncode == 2, done.stderr
    assert "wrong sasl.username or sasl.password" in done.stderr
    assert "horse" not in done.stdout + done.stderr


def test_an_untrusted_certificate_is_named(broker, tmp_path, token_url):
    source = {"kafka": with_sasl(broker, "PLAIN", token_url)["kafka"] | {"tls": {}}}
    done = Daemon(tmp_path, source=source).cli("check")
    assert (done.returncode, "is not trusted; check tls.ca_file" in done.stderr) == (2, True), done.stderr


def failure_of(source):
    with pytest.raises(InputError) as failure, closing(Cluster(KafkaSettings(**source["kafka"]))) as cluster:
        cluster.survey()
    return str(failure.value)


def test_a_refusal_that_is_read_together_with_the_end_of_the_connection_is_named(broker, monkeypatch):
    receive = ssl.SSLSocket.recv

    def late(socket, size):
        data = receive(socket, size)
        time.sleep(0.1)  # As on a busy machine, where the broker has closed by the next read
        return data

    monkeypatch.setattr(ssl.SSLSocket, "recv", late)
    assert "wrong sasl.username" in failure_of(with_sasl(broker, "PLAIN", None, "wrong-horse"))


def test_an_untrusted_token_endpoint_is_not_taken_for_kafka(broker, tmp_path):
    with Receiver(certificates=certificates.issue(tmp_path)) as endpoint:
        message = failure_of(with_sasl(broker, "OAUTHBEARER", endpoint.url))
    assert message.startswith("the certificate of the OAuth token endpoint")
    assert not endpoint.requests


def test_an_msk_token_reaches_the_broker_and_its_refusal_is_explained(broker, aws_keys):
    source = with_sasl(broker, "PLAIN", None)
    source["kafka"]["sasl"] = {"mechanism": "AWS_MSK_IAM", "region": "eu-west-1"}
    message = failure_of(source)
    assert "it refuses the token; check sasl.region" in message
    assert "invalid_token" in message
