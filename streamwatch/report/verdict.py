"""The verdict in a sentence, the evidence for it, and what it is worth."""

from collections.abc import Iterator

from streamwatch.analysis.model import Analysis
from streamwatch.events.reasons import HARMLESS
from streamwatch.report.blocks import Block, Section, Table, Text, Tile, Tiles
from streamwatch.report.bounds import shown
from streamwatch.report.causes import words_for
from streamwatch.results import Figures, Result
from streamwatch.stats.records.uplift import Cutoff, Worth
from streamwatch.times import SECOND
from streamwatch.watched import STATISTICS, Statistic, of_kind
from streamwatch.wording import (
    UNKNOWN,
    capital,
    count,
    interval,
    level,
    moment,
    number,
    percent,
    point,
    sentence,
    signed,
    span,
)

_RIVALS = {
    "mean": ("B", "A on average"),
    "ate": ("the treatment", "the control on average"),
    "qini": ("Targeting by the uplift score", "targeting at random"),
}


def has_pairs(figures: Figures) -> bool:
    return bool(figures.ue or figures.mean)


def has_uplift(figures: Figures) -> bool:
    return figures.treated + figures.control > figures.unscored


def headline(analysis: Analysis) -> str:
    """Put the verdict in a sentence or two. One from the past is told with its time."""
    result, daemon = analysis.result, analysis.daemon
    if not (daemon and daemon.as_of):
        return _finding(result, is_stored=bool(daemon))
    if daemon.blocked_now and not daemon.blocked_then:
        now = words_for(daemon.blocked_now).finding or "The result no longer clears its bar"
        return f"The gate passed at {moment(daemon.as_of)}, but does not now. {now}."
    return f"As of {moment(daemon.as_of)}: {_finding(result, is_stored=True)}"


def _finding(result: Result, *, is_stored: bool) -> str:
    gate, name = result.gate, result.main
    finding, judged = words_for(gate).finding, getattr(result, name)
    if judged is None:
        why = result.absent.get(name, "its statistic is unknown")
        return (
            f"{finding}."
            if finding and gate.cause != "undefined"
            else f"Nothing can be judged, because {why}."
        )
    figure = f"{STATISTICS[name].phrase.removeprefix('the ')} {point(judged)}"
    # The next line has the gate's figure, for which the daemon weighs more events than these.
    figure += f" over the {count(result.n, 'event')} of this report" * is_stored
    if result.ties and not (result.wins or result.losses) and gate.cause in ("undecided", "too_few"):
        return f"B scores exactly as A does in every pair ({figure})."
    if finding:
        return f"{finding}."
    subject, rival = _RIVALS[name]
    # The bar may be a `min_lift` other than 0, and the daemon weighs more events than these.
    side = judged.side()
    if side != {"pass": 1, "fail": -1, "inconclusive": 0}[gate.verdict]:
        outcome = {"pass": "clears", "fail": "falls short of", "inconclusive": "is not shown to clear"}
        return f"{capital(subject)} {outcome[gate.verdict]} the gate's bar ({figure})."
    if side:
        return f"{capital(subject)} is {'better' if side > 0 else 'worse'} than {rival} ({figure})."
    if name != "qini":
        return f"These data do not show that {subject} is better or worse than {rival} ({figure})."
    return f"These data do not show that the uplift score targets better or worse than chance ({figure})."


def tiles(figures: Figures) -> list[Tiles]:
    """The UE never appears without the floor and the mean: alone, it rises when B merely gets noisier."""
    most, groups = level(1 - figures.alpha), []

    def group(kind: str, **readings: str) -> list[Tile]:
        return [_tile(name, figures, readings.get(name, STATISTICS[name].reading)) for name in of_kind(kind)]

    if figures.method == "beta-binomial":
        chance = f"Describes only: with {most} probability, a unit's smoothed rate gains"
        upside, downside = f"{chance} at most this. It moves with traffic.", f"{chance} at least this."
        mean = "B's gain over A in the observed rate: the figure to decide by."
        groups.append(group("pairs", ue=upside, floor=downside, mean=mean))
    elif has_pairs(figures):
        floor = figures.floor.value if figures.floor else 0
        worst = f"loses at most {point(figures.floor).lstrip('-')}" if floor < 0 else "gains at least this"
        ue = figures.ue.value if figures.ue else 0
        best = f"loses at least {point(figures.ue).lstrip('-')}" if ue < 0 else "gains at most this"
        upside = f"The upside: in {most} of pairs B {best}. Noise alone raises it."
        groups.append(group("pairs", ue=upside, floor=f"The downside: in {most} of pairs B {worst}."))
    if figures.disagreement:
        groups.append(group("predictions"))
    if figures.is_unpaired:
        groups.append(group("unpaired"))
    elif has_uplift(figures):
        effect = "Extra outcome per person from treating everyone."
        groups.append([*group("uplift"), _tile("ate", figures, effect)])
    return [Tiles(group) for group in groups]


def _tile(name: Statistic, figures: Figures, reading: str) -> Tile:
    # The gate and the alerts use the UE's short name.
    label = STATISTICS[name].label + " (UE)" * (name == "ue")
    if (estimate := shown(name, figures)) is None:
        return Tile(label, UNKNOWN, "", sentence(figures.absent.get(name, "unknown")))
    if estimate.low is estimate.high is None:
        return Tile(label, point(estimate), "no interval", reading)
    ends = f"{level(figures.confidence)} interval: {interval(estimate)}"
    if estimate.low is None or estimate.high is None:
        ends += f"; these data give no {'upper' if estimate.high is None else 'lower'} bound"
    return Tile(label, point(estimate), ends, reading)


