"""A single-node Apache Kafka from Maven Central's jars. Needs Java 17 or later, and Maven for the first run.

python -m services.kafka [PORT]
"""

import base64
import contextlib
import itertools
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path

from kafka import KafkaAdminClient, KafkaProducer
from kafka.errors import KafkaError

from services.process import Server, free_port, wait_for

VERSION = "4.1.1"
JARS = Path(__file__).parents[1] / ".cache" / f"kafka-{VERSION}"
POM = f"""<project><modelVersion>4.0.0</modelVersion>
<groupId>streamwatch</groupId><artifactId>kafka</artifactId><version>1</version><dependencies>
<dependency><groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId>
  <version>{VERSION}</version></dependency>
<dependency><groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId>
  <version>1.7.36</version></dependency>
</dependencies></project>"""


def available():
    return bool(shutil.which("java") and (JARS.is_dir() or shutil.which("mvn")))


def classpath():
    if not JARS.is_dir():
        JARS.parent.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=JARS.parent) as scratch:
            Path(scratch, "pom.xml").write_text(POM)
            goal = ["dependency:copy-dependencies", "-DincludeScope=runtime", "-DoutputDirectory=jars"]
            subprocess.run(["mvn", "-q", "-B", *goal], cwd=scratch, check=True, stdout=sys.stderr)
            with contextlib.suppress(OSError):  # Another process was quicker.
                Path(scratch, "jars").rename(JARS)
    return f"{JARS}/*"


class Topics:
    """What tests and benchmarks do with a cluster at `self.address`."""

    api_version = None
    _numbers = itertools.count()

    def source(self, *topics, **more):
        """A `source` section for these topics, with a group of its own."""
        kafka = {
            "bootstrap_servers": self.address,
            "topics": list(topics),
            "group_id": self.new_name("group"),
        }
        return {"kafka": kafka | {"session_timeout": "3s", "api_version": self.api_version} | more}

    def new_name(self, stem):
        return f"{stem}-{os.getpid()}-{next(self._numbers)}"

    def send(self, topic, values, **options):
        """Write values to partition 0, or (partition, value) pairs, and wait until they are there."""
        version = self.api_version and tuple(map(int, self.api_version.split(".")))
        producer = KafkaProducer(
            bootstrap_servers=self.address, api_version=version, linger_ms=20, batch_size=200_000, **options
        )
        placed = (value if isinstance(value, tuple) else (0, value) for value in values)
        futures = [
            producer.send(topic, value, partition=number, key=b"k" if value is None else None)
            for number, value in placed
        ]
        producer.flush()
        for future in futures:
            future.get()
        producer.close()


class Kafka(Server, Topics):
    """`properties` and `format_options` add to the broker's, for instance a second listener."""

    def __init__(self, folder, port=None, properties=None, format_options=(), heap="512m"):
        super().__init__(folder)
        self.port = port or free_port()
        self.address = f"127.0.0.1:{self.port}"
        self._java = [
            "java",
            f"-Xmx{heap}",
            "-XX:+UseSerialGC",
            "-XX:TieredStopAtLevel=1",
            "-cp",
            classpath(),
        ]
        controller, extra = f"127.0.0.1:{free_port()}", dict(properties or {})
        listeners = ",".join(filter(None, [f"PLAINTEXT://{self.address}", extra.pop("listeners", None)]))
        settings = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "listeners": f"{listeners},CONTROLLER://{controller}",
            "advertised.listeners": listeners,
            "controller.listener.names": "CONTROLLER",
            "listener.security.protocol.map": "CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_SSL:SASL_SSL",
            "controller.quorum.bootstrap.servers": controller,
            "log.dirs": self.folder / "data",
            "log.retention.ms": -1,  # Records with old timestamps stay.
            "num.partitions": 4,
            "offsets.topic.num.partitions": 1,
            "offsets.topic.replication.factor": 1,
            "transaction.state.log.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "group.initial.rebalance.delay.ms": 0,
            "group.min.session.timeout.ms": 1000,
            "log.cleaner.dedupe.buffer.size": 2**21,
        }
        self._file = self.folder / "server.properties"
        self._file.write_text("".join(f"{key}={value}\n" for key, value in (settings | extra).items()))
        cluster = base64.urlsafe_b64encode(b"\0" + uuid.uuid4().bytes[1:]).decode().rstrip("=")
        tool = ["kafka.tools.StorageTool", "format", "--standalone", "-t", cluster, "-c", self._file]
        subprocess.run([*self._java, *tool, *format_options], check=True, capture_output=True)

    def command(self):
        return [*self._java, "kafka.Kafka", self._file]

    def ready(self):
        with contextlib.suppress(OSError, KafkaError):
            socket.create_connection(("127.0.0.1", self.port)).close()
            with self.admin() as admin:
                return bool(admin.describe_cluster()["brokers"])

    def admin(self):
        return KafkaAdminClient(bootstrap_servers=self.address)

    def topic(self, partitions=1, name=None):
        """Create a topic and return its name."""
        name = name or self.new_name("events")
        with self.admin() as admin:
            admin.create_topics({name: {"num_partitions": partitions, "replication_factor": 1}})
            admin.wait_for_topics([name])
        return name


class MockKafka(Topics):
    """librdkafka's mock cluster, for machines without Java. Each topic has four partitions of a few MB."""

    api_version = "2.3"

    def __enter__(self):
        from confluent_kafka import Producer

        self._owner = Producer({"test.mock.num.brokers": 1, "log_level": 0})
        broker = next(iter(self._owner.list_topics().brokers.values()))
        self.address = f"{broker.host}:{broker.port}"
        return self

    def __exit__(self, *_):
        del self._owner

    def topic(self, partitions=1):
        name = self.new_name("events")
        wait_for(lambda: self._owner.list_topics(name).topics[name].partitions)
        return name


def main():
    if not available():
        sys.exit("Apache Kafka needs Java 17 or later and Maven.")
    port = int(sys.argv[1]) if len(sys.argv) > 1 else 9092
    try:  # Else a broker that is there already would answer for this one, and get its topic.
        socket.create_server(("127.0.0.1", port)).close()
    except OSError as error:
        sys.exit(f"Kafka cannot listen on 127.0.0.1:{port}: {os.strerror(error.errno)}.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        contextlib.suppress(KeyboardInterrupt),
        tempfile.TemporaryDirectory() as folder,
        Kafka(folder, port) as kafka,
    ):
        kafka.topic(4, "paired-events")
        print(
            f"Kafka {VERSION} is at {kafka.address}, with the topic paired-events. Ctrl-C stops and deletes it.",
            flush=True,
        )
        kafka.process.wait()


if __name__ == "__main__":
    main()
