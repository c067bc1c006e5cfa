"""The sections about uplift scores and treatment effects."""

from collections.abc import Iterator

from streamwatch.analysis.model import Analysis, Comparison
from streamwatch.report import plots
from streamwatch.report.blocks import Block, Plot, Table, Text
from streamwatch.watched import STATISTICS, Statistic, of_kind
from streamwatch.wording import count, level, moment, number, percent, sentence, signed, with_interval


def gain(analysis: Analysis) -> Iterator[Block]:
    assert analysis.gain
    caption = (
        "The extra outcomes from treating people in the order of their uplift score, highest first. "
        "The further the curve is above the straight line, the more the ranking is worth."
    )
    yield Plot("gain", plots.gain(analysis.gain), caption)


def deciles(analysis: Analysis) -> Iterator[Block]:
    assert analysis.deciles
    result = analysis.result
    caption = (
        f"Treated minus control outcome in each tenth of the ranking, with {level(result.confidence)} intervals. "
        "Equal scores stay together, so the tenths can differ in size."
    )
    average = None if "deciles" in analysis.without_wild else result.ate
    yield Plot("deciles", plots.deciles(analysis.deciles, average), caption)
    yield Text(analysis.deciles.reading)


def decile_table(analysis: Analysis) -> Iterator[Block]:
    assert analysis.deciles
    rows = [
        [
            str(decile.number),
            f"{number(decile.score_low)} to {number(decile.score_high)}",
            f"{decile.n:,}",
            percent(decile.treated_share) + " (imbalanced)" * decile.imbalanced,
            with_interval(decile.uplift),
        ]
        for decile in analysis.deciles.bins
    ]
    yield Table(["Decile", "Scores", "People", "Treated", "Uplift"], rows)


def balance(analysis: Analysis) -> Iterator[Block]:
    assert analysis.balance
    yield Text(analysis.balance.reading, "warning" if analysis.balance.imbalanced else "plain")


def time_slices(analysis: Analysis) -> Iterator[Block]:
    if not analysis.result.is_unpaired:
        yield _over_time(analysis)


def effect_slices(analysis: Analysis) -> Iterator[Block]:
    if analysis.result.is_unpaired:
        yield _over_time(analysis)


def _sliced(analysis: Analysis) -> tuple[Statistic, ...]:
    return of_kind("unpaired" if analysis.result.is_unpaired else "uplift")


def _over_time(analysis: Analysis) -> Plot:
    return plots.slices("time_slices", analysis.time_slices or [], _sliced(analysis), analysis.result)


def time_table(analysis: Analysis) -> Iterator[Block]:
    names = _sliced(analysis)
    rows = [
        [moment(one.time), f"{one.n:,}", *(with_interval(getattr(one, name)) for name in names)]
        for one in analysis.time_slices or ()
    ]
    yield Table(["From", "People", *(STATISTICS[name].label for name in names)], rows)


def truncated(analysis: Analysis) -> Iterator[Block]:
    top = analysis.truncated
    assert top
    yield Text(
        f"Over the top {percent(top.share)} of the ranking alone, the AUUC is {with_interval(top.auuc)} "
        f"and Qini is {with_interval(top.qini)}."
    )


def normalisations(analysis: Analysis) -> Iterator[Block]:
    scaled = analysis.normalisations
    assert scaled
    names = {
        "area": ("Area under the gain curve", ""),
        "area_over_random": ("Area over the random line", ""),
        "area_per_row": ("Area / n", ""),
        "auuc": ("Area / n² (the AUUC here)", ""),
        "against_perfect": ("Against the perfect curve", "scikit-uplift: uplift_auc_score"),
        "against_final_gain": ("Against the final gain", "causalml: auuc_score"),
        "qini_against_perfect": (
            "Radcliffe's Qini against the perfect curve",
            "scikit-uplift: qini_auc_score",
        ),
    }
    rows = [[*labels, number(getattr(scaled, field), digits=4)] for field, labels in names.items()]
    yield Table(["Scale", "Known elsewhere as", "Value"], rows, labels=2)
    for field, reason in scaled.absent.items():
        yield Text(sentence(f"{names[field][0]} is undefined: {reason}"), "note")


def causal(analysis: Analysis) -> Iterator[Block]:
    found = analysis.causal
    assert found
    method = "doubly robust" if found.outcome_model else "weighted by propensity, without outcome predictions"
    yield Text(
        f"The average effect of the treatment ({method}) is {with_interval(found.effect)}. Comparing the arms "
        f"directly would give {signed(found.naive)}. This assumes that the propensities or the outcome "
        "predictions account for all that drives both treatment and outcome."
    )
    side = level(1 - analysis.result.alpha)
    rows = [
        [f"Upper {side} bound of the average effect (causal UE)", signed(found.upper)],
        [f"Lower {side} bound of the average effect", signed(found.lower)],
        ["Propensities", " to ".join(map(number, found.propensity_range))],
        ["Effective treated", f"{found.effective_treated:,.0f}"],
        ["Effective controls", f"{found.effective_control:,.0f}"],
    ]
    yield Table([f"From {count(found.n, 'event')}", "Value"], rows)


def comparison(found: Comparison) -> Iterator[Block]:
    rows = [[model.name, with_interval(model.auuc), with_interval(model.qini)] for model in found.models]
    yield Table([f"On the same {count(found.n, 'row')}", "AUUC", "Qini"], rows)
    yield from (Text(difference.reading) for difference in found.differences)
