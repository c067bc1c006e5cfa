"""The sections about paired scores."""

from collections.abc import Iterable, Iterator, Mapping

from streamwatch.analysis.model import Analysis, JointEnvelope, Ranking
from streamwatch.report import plots
from streamwatch.report.blocks import VERDICTS, Block, Plot, Table, Text
from streamwatch.report.bounds import as_bounded
from streamwatch.results import Result
from streamwatch.series import SeriesKey
from streamwatch.stats.records.pairs import ChallengerGap, Observation
from streamwatch.watched import STATISTICS
from streamwatch.wording import count, level, listing, moment, number, percent, signed, with_interval


def distribution(analysis: Analysis) -> Iterator[Block]:
    histogram = analysis.distribution
    assert histogram
    result = analysis.result
    caption = "How much B gains or loses in each pair."
    if result.method == "empirical":
        caption += (
            f" At most {level(result.alpha)} of pairs lie left of the floor, "
            "and as few right of the upper envelope."
        )
    if histogram.below or histogram.above:
        caption += f" Too far out to draw: {histogram.below:,} on the left, {histogram.above:,} on the right."
    yield Plot("distribution", plots.distribution(histogram, result, analysis.higher_is_better), caption)


def envelope(analysis: Analysis) -> Iterator[Block]:
    curve = analysis.envelope
    assert curve
    caption = (
        f"Among pairs with a similar A score, {level(curve.quantile)} of B's scores are at or under the upper "
        f"curve and {level(curve.quantile)} at or over the lower one. Bands are "
        f"{level(analysis.result.confidence)} intervals at each point, and are left out where the pairs give no "
        "bound. Noise alone can put the upper curve above y = x."
    )
    if 0 < (shown := len(curve.scatter.score_a)) < curve.n:
        caption += f" The dots are a sample of {count(shown, 'pair')}."
    yield Plot("envelope", plots.envelope(curve), caption)
    yield from map(Text, _merged(curve.readings))
    if not curve.readings:
        yield Text("No single stretch of A's scores shows a dip, lead or lag beyond chance.")
    for segments in curve.by_segment:
        caption = f"The upper curve for each value of {segments.field}."
        yield Plot(f"envelope by {segments.field}", plots.segment_curves(curve, segments), caption)


def _merged(readings: Iterable[Observation]) -> Iterator[str]:
    """Stretches of which the same is said share a sentence."""
    alike: dict[object, list[Observation]] = {}
    for one in readings:
        alike.setdefault((one.claim, *one.segments), []).append(one)
    for same in alike.values():
        yield same[0].model_copy(update={"place": listing(one.place for one in same)}).text


def temporal(analysis: Analysis) -> Iterator[Block]:
    trend = analysis.temporal
    assert trend
    yield plots.slices("temporal", trend.points, ("ue", "mean", "floor"), analysis.result)
    yield Text(trend.reading)


def time_table(analysis: Analysis) -> Iterator[Block]:
    trend = analysis.temporal
    assert trend
    rows = [
        [
            moment(spot.time),
            f"{spot.n:,}",
            *(signed(estimate.value) for estimate in (spot.ue, spot.floor, spot.mean)),
            percent(spot.retained),
        ]
        for spot in trend.points
    ]
    yield Table(["From", "Pairs", "Upper envelope", "Floor", "Mean lift", "Of the first envelope"], rows)


def worst_pairs(analysis: Analysis) -> Iterator[Block]:
    pairs = analysis.worst_pairs or []
    if not pairs:
        yield Text("B loses in none of the pairs looked at.")
        return
    labels = {
        "Id": [pair.id or "" for pair in pairs],
        "Time": [moment(pair.time) if pair.time else "" for pair in pairs],
        "Segments": [
            ", ".join(f"{name} = {value}" for name, value in pair.segments.items()) for pair in pairs
        ],
    }
    labels = {name: cells for name, cells in labels.items() if any(cells)}
    rows = [
        [*cells, f"{pair.score_a:.6g}", f"{pair.score_b:.6g}", signed(pair.difference)]
        for pair, *cells in zip(pairs, *labels.values(), strict=True)
    ]
    yield Table([*labels, "A", "B", "B's gain"], rows, labels=len(labels))


def sensitivity(analysis: Analysis) -> Iterator[Block]:
    rows = [
        [
            f"{tails.alpha:g}",
            level(1 - tails.alpha),
            *(with_interval(as_bounded(tail, analysis.result)) for tail in (tails.ue, tails.floor)),
        ]
        for tails in analysis.sensitivity or ()
    ]
    yield Table(["Alpha", "Share of pairs", "Gain at most (upper envelope)", "Gain at least (floor)"], rows)
    yield Text(f"The mean lift does not depend on alpha: {with_interval(analysis.result.mean)}.", "note")


def bootstrap(analysis: Analysis) -> Iterator[Block]:
    resampled = analysis.bootstrap
    assert resampled
    result = analysis.result
    tails = {STATISTICS["ue"].label: resampled.ue, STATISTICS["floor"].label: resampled.floor}
    rows = [
        [
            name,
            signed(one.median),
            f"{signed(one.low)} to {signed(one.high)}",
            number(one.standard_error),
            signed(one.p95),
        ]
        for name, one in tails.items()
    ]
    yield Table(
        ["Over all resamples", "Median", "Percentile interval", "Standard error", "95th percentile"], rows
    )
    if result.t_test_p is not None:
        p = "under 1e-300" if result.t_test_p < 1e-300 else f"{result.t_test_p:.3g}"
        yield Text(f"A paired t-test of the mean lift gives a p-value of {p}.", "note")
    for name, one in tails.items():
        if one.values:
            yield Text(f"{name}, resampled: {', '.join(map(repr, one.values))}", "code")


def joint(found: JointEnvelope) -> Iterator[Block]:
    most = level(1 - found.alpha)
    yield Text(
        f"For at least {most} of the {count(found.n, 'id')} that have every metric, B's gain is at most the joint "
        f"envelope on all metrics at once. For at least {most}, it is at least the joint floor on all of them."
    )
    rows = [
        [bound.metric, *map(signed, (bound.ue, bound.floor, bound.marginal_ue, bound.marginal_floor))]
        for bound in found.bounds
    ]
    yield Table(["Metric", "Joint envelope", "Joint floor", "Envelope alone", "Floor alone"], rows)


def ranking(found: Ranking, results: Mapping[SeriesKey, Result]) -> Iterator[Block]:
    ranked = [results[key] for key in found.series]
    places = [
        [
            str(place),
            one.challenger or "B",
            VERDICTS[one.gate.verdict][0],
            f"{one.n:,}",
            with_interval(one.mean),
        ]
        for place, one in enumerate(ranked, 1)
    ]
    yield Table(["Rank", "Challenger", "Verdict", "Events", "Mean lift over A"], places, labels=3)
    gaps = [
        [
            f"{one.first or 'B'} against {one.second or 'B'}",
            _clarity(one),
            f"{one.n:,}",
            with_interval(one.gap),
        ]
        for one in found.gaps
    ]
    yield Table(["Two challengers", "The first is", "Shared ids", "Its mean gain"], gaps, labels=2)
    yield Text(
        f"Each gap is on the ids that both have, and the intervals hold all at once at {level(ranked[0].confidence)}. "
        "A rank that rests on no clear gap may be chance.",
        "note",
    )


def _clarity(found: ChallengerGap) -> str:
    return (
        {1: "better", 0: "not told apart", -1: "worse"}[found.gap.side()] if found.gap else "not comparable"
    )
