"""What a reader acts on: the verdict in a sentence, the evidence, the value and the next step."""

from collections.abc import Iterator

from streamwatch.analysis.model import Analysis
from streamwatch.events.reasons import HARMLESS
from streamwatch.report.blocks import Block, Section, Table, Text, Tile, Tiles
from streamwatch.report.wording import (
    STATISTICS,
    UNKNOWN,
    count,
    interval,
    level,
    number,
    percent,
    point,
    sentence,
    signed,
)
from streamwatch.results import Estimate, Figures, Result, Statistic
from streamwatch.stats.records.uplift import Cutoff, Worth

OF_PAIRS: tuple[Statistic, ...] = ("ue", "floor", "mean")
OF_UPLIFT: tuple[Statistic, ...] = ("auuc", "qini")


def has_pairs(figures: Figures) -> bool:
    return bool(figures.ue or figures.mean)


def has_uplift(figures: Figures) -> bool:
    return bool(figures.treated or figures.control)


def _side(estimate: Estimate) -> int:
    """1 or -1 where the whole interval lies on that side of zero, else 0."""
    if estimate.low is not None and estimate.low > 0:
        return 1
    return -1 if estimate.high is not None and estimate.high < 0 else 0


def headline(result: Result) -> str:
    judged = result.mean or result.qini
    if judged is None:
        return sentence(f"Nothing can be judged, because {result.absent['qini' if has_uplift(result) else 'mean']}")
    side = _side(judged)
    bounds = f"{level(result.confidence)} interval: {interval(judged)}"
    if result.ties and not (result.wins or result.losses):
        finding = "B scores exactly as A does in every pair"
    elif result.mean:
        finding = {
            1: "B is better than A on average",
            -1: "B is worse than A on average",
            0: "These data do not show that B is better or worse than A on average",
        }[side] + f" (mean lift {point(judged)}; {bounds})"
    else:
        finding = {
            1: "Targeting by the uplift score beats targeting at random",
            -1: "Targeting by the uplift score does worse than targeting at random",
            0: "These data do not show that the uplift score targets better or worse than chance",
        }[side] + f" (Qini {point(judged)}; {bounds})"
    verdict = result.gate.verdict
    if verdict == {1: "pass", -1: "fail", 0: "inconclusive"}[side]:
        return f"{finding}."
    outcome = {"pass": "passes", "fail": "fails", "inconclusive": "is undecided"}[verdict]
    return f"{finding}, but the gate {outcome}."


def tiles(figures: Figures) -> list[Tiles]:
    """The UE never appears without the floor and the mean: alone, it rises when B merely gets noisier."""

    def tile(name: Statistic, reading: str) -> Tile:
        return _tile(STATISTICS[name], getattr(figures, name), figures, reading, figures.absent.get(name))

    most = level(1 - figures.alpha)
    groups = []
    if figures.method == "beta-binomial":
        chance = f"Describes only: with {most} probability, a unit's rate gains"
        groups.append(
            [
                tile("ue", f"{chance} at most this. It moves with traffic."),
                tile("floor", f"{chance} at least this."),
                tile("mean", "B's gain over A in the observed rate. The gate rests on this."),
            ]
        )
    elif has_pairs(figures):
        floor = figures.floor.value if figures.floor else 0
        worst = f"loses at most {point(figures.floor).lstrip('-')}" if floor < 0 else "gains at least this"
        groups.append(
            [
                tile("ue", f"The best case: in {most} of pairs B gains at most this. Noise alone raises it."),
                tile("floor", f"The worst case: in {most} of pairs B {worst}."),
                tile("mean", "B's average gain over A. The gate rests on this."),
            ]
        )
    if has_uplift(figures):
        effect = "Extra outcome per person from treating everyone."
        groups.append(
            [
                tile("auuc", "Extra outcome per person in the data, averaged over all depths of targeting."),
                tile("qini", "The part of the AUUC that random targeting would not earn."),
                _tile("Average effect", figures.ate, figures, effect, figures.absent.get("auuc")),
            ]
        )
    return [Tiles(group) for group in groups]


def _tile(label: str, estimate: Estimate | None, figures: Figures, reading: str, absent: str | None) -> Tile:
    if estimate is None:
        return Tile(label, UNKNOWN, "", sentence(absent or "unknown"))
    if estimate.low is None and estimate.high is None:
        return Tile(label, point(estimate), "no interval", reading)
    return Tile(label, point(estimate), f"{level(figures.confidence)} interval: {interval(estimate)}", reading)