def facts(figures: Figures) -> Iterator[Text]:
    """Yield the counts behind the figures."""
    if pairs := figures.wins + figures.ties + figures.losses:
        wins, ties, losses = (percent(n / pairs) for n in (figures.wins, figures.ties, figures.losses))
        noun, measure = ("unit", "rate") if figures.method == "beta-binomial" else ("pair", "score")
        text = f"Of {count(pairs, noun)}, B wins {wins}, ties {ties} and loses {losses}."
        if figures.mean and figures.mean.side() > 0 and figures.wins <= figures.losses:
            text += " So B's lead comes from the size of its wins, not from their number."
        means = f"{number(figures.mean_a, digits=4)} for A and {number(figures.mean_b, digits=4)} for B"
        yield Text(f"{text} The mean {measure} is {means}.")
    if people := figures.treated + figures.control:
        yield Text(
            f"Of {people:,} people, {figures.treated:,} ({percent(figures.treated / people)}) were treated."
        )
    yield from (Text(note) for note in figures.notes)


def gaps(figures: Figures) -> Iterator[Text]:
    """Say what the figures leave out."""
    if total := sum(figures.rejected.values()):
        reasons = ", ".join(f"{reason}: {n:,}" for reason, n in figures.rejected.items())
        text = f"The figures leave out {count(total, 'rejected record')} of this series ({reasons})."
        if figures.rejected.keys() <= HARMLESS:
            yield Text(text, "note")
        else:
            yield Text(f"{text} Dropping records can bias a result.", "warning")
    if (share := figures.labelled_share) is not None and (share < 1 or figures.label_delay_seconds):
        delay = figures.label_delay_seconds
        text = f"{percent(share)} of predictions have a label" + (
            f", {span(delay * SECOND)} later on average." if delay else "."
        )
        yield Text(
            text + " If labels come sooner for some requests, the figures lean towards those." * (share < 1),
            "note",
        )
    if figures.unmatched_a or figures.unmatched_b:
        yield Text(
            f"{percent(figures.match_rate)} of ids were paired; {figures.unmatched_a:,} had only A's score and "
            f"{figures.unmatched_b:,} only B's. If an arm gives no score on hard cases, leaving those out "
            "flatters it.",
            "warning",
        )


def figures_explained(figures: Figures, higher_is_better: bool) -> list[Block]:
    blocks: list[Block] = [*gaps(figures), *tiles(figures), *facts(figures)]
    if not higher_is_better and has_pairs(figures):
        blocks.append(Text("Lower scores are better here, so a gain is a lower score for B."))
    if not higher_is_better and figures.is_unpaired:
        blocks.append(Text("Lower outcomes are better here, so a gain is a lower outcome for the treated."))
    return blocks


def evidence(analysis: Analysis, *, with_rejections: bool) -> Section:
    result = analysis.result if with_rejections else analysis.result.model_copy(update={"rejected": {}})
    return Section("Evidence", [*figures_explained(result, analysis.higher_is_better), *_drift(analysis)])


def _drift(analysis: Analysis) -> Iterator[Text]:
    if drift := analysis.drift:
        yield Text(
            f"The mean lift moves over time, between {signed(drift.low)} and {signed(drift.high)}. The "
            "intervals above do not allow for that, so any one period can lie well outside them.",
            "warning",
        )


def value(analysis: Analysis) -> Section | None:
    blocks: list[Block] = []
    if worth := analysis.value:
        scale = f"At a volume of {worth.volume:,.15g} and a value of {worth.per_point:,.15g} per point"
        confidence = level(analysis.result.confidence)
        if worth.mean:
            blocks.append(Text(f"{scale}, using B instead of A {_worth(worth.mean, confidence)}"))
        if worth.auuc and worth.qini:
            text = f"{scale}, targeting by the score, averaged over all depths and before costs,"
            blocks.append(Text(f"{text} {_worth(worth.auuc, confidence)}"))
            blocks.append(
                Text(f"The part that random targeting would not earn {_worth(worth.qini, confidence)}")
            )
    elif (
        "value" in analysis.absent and getattr(analysis.result, analysis.result.main) and not analysis.cutoff
    ):
        needs = "how many events a rollout would reach (--volume) and what a point of score is worth"
        if not analysis.result.mean:
            needs = "how many people could be treated (--volume) and what an outcome is worth"
        text = f"Not estimated. To see it in money, say {needs} (--per-point)."
        blocks.append(Text(text, "note"))
    if analysis.cutoff:
        blocks += _cutoff(analysis.cutoff)
    return Section("Value", blocks) if blocks else None


def _worth(worth: Worth, confidence: str) -> str:
    estimate = f"The estimate is {signed(worth.expected)}."
    if worth.at_least is None:
        return f"has no lower bound yet. {estimate}"
    claim = "is worth at least" if worth.at_least >= 0 else "could cost as much as"
    return f"{claim} {number(abs(worth.at_least))}, by the lower end of the {confidence} interval. {estimate}"


def _cutoff(cutoff: Cutoff) -> list[Block]:
    budget = "" if cutoff.budget is None else f" and a budget of {cutoff.budget:,.15g}"
    rows = [
        [
            f"{choice.cost:,.15g}",
            f"top {percent(choice.share)}" if choice.rows else "nobody",
            f"{choice.rows:,}",
            UNKNOWN if choice.min_score is None else f"{choice.min_score:.15g}",
            number(choice.profit),
        ]
        for choice in cutoff.choices
    ]
    return [
        Text(
            "The most profitable cut-off among the people in these data, "
            f"at a revenue of {cutoff.revenue:,.15g} per outcome{budget}:"
        ),
        Table(["Cost per person", "Treat", "People", "Lowest score", "Profit"], rows),
        Text("Each cut-off is the best one in these data, so expect somewhat less profit from it.", "note"),
    ]
