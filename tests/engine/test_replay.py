from streamwatch.engine.replay import Replay
from streamwatch.settings.root import Settings
from streamwatch.times import DAY
from tests.records import EVERY, TEN, pair, separate, table, traffic


def replayed(*batches, as_of=None, **config):
    """The evaluations, and the rows set aside."""
    settings = Settings(**config)
    with Replay(settings) as engine:
        engine.read([table(records, settings) for records in batches], as_of)
        return [one for one in engine.decisions() if one.type == "evaluation"], engine.rejected


def test_an_input_without_outcomes_is_pending_unless_it_is_vouched_for():
    exposures, rules = [one for one in separate(120)[1] if "treatment" in one], {"attribution": "10m"}
    assert replayed(exposures, defaults=rules) == ([], {"outcome_pending": 120})
    evaluations, rejected = replayed(exposures, as_of=TEN + DAY, defaults=rules)
    assert (evaluations[-1].n, evaluations[-1].auuc.value, rejected) == (120, 0, {})


def test_exposures_without_outcomes_hold_no_pairs_back():
    records = traffic([0.02] * 12, 10, uplift_score=0.5, treatment=1)
    evaluations, rejected = replayed(records, defaults={"attribution": "10m"})
    assert (evaluations[-1].n, evaluations[-1].treated, rejected) == (120, 0, {"outcome_pending": 120})


def test_a_tail_of_rejected_rows_is_evaluated():
    tail = [one | {"score_b": None} for one in traffic([0.02] * 6, start=TEN + 12 * EVERY)]
    evaluations, _ = replayed(traffic([0.02] * 12), tail)
    last = evaluations[-1]
    assert (len(evaluations), last.gate.verdict, last.alerts) == (18, "inconclusive", ["HighRejectRate"])


def test_a_rejected_row_from_the_future_does_not_prolong_a_replay():
    evaluations, _ = replayed(traffic([0.02] * 2), [pair(score_b=None, timestamp="2099-01-01")])
    assert len(evaluations) == 2
