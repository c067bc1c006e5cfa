import pytest

from services.receiver import Receiver
from streamwatch.store import Store


@pytest.fixture
def receiver():
    with Receiver() as server:
        yield server


@pytest.fixture
def store(tmp_path):
    opened = Store(f"sqlite:///{tmp_path / 'store.db'}", create=True)
    yield opened
    opened.close()
