"""Compares uplift models on the same rows. They share their noise, so the differences are paired."""

from collections.abc import Mapping
from itertools import combinations

import numpy as np
import polars as pl
from msgspec import structs

from streamwatch.results import Estimate
from streamwatch.stats.auuc import areas, gain_curve, why_no_curve
from streamwatch.stats.records.uplift import ModelComparison, ModelDifference, ModelScore
from streamwatch.stats.rows import unit_buckets
from streamwatch.stats.undefined import UndefinedError
from streamwatch.stats.variance import Measured
from streamwatch.summary import Uplift
from streamwatch.summary.histogram import Flags, Floats, Integers

_GROUPS = 200  # of the jackknife
_STEPS = 2048  # of its curves
_ALL_PAIRS = 6  # more models are only held against the best


def compare(
    rows: pl.DataFrame, scores: Mapping[str, str], confidence: float, seed: int = 0
) -> ModelComparison:
    """Compare the models whose columns `scores` names. The intervals of the differences are simultaneous."""
    if len(scores) < 2:
        raise UndefinedError("a comparison needs two models or more")
    given = [name for name in ("treatment", "outcome", "propensity", "unit") if name in rows]
    rows = rows.sort(*(scores[name] for name in sorted(scores)), *given)
    treatment, outcome = rows["treatment"].to_numpy(), rows["outcome"].to_numpy()
    propensity = rows["propensity"].fill_null(0.5).to_numpy() if "propensity" in rows else None
    groups, buckets = _groups(rows, seed), unit_buckets(rows)
    models, without = [], {}
    for name, column in sorted(scores.items()):
        score = rows[column].to_numpy()
        uplift = Uplift.of(score, treatment, outcome, propensity, buckets, exact=True)
        if not (found := areas(uplift)):
            raise UndefinedError(why_no_curve(uplift))
        auuc, qini = found.auuc.interval(confidence), found.qini.interval(confidence)
        models.append(ModelScore.model_validate({"name": name, "auuc": auuc, "qini": qini}))
        without[name] = _jackknife(score, treatment, outcome, propensity, groups)
    models.sort(key=lambda model: -model.auuc.value)
    pairs = list(combinations(models, 2))[: None if len(models) <= _ALL_PAIRS else len(models) - 1]
    joint = 1 - (1 - confidence) / (len(models) * (len(models) - 1) / 2)
    shares = np.array([len(group) for group in groups]) / rows.height
    differences = []
    for first, second in pairs:
        variance = float((len(groups) - 1) * np.var(without[first.name] - without[second.name]))
        gap = Measured(first.auuc.value - second.auuc.value, variance, max(1 / (shares @ shares) - 1, 1))
        interval = gap.interval(joint)
        assert interval  # both AUUCs are finite
        reading = _reading(first.name, second.name, interval)
        differences.append(
            ModelDifference(first=first.name, second=second.name, auuc=interval, reading=reading)
        )
    return ModelComparison(n=rows.height, models=models, differences=differences)


def _groups(rows: pl.DataFrame, seed: int) -> list[Integers]:
    """Split the rows into random groups that keep each unit together."""
    labels = pl.Series("group", np.random.default_rng(seed).permutation(rows.height), pl.UInt64)
    if "unit" in rows:
        labels = rows["unit"].fill_null(labels).alias("group")
    members = (labels % _GROUPS).to_frame().with_row_index("row").group_by("group").agg("row").sort("group")
    return [group.to_numpy().astype(np.int64) for group in members["row"]]


def _jackknife(
    score: Floats, treatment: Flags, outcome: Floats, propensity: Floats | None, groups: list[Integers]
) -> Floats:
    """Compute the AUUC without each group in turn."""
    coarse = np.floor(pl.Series(score).rank("min").to_numpy() * (_STEPS / len(score)))

    def of(rows: Integers | slice) -> Uplift:
        chance = None if propensity is None else propensity[rows]
        return Uplift.of(coarse[rows], treatment[rows], outcome[rows], chance, exact=True)

    whole, values = of(slice(None)), []
    for group in groups:
        left_out, sums = of(group).histogram, whole.histogram.sums.copy()
        sums[:, whole.histogram.low.searchsorted(left_out.low)] -= left_out.sums
        sums *= np.tile(sums[:2] > 0, (len(sums) // 2, 1))  # an arm without events keeps no rounding error
        rows, gain, _ = gain_curve(structs.replace(whole, histogram=whole.histogram.with_sums(sums)))
        values.append(np.trapezoid(gain, rows) / max(rows[-1], 1) ** 2)
    return np.array(values)


def _reading(first: str, second: str, gap: Estimate) -> str:
    if gap.low is not None and gap.low > 0:
        return f"{first} ranks people better than {second}, beyond chance."
    return f"These rows do not tell {first} and {second} apart."
