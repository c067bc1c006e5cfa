import json
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")

PUBLIC_DATA = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def public_data():
    """The folder of public data sets, which are not ours to redistribute."""
    if not PUBLIC_DATA.is_dir():
        pytest.skip(f"the public data sets are not in {PUBLIC_DATA}")
    return PUBLIC_DATA


@pytest.fixture(scope="session")
def expected(public_data):
    return json.loads((public_data / "expected.json").read_text())
