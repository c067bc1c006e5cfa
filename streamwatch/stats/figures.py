"""Every published statistic of a summary."""

import math
from typing import Any

from streamwatch.results import Figures
from streamwatch.settings.experiment import Rules
from streamwatch.stats.auuc import areas, why_no_curve
from streamwatch.stats.counts import beta_binomial
from streamwatch.stats.effect import effect_interval
from streamwatch.stats.mean import mean_design, mean_interval, t_test
from streamwatch.stats.quantiles import quantile_interval
from streamwatch.stats.variance import estimate, finite
from streamwatch.stats.wild import wild_value
from streamwatch.summary import Differences, Summary, Uplift
from streamwatch.summary.counts import Counts
from streamwatch.watched import QUANTILES, STATISTICS, Statistic

_OVERFLOW = "the values are too large for floating-point arithmetic"


def figures(summary: Summary, rules: Rules) -> Figures:
    """Estimate every statistic of a summary, with intervals. `absent` says why any is undefined.

    >>> import polars as pl
    >>> from streamwatch.events.batch import Events
    >>> from streamwatch.summary import summarize
    >>> pairs = pl.DataFrame({"score_a": [0.0, 0.0], "score_b": [1.0, 3.0]})
    >>> figures(summarize(Events(pairs=pairs), reservoir=0), Rules()).mean.value
    2.0
    """
    found: dict[str, Any] = {"n": summary.n, "alpha": rules.alpha, "confidence": rules.confidence}
    differences, counted = summary.differences(rules.higher_is_better), summary.counted
    if differences:
        span = score_span(differences, (0.0, 1.0) if counted else rules.bounds)
        found |= _of_differences(differences, rules, span)
        if not counted:
            for name, level in QUANTILES.items():
                found[name] = quantile_interval(differences, level(rules.alpha), rules.confidence, span)
            found["method"] = "empirical"
    if summary.counts and counted and summary.counts.rows.any():
        found |= _of_counts(summary.counts, rules)
    if summary.uplift:
        found |= _of_uplift(summary.uplift, rules)
    if apart := summary.disagreement:
        found["disagreement"] = mean_interval(apart, rules.confidence, apart.d.high)
    found |= _of_tallies(summary) if summary.tallies else {"rejected": {}}
    wild = wild_value(differences if rules.may_be_wild and not counted else None, summary.uplift)
    found["absent"] = {name: _why(summary, name) for name in STATISTICS if not found.get(name)}
    found["wild_value"], found["notes"] = wild, _notes(summary, differences, wild)
    return Figures.model_validate(found)


def score_span(differences: Differences, bounds: tuple[float, float] | None) -> float:
    """Return the most that d can be either way: the width of the declared bounds, widened to the scores seen."""
    low, high = differences.observed_range
    return max(high, bounds[1]) - min(low, bounds[0]) if bounds else high - low


def _of_differences(differences: Differences, rules: Rules, span: float) -> dict[str, Any]:
    variance = differences.d.variance
    return {
        "mean": mean_interval(differences, rules.confidence, span),
        "mean_a": finite(differences.a.mean),
        "mean_b": finite(differences.b.mean),
        "std": None if variance is None else math.sqrt(variance),
        "wins": differences.wins,
        "ties": differences.ties,
        "losses": differences.losses,
        "t_test_p": t_test(differences),
        "observed_range": differences.observed_range,
    }


def _of_counts(counts: Counts, rules: Rules) -> dict[str, Any]:
    clicks_a, impressions_a, clicks_b, impressions_b = counts.rows
    pooled = beta_binomial(clicks_a, impressions_a, clicks_b, impressions_b, rules.alpha, rules.prior)
    ue, floor = (pooled.ue, pooled.floor) if rules.higher_is_better else (-pooled.floor, -pooled.ue)
    return {"ue": estimate(ue, None, None), "floor": estimate(floor, None, None), "method": "beta-binomial"}


