import numpy as np
import pytest

from streamwatch.errors import StreamwatchError
from streamwatch.monitor import Monitor
from streamwatch.results import Evaluation
from streamwatch.settings.root import Settings
from streamwatch.summary import Summary
from tests.monitor.driver import KEY, Driver, counts, tallied, uplift
from tests.summaries import of_pairs


def of_units(rng, lift):
    return of_pairs(np.zeros(300), rng.normal(lift, 0.05, 300).round(2), rng.integers(100, size=300))


def story(**options):
    """Every kind of event and of alert, over two versions."""
    old = Driver(gate={"min_floor": -0.1}, **options)
    old.run(14, of_units, lift=0.02)
    old.run(14, uplift, n=1000)
    new = old.successor("v8", restarts=old.restarts)
    new.run(14, of_units, lift=-0.01)
    new.run(4, tallied, lift=-0.04, not_finite=100, matched=500, unmatched_a=100)
    new.feed(*[Summary()] * 13)
    new.run(14, uplift, n=1000)
    new.run(20, uplift, n=60, gain=-0.4, treated=0.8)
    new.run(2, counts)
    new.run(15, lift=0.05)
    return old.evaluations + new.evaluations, new.messages, new.monitor.encode()


@pytest.mark.parametrize("rule", ["cusum", "drops"])
def test_saving_and_loading_changes_nothing(rule):
    unbroken = story(decay={"rule": rule})
    assert story(decay={"rule": rule}, restarts=True) == unbroken
    assert len({message.alert for message in unbroken[1] if message.type == "alert"}) >= 7


def test_the_state_does_not_grow():
    series = Driver()
    series.run(30)
    early = len(series.monitor.encode())
    series.run(400)
    assert len(series.monitor.encode()) < early + 1000 < 20_000


def test_monitors_share_nothing():
    fresh = Driver().monitor.encode()
    story()
    assert Driver().monitor.encode() == fresh


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [(lambda saved: b"\x63" + saved[1:], "not in format"), (lambda saved: saved[:-9], "damaged")],
)
def test_a_state_that_cannot_be_read_is_refused(spoil, cause):
    with pytest.raises(StreamwatchError, match=cause):
        Monitor(KEY, Settings(), spoil(Driver().monitor.encode()))


def test_an_evaluation_is_the_record_that_validation_would_make():
    for evaluation in story()[0]:
        validated = Evaluation(**dict(evaluation))
        assert (evaluation, evaluation.model_dump_json()) == (validated, validated.model_dump_json())
