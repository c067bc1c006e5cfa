import numpy as np
import pytest

from streamwatch.summary import DamagedSummaryError, Summary, decode, encode, encoding, summarize
from tests.summaries import of_uplift
from tests.summary.simulated import mixed


@pytest.fixture(scope="module")
def stored():
    return encode(summarize(mixed(np.random.default_rng(0), 3)))


def damaged(content):
    for at in range(len(content)):
        yield content[:at] + bytes([content[at] ^ 1 << at % 8]) + content[at + 1 :]
        yield content[: max(at, 1)]


def test_any_flipped_bit_or_cut_is_refused(stored):
    body, sample = stored
    for arguments in [
        (b"",),
        *((each,) for each in damaged(body)),
        *((body, each) for each in damaged(sample)),
    ]:
        with pytest.raises(DamagedSummaryError, match="damaged"):
            decode(*arguments)


def test_a_sample_is_no_body(stored):
    with pytest.raises(DamagedSummaryError, match="damaged"):
        decode(stored[1])


def test_another_format_is_refused_by_name(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(encoding, "VERSION", 200)
        body, _ = encode(Summary())
    with pytest.raises(DamagedSummaryError, match="format 200"):
        decode(body)


@pytest.mark.parametrize("outcome", [0.5, -1, 255, 256, 2**32, 1e308])
def test_narrowing_loses_nothing(outcome):
    summary = of_uplift([1, 2], [True, False], [outcome, 1])
    np.testing.assert_array_equal(
        decode(*encode(summary)).uplift.histogram.sums, summary.uplift.histogram.sums
    )