def facts(figures: Figures) -> Iterator[Text]:
    """The counts behind the figures."""
    if pairs := figures.wins + figures.ties + figures.losses:
        wins, ties, losses = (percent(n / pairs) for n in (figures.wins, figures.ties, figures.losses))
        noun, measure = ("unit", "rate") if figures.method == "beta-binomial" else ("pair", "score")
        text = f"Of {count(pairs, noun)}, B wins {wins}, ties {ties} and loses {losses}."
        if figures.mean and _side(figures.mean) > 0 and figures.wins <= figures.losses:
            text += " So B's lead comes from the size of its wins, not from their number."
        means = f"{number(figures.mean_a, digits=4)} for A and {number(figures.mean_b, digits=4)} for B"
        yield Text(f"{text} The mean {measure} is {means}.")
    if has_uplift(figures):
        people = figures.treated + figures.control
        yield Text(f"Of {people:,} people, {figures.treated:,} ({percent(figures.treated / people)}) were treated.")
    yield from (Text(note) for note in figures.notes)


def gaps(figures: Figures) -> Iterator[Text]:
    """What the figures leave out."""
    if total := sum(figures.rejected.values()):
        reasons = ", ".join(f"{reason}: {n:,}" for reason, n in figures.rejected.items())
        text = f"The figures leave out {count(total, 'rejected record')} of this series ({reasons})."
        if figures.rejected.keys() <= HARMLESS:
            yield Text(text, "note")
        else:
            yield Text(f"{text} Dropping records can bias a result.", "warning")
    if figures.unmatched_a or figures.unmatched_b:
        yield Text(
            f"{percent(figures.match_rate)} of ids were paired; {figures.unmatched_a:,} had only A's score and "
            f"{figures.unmatched_b:,} only B's. If an arm gives no score on hard cases, leaving those out "
            "flatters it.",
            "warning",
        )


def evidence(analysis: Analysis) -> Section:
    result = analysis.result
    blocks: list[Block] = [*gaps(result), *tiles(result), *facts(result)]
    if not analysis.higher_is_better and has_pairs(result):
        blocks.append(Text("Lower scores are better here, so a gain is a lower score for B."))
    return Section("Evidence", [*blocks, Text(f"Gate: {sentence(result.gate.reason)}", "note")])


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
            blocks.append(Text(f"The part that random targeting would not earn {_worth(worth.qini, confidence)}"))
    elif "value" in analysis.absent and (analysis.result.mean or analysis.result.auuc) and not analysis.cutoff:
        text = "Not estimated. Give a volume and a value per point (--volume, --per-point) to see it in money."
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
        Text(f"The most profitable cut-off, at a revenue of {cutoff.revenue:,.15g} per outcome{budget}:"),
        Table(["Cost per person", "Treat", "People", "Lowest score", "Profit"], rows),
        Text("Each cut-off is the best one in these data, so expect somewhat less profit from it.", "note"),
    ]


def next_step(analysis: Analysis) -> Section:
    return Section("Next step", [Text(" ".join(_advice(analysis)))])


def _advice(analysis: Analysis) -> Iterator[str]:
    result = analysis.result
    judged, verdict = result.mean or result.qini, result.gate.verdict
    if judged is None:
        yield "Make no decision from this. Supply the missing data and run the report again."
    elif verdict == "pass":
        yield from _cautions(analysis)
        yield "Roll B out, and keep watching it." if result.mean else "Target by the uplift score."
        if result.floor and result.floor.value < 0 and result.method == "empirical":
            loss = point(result.floor).lstrip("-")
            yield (
                f"If single bad cases matter, review the worst pairs first: "
                f"at least {level(result.alpha)} of pairs lose {loss} or more."
            )
    elif verdict == "fail":
        yield "Keep A." if result.mean else "Do not target by this score."
        yield "Retrain or repair the candidate, then test it again on new data."
    elif result.ties and not (result.wins or result.losses):
        yield "Check that B is really deployed, and that its score is not a copy of A's."
    elif _side(judged):
        yield "Do not roll out yet. Settle what holds the gate back, which is named above."
    else:
        yield "Do not roll out yet: collect more data. Four times the events make the interval about half as wide."


def _cautions(analysis: Analysis) -> Iterator[str]:
    """What the average over all events hides."""
    losing = [
        f"{segment.field} = {'(none)' if segment.value is None else segment.value}"
        for segment in analysis.segments or ()
        if (judged := segment.figures.mean or segment.figures.qini) and _side(judged) < 0
    ]
    if losing:
        yield f"The result looks negative for {', '.join(losing[:5])}; check that before you act."
    if analysis.temporal and _side(analysis.temporal.points[-1].mean) < 0:
        yield "B is worse than A in the latest time slice; find out why before you act."
    if analysis.balance and analysis.balance.imbalanced:
        yield "The treated share differs between deciles; check the randomisation before you act."
