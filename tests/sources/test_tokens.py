import base64
import hashlib
import hmac
import json
import sys
from urllib.parse import parse_qsl, quote, urlencode, urlsplit

import pytest
from kafka.net.sasl.oauth import SaslMechanismOAuth
from pydantic import ValidationError

from services.receiver import Answer, Receiver
from streamwatch.errors import InputError, UnavailableError
from streamwatch.settings.kafka import ClusterSettings, SaslSettings
from streamwatch.sources.kafka.options import kafka_python_options
from streamwatch.sources.kafka.tokens import Tokens

MSK = {"mechanism": "AWS_MSK_IAM", "region": "eu-west-1"}


def oauth(url="http://127.0.0.1/", **more):
    return {"mechanism": "OAUTHBEARER", "token_url": url, "username": "ann", "password": "horse", **more}


def granting(token):
    return Answer(200, body=json.dumps({"access_token": token, "expires_in": 100}).encode())


def first_message(sasl):
    """Give what kafka-python sends the broker to log in."""
    options = kafka_python_options(ClusterSettings(sasl=sasl, tls={}))
    assert (options["security_protocol"], options["sasl_mechanism"]) == ("SASL_SSL", "OAUTHBEARER")
    return SaslMechanismOAuth(**options).auth_bytes().decode()


def test_extensions_follow_the_token():
    with Receiver(granting("t")) as endpoint:
        sasl = oauth(endpoint.url, extensions={"logicalCluster": "lkc-1", "identityPoolId": "pool-a"})
        assert first_message(sasl) == "n,,\1auth=Bearer t\1logicalCluster=lkc-1\1identityPoolId=pool-a\1\1"


def test_a_token_is_renewed_halfway_and_outlasts_an_outage_until_it_expires():
    def token_at(seconds, answer):
        now[0], endpoint.answer = seconds, answer
        return tokens.token()

    now = [0]
    with Receiver() as endpoint:
        tokens = Tokens(SaslSettings(**oauth(endpoint.url)), None, lambda: now[0])
        assert [token_at(at, granting(f"of {at}")) for at in (0, 49, 50)] == ["of 0", "of 0", "of 50"]
        assert token_at(149, 503) == "of 50"
        with pytest.raises(UnavailableError, match=r"token endpoint .* answered 503"):
            token_at(150, 503)


@pytest.mark.parametrize("body", [b"<html>", b"[]", b"{}"])
def test_an_answer_without_a_token_names_the_endpoint(body):
    with (
        Receiver(Answer(200, body=body)) as endpoint,
        pytest.raises(UnavailableError, match=r"sasl\.token_url"),
    ):
        first_message(oauth(endpoint.url))


@pytest.mark.parametrize(
    ("sasl", "problem"),
    [
        (oauth(extensions={"pool_id": "a"}), "letters"),
        (oauth(extensions={"auth": "a"}), "letters"),
        (oauth(extensions={"pool": "a\1b=c"}), "printable"),
        (oauth(mechanism="PLAIN"), "PLAIN takes no token_url"),
        (oauth(None), "OAUTHBEARER needs token_url"),
        ({"mechanism": "PLAIN", "username": "ann"}, "PLAIN needs password"),
        ({"mechanism": "AWS_MSK_IAM"}, "AWS_MSK_IAM needs region"),
    ],
)
def test_settings_that_do_not_fit_the_mechanism_are_refused(sasl, problem):
    with pytest.raises(ValidationError, match=problem):
        SaslSettings(**sasl)


def test_an_msk_token_is_a_request_signed_with_signature_version_4(aws_keys):
    token = first_message(MSK).removeprefix("n,,\1auth=Bearer ").rstrip("\1")
    url = urlsplit(base64.urlsafe_b64decode(token + "==").decode())
    query = dict(parse_qsl(url.query))
    signature, _ = query.pop("X-Amz-Signature"), query.pop("User-Agent")
    key_id, scope = query["X-Amz-Credential"].split("/", 1)
    assert (key_id, query["Action"]) == (aws_keys[0], "kafka-cluster:Connect")
    assert scope.endswith("/eu-west-1/kafka-cluster/aws4_request")

    signed = urlencode(sorted(query.items()), quote_via=quote)
    request = f"GET\n/\n{signed}\nhost:{url.netloc}\n\nhost\n{hashlib.sha256().hexdigest()}"
    text = f"AWS4-HMAC-SHA256\n{query['X-Amz-Date']}\n{scope}\n{hashlib.sha256(request.encode()).hexdigest()}"
    key = f"AWS4{aws_keys[1]}".encode()
    for part in (*scope.split("/"), text):
        key = hmac.digest(key, part.encode(), "sha256")
    assert key.hex() == signature


def test_incomplete_aws_keys_are_named(aws_keys, monkeypatch):
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    with pytest.raises(UnavailableError, match=r"no AWS credentials.*AWS_SECRET_ACCESS_KEY"):
        first_message(MSK)


def test_the_missing_extra_is_named(aws_keys, monkeypatch):
    monkeypatch.setitem(sys.modules, "aws_msk_iam_sasl_signer.MSKAuthTokenProvider", None)
    with pytest.raises(InputError, match="`msk` extra"):
        first_message(MSK)
