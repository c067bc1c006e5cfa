import json
import logging
import os
import uuid
from pathlib import Path

import pytest
from hypothesis import settings

from services import kafka as kafka_service
from services import postgres as postgres_service

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")

SHARED = Path(__file__).parents[2] / "shared"  # Public data, which is not ours to redistribute


def require(present, what):
    """Skip a test for lack of a program or of data. In CI, fail it."""
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


@pytest.fixture(autouse=True)
def _log_level():
    """Undo the level that a command has set, or later tests would find their log empty."""
    yield
    logging.getLogger("streamwatch").setLevel(logging.NOTSET)


@pytest.fixture(scope="session")
def public_data():
    """Give the folder of public data sets."""
    require((folder := SHARED / "data").is_dir(), f"the public data sets in {folder}")
    return folder


@pytest.fixture(scope="session")
def real_traffic():
    """Give the folder of streams that were made from real traffic."""
    require((folder := SHARED / "traffic").is_dir(), f"the real traffic in {folder}")
    return folder


@pytest.fixture(scope="session")
def expected(public_data):
    return json.loads((public_data / "expected.json").read_text())


@pytest.fixture(scope="session")
def apache_kafka(tmp_path_factory):
    require(kafka_service.available(), "Java and Maven, for Apache Kafka")
    with kafka_service.Kafka(tmp_path_factory.mktemp("kafka")) as server:
        yield server


@pytest.fixture(scope="session")
def kafka(request):
    """Apache Kafka, or librdkafka's mock cluster where that cannot run."""
    if kafka_service.available() or os.environ.get("CI"):
        yield request.getfixturevalue("apache_kafka")
    else:
        with kafka_service.MockKafka() as mock:
            yield mock


@pytest.fixture(scope="session")
def postgres():
    require(postgres_service.programs(), "PostgreSQL")
    with postgres_service.Postgres() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def store_address(request, tmp_path):
    """A function that gives the address of a new, empty store."""
    if request.param == "postgresql":
        return request.getfixturevalue("postgres").database
    return lambda: f"sqlite:///{tmp_path / uuid.uuid4().hex}.db"
