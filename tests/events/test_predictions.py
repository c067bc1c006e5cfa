"""Predictions and labels, in every shape and on every route, against SciPy."""

from functools import partial

import numpy as np
import polars as pl
import pytest
from scipy.spatial import distance
from scipy.stats import bernoulli

from streamwatch import analyze
from streamwatch.engine.finite.collect import collect
from streamwatch.errors import InputError
from streamwatch.series import SeriesKey
from streamwatch.settings.root import Settings
from streamwatch.times import HOUR, MINUTE
from tests.engine.routes import ROUTES, by_daemon
from tests.records import TEN, pair, table

EXPECTED = {
    "log_loss": lambda label, prediction: -bernoulli.logpmf(label, prediction).mean(),
    "brier": lambda label, prediction: distance.sqeuclidean(label, prediction) / len(label),
    "accuracy": lambda label, prediction: 1 - distance.hamming(label, prediction.round()),
    "absolute_error": lambda label, prediction: distance.cityblock(label, prediction) / len(label),
    "squared_error": lambda label, prediction: distance.sqeuclidean(label, prediction) / len(label),
}


def requests(count=300, seed=0, span=2 * HOUR):
    """Simulated requests, of which B predicts the labels better than A."""
    random = np.random.default_rng(seed)
    truth = random.normal(0, 2, count)
    a, b = (1 / (1 + np.exp(-truth - random.normal(0, noise, count))) for noise in (1.5, 0.3))
    label = (random.random(count) < 1 / (1 + np.exp(-truth))) * 1
    times = TEN + np.arange(count) * span // count
    frame = pl.DataFrame({"timestamp": times, "prediction_a": a, "prediction_b": b, "label": label})
    return frame.with_columns(experiment=pl.lit("x"), id=pl.format("r{}", pl.int_range(count)))


def labels_of(rows, delay=3 * HOUR):
    return rows.select("id", "label", pl.col("timestamp") + delay).to_dicts()


def one_each(rows, *more, **arms):
    return [
        record
        for arm, column in (arms or {"a": "prediction_a", "b": "prediction_b"}).items()
        for record in rows.select(
            "experiment", "id", "timestamp", *more, arm=pl.lit(arm), prediction=column
        ).to_dicts()
    ]


SHAPES = {
    "one record": lambda rows: rows.to_dicts(),
    "label later": lambda rows: rows.drop("label").to_dicts() + labels_of(rows),
    "label first": lambda rows: labels_of(rows, -MINUTE) + rows.drop("label").to_dicts(),
    "one each": lambda rows: one_each(rows) + labels_of(rows),
    "one each with the label": lambda rows: one_each(rows, "label"),
}


def assert_losses(result, rows, loss, b="prediction_b"):
    expected = [
        EXPECTED[loss](rows["label"].to_numpy(), rows[name].to_numpy()) for name in ("prediction_a", b)
    ]
    assert result.n == rows.height
    assert [result.mean_a, result.mean_b] == pytest.approx(
        expected, rel=1e-9
    )  # Only the order of sums differs.
    assert result.mean.value == pytest.approx((expected[1] - expected[0]) * (1 if loss == "accuracy" else -1))


def results(records, **config):
    report = analyze(pl.DataFrame(records, infer_schema_length=None), settings=Settings(**config), parts=())
    return {one.result.key: one.result for one in report.results}, report.rejected


def test_each_loss_is_a_series_in_which_a_better_b_has_a_positive_lift():
    rows = requests()
    report = analyze(rows, loss=list(EXPECTED), higher_is_better=False, parts=())
    assert len(report.results) == len(EXPECTED)
    for one in report.results:
        assert_losses(one.result, rows, one.result.metric)
        assert one.result.mean.value > 0


