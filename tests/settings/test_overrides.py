import pytest

from streamwatch import analyze
from streamwatch.cli.options import ReadingFlags, settings_from
from streamwatch.events.mapping import plans
from streamwatch.settings.root import Settings


@pytest.fixture
def flagged(tmp_path):
    def settings(text, **flags):
        (tmp_path / "c.yaml").write_text(text)
        return settings_from(tmp_path / "c.yaml", ReadingFlags(**flags))

    return settings


def test_a_keyword_outranks_the_rules_of_an_experiment_and_its_metric():
    own = {"alpha": 0.2, "confidence": 0.8, "metrics": {"score": {"alpha": 0.3}}}
    frame = {"experiment": ["e"] * 3, "score_a": [0, 1, 2], "score_b": [1, 1, 4]}
    result = analyze(frame, settings=Settings(experiments={"e": own}), alpha=0.01, parts=()).only.result
    assert (result.alpha, result.confidence) == (0.01, 0.8)


def test_a_segment_flag_adds_to_the_segments(flagged):
    text = "{segments: [device], mappings: [{fields: {device: ctx.dev}}]}"
    assert flagged(text, segments=["country", "device"]).segments == ["device", "country"]


@pytest.mark.parametrize(
    "mapping",
    [
        "{constants: {experiment: x}}",
        "{each: [{constants: {experiment: x}}]}",
        "{each: [{fields: {experiment: x}}]}",
    ],
)
def test_a_flag_outranks_whatever_the_mapping_says_of_its_field(flagged, mapping):
    (plan,) = plans(flagged(f"mappings: [{mapping}]", fields=["experiment=name"]), "file")
    assert (plan.paths["experiment"], plan.constants) == ("name", {})
    (plan,) = plans(flagged(f"mappings: [{mapping}]", constants=["experiment=y"]), "file")
    assert plan.constants == {"experiment": "y"}


def test_flags_reach_inputs_that_no_mapping_matches_and_leave_the_rest(flagged):
    text = "{store: 'sqlite:///own.db', evaluate_every: 1m, mappings: [{match: other}]}"
    settings = flagged(text, time_unit="s", alpha=0.1)
    assert [plans(settings, name)[0].mapping.time_unit for name in ("other", "file")] == ["s", "s"]
    assert (settings.store.get_secret_value(), settings.window) == ("sqlite:///own.db", 12 * 60_000)
