"""The configuration that `check` drafts does fit the records."""

import polars as pl
import pytest

from streamwatch.engine.finite.collect import collect
from streamwatch.engine.finite.sampling import Sample
from streamwatch.settings.root import Settings
from streamwatch.times import DAY
from tests.events.test_predictions import requests
from tests.records import TEN, pair, table

ROWS = requests(50).with_columns(requestId="id", ts="timestamp")
A, B, LABEL = pl.col("prediction_a"), pl.col("prediction_b"), pl.col("label")


def rows(**columns):
    return ROWS.select("requestId", "ts", **columns).to_dicts()


def sample(topics, settings):
    return Sample([table(records, settings, topic) for topic, records in topics.items()], settings, TEN + DAY)


@pytest.mark.parametrize(
    ("topics", "series"),
    [
        ({"all": ROWS.drop("requestId", "ts").to_dicts()}, ["x/log_loss"]),
        (
            {"shadow": rows(proba=B), "live": rows(proba=A), "truth": rows(is_fraud=LABEL == 1)},
            ["my-experiment/log_loss"],
        ),
        (
            {"all": rows(model=pl.struct(new_pred=B * 90, old_pred=A * 90), actual=pl.int_range(50))},
            ["my-experiment/absolute_error"],
        ),
        (
            {
                "served": [
                    one
                    for name, p in {"v2": B, "prod": A, "v3": B}.items()
                    for one in rows(model=pl.lit(name), score=p)
                ],
                "truth": rows(label=LABEL.replace_strict({0: "ham", 1: "spam"})),
            },
            ["my-experiment/log_loss#v2", "my-experiment/log_loss#v3"],
        ),
    ],
)
def test_predictions_and_labels_are_recognised(topics, series):
    settings = Settings(**sample(topics, Settings()).fitting_settings())
    found = collect([table(records, settings, topic) for topic, records in topics.items()], settings)
    assert (found.rejected, found.events.pairs.height) == ({}, 50 * len(series))
    fitting = sample(topics, settings)
    assert sorted({str(one.key) for one in fitting.found}) == series
    assert fitting.fitting_settings() is None


def test_the_incumbent_is_told_by_its_name():
    drafted = sample(
        {"a-shadow": rows(p=B), "live": rows(p=A), "truth": rows(y=LABEL)}, Settings()
    ).fitting_settings()
    assert [one.get("arm_a") for one in drafted["mappings"]] == ["live", "live", None]


def test_a_plain_randomised_test_is_recognised():
    topics = {"visits": rows(group=pl.when(A > 0.5).then(pl.lit("blue")).otherwise(pl.lit("old")), revenue=B)}
    settings = Settings(**sample(topics, Settings()).fitting_settings())
    treated = collect([table(topics["visits"], settings, "visits")], settings).events.uplift["treatment"]
    assert treated.to_list() == (ROWS["prediction_a"] > 0.5).to_list()


def test_scores_are_not_taken_for_predictions():
    assert sample({"events": [pair(experiment=None)]}, Settings()).fitting_settings() is None


def test_predictions_without_labels_get_a_hint():
    found = sample({"events": ROWS.drop("label").to_dicts()}, Settings(defaults={"loss": "brier"}))
    assert ["no labels" in hint for hint in found.hints(TEN)] == [True]