@pytest.mark.parametrize("shape", SHAPES)
def test_all_routes_agree_with_scipy(shape, tmp_path):
    rows = requests()
    records = SHAPES[shape](rows)
    records = sorted(records + records[::10], key=lambda one: one["timestamp"])
    config = {"window": "12h", "defaults": {"loss": "log_loss"}}
    for route in (ROUTES | {"restarts": partial(by_daemon, batches=5)}).values():
        found = route(records, config, tmp_path)
        assert_losses(found.series["x"], rows, "log_loss")
        assert found.rejected == {"duplicate": len(records) // 11}


def test_all_routes_assume_a_missing_label_only_after_attribution(tmp_path):
    rows = requests()
    clicks = labels_of(rows.filter(label=1), 5 * MINUTE) + labels_of(
        rows.filter(label=0).with_columns(label=1), HOUR
    )
    closing = {"id": "nobody", "label": 1, "timestamp": TEN + 4 * HOUR}
    records = sorted([*rows.drop("label").to_dicts(), *clicks, closing], key=lambda one: one["timestamp"])
    config = {"window": "12h", "defaults": {"loss": "brier", "missing_label": 0, "attribution": "30m"}}
    for route in ROUTES.values():
        assert_losses(route(records, config, tmp_path).series["x"], rows, "brier")


def test_a_missing_label_is_no_zero_unless_that_is_said():
    rows = requests()
    records = rows.drop("label").to_dicts() + labels_of(rows.head(100))
    found, rejected = results(records, defaults={"loss": "brier"})
    assert_losses(found[SeriesKey("x", "brier")], rows.head(100), "brier")
    assert rejected == {"unlabelled": 200}


def test_blank_labels_without_ids_take_the_missing_label():
    rows = requests()
    blank = rows.drop("id").with_columns(pl.col("label").replace(0, None))
    assert_losses(analyze(blank, loss="brier", missing_label=0, parts=()).only.result, rows, "brier")


def test_the_loss_is_never_guessed():
    with pytest.raises(InputError, match="with loss="):
        analyze(requests())
    for config in ({}, {"experiments": {"other": {"loss": "brier"}}}):
        for records in (requests().to_dicts(), one_each(requests())):
            with pytest.raises(InputError, match="--loss"):
                collect([table(records, Settings(**config))], Settings(**config))


def test_scores_are_not_harmed_by_what_stands_beside_them():
    records = [pair(prediction=[1, 2], label={"of": "anything"})]
    assert collect([table(records, Settings())], Settings()).events.pairs.height == 1


def test_a_file_of_labels_needs_no_timestamps(tmp_path):
    rows, config = requests(), {"window": "12h", "defaults": {"loss": "brier"}}
    records = rows.drop("label").to_dicts() + rows.select("id", "label").to_dicts()
    for route in ("replay", "csv", "shards"):
        assert_losses(ROUTES[route](records, config, tmp_path).series["x"], rows, "brier")


def test_certainty_that_is_wrong_is_no_wild_value():
    rows = requests().with_columns(prediction_b=pl.col("prediction_a") * 0.999)
    rows[0, "prediction_b"], rows[1, "prediction_b"] = 1.0 - rows[0, "label"], float(rows[1, "label"])
    result = analyze(rows, loss="log_loss", parts=()).only.result
    assert (result.n, result.wild_value) == (300, None)
    assert result.observed_range == (0, pytest.approx(-np.log(1e-7)))


@pytest.mark.parametrize("classes", [["cat", "dog", "emu"], [0, 1, 2]])
def test_accuracy_takes_classes(classes):
    label, a, b = np.random.default_rng(0).choice(classes, (3, 200))
    rows = requests(200).with_columns(label=label, prediction_a=a, prediction_b=b)
    for shape in ("one record", "one each"):
        [result] = results(SHAPES[shape](rows), defaults={"loss": "accuracy"})[0].values()
        assert [result.mean_a, result.mean_b] == pytest.approx([np.mean(a == label), np.mean(b == label)])


def test_named_labels_beside_probabilities_need_the_positive_one():
    rows = requests()
    named = rows.with_columns(pl.col("label").replace_strict({0: "fine", 1: "Fraud"}))
    with pytest.raises(InputError, match=r"invalid_label.*positive"):
        analyze(named, loss="log_loss")
    [result] = results(named.to_dicts(), defaults={"loss": "log_loss"}, mappings=[{"positive": "fraud"}])[
        0
    ].values()
    assert_losses(result, rows, "log_loss")


@pytest.mark.parametrize(
    ("loss", "change", "reason"),
    [
        ("log_loss", {"prediction_b": 1.5}, "invalid_prediction"),
        ("accuracy", {"prediction_a": -0.3}, "invalid_prediction"),
        ("absolute_error", {"prediction_a": "soon"}, "invalid_prediction"),
        ("brier", {"prediction_a": None}, "missing_prediction"),
        ("brier", {"label": 2}, "invalid_label"),
        ("accuracy", {"label": "cat"}, "invalid_label"),
    ],
)
@pytest.mark.parametrize("is_label_later", [False, True])
def test_a_bad_prediction_or_label_costs_only_itself(loss, change, reason, is_label_later):
    settings, records = Settings(defaults={"loss": loss}), requests(20).to_dicts()
    records[3] |= change
    if is_label_later:
        records += [{"id": one["id"], "label": one.pop("label")} for one in records]
    found = collect([table(records, settings)], settings)
    assert (found.events.pairs.height, found.rejected) == (19, {reason: 1})
    assert found.events.tallies.filter(tally=reason)["series"].to_list() == [SeriesKey("x", loss).id]


def test_a_label_serves_the_experiment_and_metric_that_it_names_or_else_all():
    both = {"prediction_a": 3, "prediction_b": 4}
    records = [
        both | {"experiment": name, "metric": metric, "id": id}
        for name in "xy"
        for metric in (None, "eta")
        for id in (1, 2, 3)
    ]
    records += [
        {"id": 1, "label": 5},
        {"id": 2, "label": 5, "experiment": "x"},
        {"id": 3, "label": 5, "metric": "eta"},
    ]
    found, _ = results(records, defaults={"loss": "absolute_error"})
    assert {str(key): one.n for key, one in found.items()} == {
        "x/absolute_error": 2,
        "x/eta.absolute_error": 3,
        "y/absolute_error": 1,
        "y/eta.absolute_error": 2,
    }


def test_scores_keep_a_label_column_as_a_segment():
    rows = pl.DataFrame({"score_a": [1, 2], "score_b": [2, 4], "label": ["p", "q"], "prediction": [[1], [2]]})
    assert [one.value for one in analyze(rows, segments="label").only.segments] == ["p", "q"]


def test_challengers_are_each_held_against_the_one_record_of_a():
    rows = requests().with_columns(other=1 - pl.col("prediction_b"))
    records = one_each(rows, prod="prediction_a", M1="prediction_b", m2="other", retired="other") + labels_of(
        rows
    )
    mapping = {"arm_a": "prod", "challengers": ["m1", "m2"]}
    found, rejected = results(records + records[:5], defaults={"loss": "brier"}, mappings=[mapping])
    assert (len(found), rejected) == (2, {"duplicate": 5})
    for name, column in {"m1": "prediction_b", "m2": "other"}.items():
        assert_losses(found[SeriesKey("x", "brier", challenger=name)], rows, "brier", column)


def test_challengers_of_scores_may_have_a_topic_each():
    arms = {"old": {"constants": {"arm": "a"}}, "new": {"challengers": ["m1", "m2"]}}
    settings = Settings(mappings=[{"match": topic} | mapping for topic, mapping in arms.items()])
    half = {"experiment": "x", "id": 1}
    new = [half | {"arm": "m1", "score": 2}, half | {"arm": "m2", "score": 3}]
    events = collect(
        [table([half | {"score": 1}], settings, "old"), table(new, settings, "new")], settings
    ).events
    found = {
        events.names[id].challenger: (a, b)
        for id, a, b in events.pairs["series", "score_a", "score_b"].rows()
    }
    assert found == {"m1": (1, 2), "m2": (1, 3)}


@pytest.mark.parametrize("is_delayed", [False, True])
def test_all_routes_estimate_the_effect_of_a_plain_randomised_test(is_delayed, tmp_path):
    rows = requests().select(
        "experiment", "id", "timestamp", treatment=pl.int_range(300) % 2, outcome="label"
    )
    records = rows.to_dicts()
    if is_delayed:
        records = rows.drop("outcome").to_dicts() + rows.select("id", "timestamp", "outcome").to_dicts()
        records.append({"id": "nobody", "outcome": 1, "timestamp": TEN + 4 * HOUR})
    control, treated = (rows.filter(treatment=arm)["outcome"].mean() for arm in (0, 1))
    for route in ROUTES.values():
        found = route(records, {"window": "12h", "defaults": {"attribution": "30m"}}, tmp_path)
        assert (found.series["x"].ate.value, found.rejected) == (pytest.approx(treated - control), {})


def test_exposures_beside_predictions_stay_in_their_own_series():
    exposures = [
        {"experiment": "coupon", "id": f"u{number}", "timestamp": TEN, "treatment": number % 2}
        for number in range(10)
    ]
    settings = Settings(defaults={"loss": "brier"})
    found = collect([table(requests(20).to_dicts() + exposures, settings)], settings, TEN + 48 * HOUR).events
    assert {found.names[id] for id in found.uplift["series"]} == {SeriesKey("coupon")}
