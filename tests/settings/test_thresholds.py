import pytest
from pydantic import ValidationError

from streamwatch.series import SeriesKey
from streamwatch.settings.root import Settings

THRESHOLDS = {"decay": {"thresholds": {"mean": 0.01}}}


def test_thresholds_that_no_rule_reads_are_refused():
    with pytest.raises(ValidationError, match=r"without `decay\.rule: threshold`"):
        Settings(experiments={"ranker": THRESHOLDS})


def test_an_experiment_may_leave_the_rule_of_the_defaults():
    defaults = {"decay": THRESHOLDS["decay"] | {"rule": "threshold"}}
    settings = Settings(defaults=defaults, experiments={"ranker": {"decay": {"rule": "cusum"}}})
    assert settings.rules(SeriesKey("ranker")).decay.rule == "cusum"