def _of_uplift(uplift: Uplift, rules: Rules) -> dict[str, Any]:
    confidence = rules.confidence
    found: dict[str, Any] = {
        "treated": uplift.treated,
        "control": uplift.control,
        "unscored": uplift.unscored,
    }
    found["ate"] = effect_interval(uplift, rules.higher_is_better, confidence)
    if area := areas(uplift):
        found |= {"auuc": area.auuc.interval(confidence), "qini": area.qini.interval(confidence)}
    return found


def _of_tallies(summary: Summary) -> dict[str, Any]:
    tallies = summary.tallies
    predicted, labelled = tallies.get("predicted", 0), tallies.get("labelled", 0)
    return {
        "match_rate": summary.match_rate,
        "unmatched_a": tallies.get("unmatched_a", 0),
        "unmatched_b": tallies.get("unmatched_b", 0),
        "rejected": summary.rejected,
        # Labels that come late are counted in a later window than their predictions.
        "labelled_share": min(labelled / predicted, 1.0) if predicted else None,
        "label_delay_seconds": tallies.get("label_delay_seconds", 0) / labelled if labelled else None,
    }


def _why(summary: Summary, name: Statistic) -> str:
    if not (summary.pairs or summary.counts or summary.uplift or summary.disagreement):
        return _why_no_events(summary)
    kind, uplift = STATISTICS[name].kind, summary.uplift
    if kind == "predictions":
        return _OVERFLOW if summary.disagreement else "it is kept in a series of its own, of predictions"
    if kind == "unpaired" and uplift and uplift.treated and uplift.control:
        return _OVERFLOW
    if kind != "pairs":
        return (why_no_curve(uplift) or _OVERFLOW) if uplift else "there are no uplift events"
    if summary.counts and summary.counted and not summary.counts.rates:
        return "no count event has impressions in both arms"
    return _OVERFLOW if summary.pairs or summary.counts else "there are no pairs"


def _why_no_events(summary: Summary) -> str:
    causes = []
    if rejected := summary.rejected:
        reasons = ", ".join(f"{reason}: {count:,}" for reason, count in rejected.items())
        causes.append(f"records were rejected ({reasons})")
    alone = [summary.tallies.get(f"unmatched_{arm}", 0) for arm in "ab"]
    if any(alone):
        causes.append(f"scores found no partner (A: {alone[0]:,}, B: {alone[1]:,})")
    if predicted := summary.tallies.get("predicted"):
        causes.append(f"predictions have no label yet ({predicted:,})")
    return f"there are no events: {' and '.join(causes)}" if causes else "there are no events"


def _notes(summary: Summary, differences: Differences | None, wild: float | None) -> list[str]:
    notes = []
    if wild is not None:
        notes.append(
            f"The value {wild:g} is wild: it dwarfs the others, and is counted in these figures. If it is no "
            "measurement, mend its producer; `bounds` rejects such scores."
        )
    if differences and differences.ties == differences.n > 1:
        notes.append("The arms are identical: A and B have the same score in every pair.")
    if differences and differences.units and not mean_design(differences).freedom:
        notes.append("The events appear to come from one unit, so they say nothing of how units vary.")
    if differences and differences.n > 1 and differences.d.variance is None:
        notes.append(f"The spread is unknown: {_OVERFLOW}.")
    if summary.pairs and summary.counts:
        used, other = ("count events", "pairs") if summary.counted else ("pairs", "count events")
        notes.append(
            f"The UE, floor and mean are of the {used}, and leave out the {other} "
            f"({min(summary.pairs.n, summary.counts.n):,}). Give each kind a metric of its own."
        )
    if (counts := summary.counts) and summary.counted:
        if len(counts.keys) < counts.n:
            notes.append(f"The UE and floor are from a sample of {len(counts.keys):,} count events.")
        if counts.rates and (unshown := counts.n - counts.rates.n):
            notes.append(f"The mean leaves out count events without impressions in both arms ({unshown:,}).")
    if summary.uplift and summary.uplift.weighted:
        notes.append("Uplift events are weighted by their propensity.")
    return notes
