"""Which sections an analysis has, and in what order. The report and the dashboard both take them from here."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeAlias

from streamwatch.analysis.model import Analysis, SeriesPart
from streamwatch.report import pair_sections as pairs
from streamwatch.report import uplift_sections as uplift
from streamwatch.report.advice import losing_segments
from streamwatch.report.blocks import Block, Section, Table, Text
from streamwatch.report.verdict import has_pairs, has_uplift
from streamwatch.results import Figures
from streamwatch.watched import STATISTICS, Statistic, of_kind
from streamwatch.wording import count, percent, point, segment_name, sentence, with_interval

_Writer: TypeAlias = Callable[[Analysis], Iterable[Block]]
_Outline: TypeAlias = dict[str, dict[SeriesPart, _Writer]]

_JUDGED = ("mean", "qini", "ate")


def statistics_of(results: Sequence[Figures]) -> tuple[Statistic, ...]:
    """Return the statistics that a table of these results needs."""
    present = {"pairs": has_pairs, "uplift": has_uplift, "unpaired": lambda one: one.is_unpaired}
    return tuple(name for kind, has in present.items() if any(map(has, results)) for name in of_kind(kind))


def _segments(analysis: Analysis) -> Iterator[Block]:
    yield from (Text(warning, "warning") for warning in losing_segments(analysis))
    yield from _segment_table(analysis)
    if (rows := analysis.segment_tails_from) is not None:
        yield Text(
            f"Means are of all events. The UE and the floor are from a sample of {count(rows, 'row')}.",
            "note",
        )
    for rest in analysis.segments_left_out:
        text = f"Not listed: {count(rest.values, 'more value')} of {rest.field}, with {count(rest.events, 'event')}."
        if rest.untested:
            text = f"Not listed: {count(rest.events, 'event')}, of which {rest.untested:,} are untested: "
            text += f"{rest.field} has too many values."
        if rest.suspects:
            yield Text(f"{text} Of those, {rest.suspects:,} also seem to lose.", "warning")
        else:
            yield Text(text, "note")


def _segment_table(analysis: Analysis) -> Iterator[Block]:
    present = {segment.field for segment in analysis.segments or () if segment.value is not None}
    if not (segments := [segment for segment in analysis.segments or () if segment.field in present]):
        return
    names = sorted(statistics_of([analysis.result]), key=lambda name: name not in _JUDGED)
    rows = [
        [
            segment_name(segment.field, segment.value) + " ▼" * segment.loses,
            percent(segment.share),
            *(
                (with_interval if name in _JUDGED else point)(getattr(segment.figures, name))
                for name in names
            ),
        ]
        for segment in segments
    ]
    yield Table(["Segment", "Share", *(STATISTICS[name].label for name in names)], rows)
    yield Text(
        "Each interval stands alone: among many segments, a few will miss by chance. "
        "▼ marks a loss that is clear even so.",
        "note",
    )


_MAIN: _Outline = {
    "Gains and losses": {"distribution": pairs.distribution},
    "B's score against A's": {"envelope": pairs.envelope},
    "Over time": {"temporal": pairs.temporal},
    "Gain against random": {"gain": uplift.gain},
    "Uplift by decile": {"deciles": uplift.deciles, "balance": uplift.balance},
    "AUUC over time": {"time_slices": uplift.time_slices},
    "Effect over time": {"time_slices": uplift.effect_slices},
    "Causal effect": {"causal": uplift.causal},
    "Segments": {"segments": _segments},
    "Worst pairs": {"worst_pairs": pairs.worst_pairs},
}
_FOLDED: _Outline = {
    "Other tail levels": {"sensitivity": pairs.sensitivity},
    "Bootstrap": {"bootstrap": pairs.bootstrap},
    "Time slices in numbers": {"temporal": pairs.time_table, "time_slices": uplift.time_table},
    "Deciles in numbers": {"deciles": uplift.decile_table},
    "AUUC on other scales": {"truncated": uplift.truncated, "normalisations": uplift.normalisations},
}
_OF_UPLIFT = {"gain", "deciles", "balance", "time_slices", "causal", "truncated", "normalisations", "cutoff"}


def details(analysis: Analysis) -> Iterator[Section]:
    for outline in (_MAIN, _FOLDED):
        for title, writers in outline.items():
            parts = [part for part in writers if getattr(analysis, part) is not None]
            blocks = [block for part in parts for block in writers[part](analysis)]
            if blocks and (rows := max(analysis.sampled.get(part, 0) for part in parts)):
                blocks.append(Text(f"Drawn from a uniform sample of {count(rows, 'event')}.", "note"))
            if blocks and set(parts) & set(analysis.without_wild):
                blocks.append(Text("Wild values are left out here, as they would hide all else.", "note"))
            if blocks:
                yield Section(title, blocks, folded=outline is _FOLDED)
    if missing := list(_missing(analysis)):
        yield Section("Not shown, and why", missing, folded=True)


def _missing(analysis: Analysis) -> Iterator[Text]:
    """Say why parts are absent, but only those that this kind of series could have had."""
    titles = {part: title for title, writers in (_FOLDED | _MAIN).items() for part in writers}
    titles |= {"cutoff": "Best cut-off", "time_slices": "AUUC over time"}
    said = set()
    for part, reason in analysis.absent.items():
        fits = has_uplift(analysis.result) if part in _OF_UPLIFT else has_pairs(analysis.result)
        if (
            part in titles
            and (fits or (part == "segments" and not analysis.result.disagreement))
            and titles[part] not in said
        ):
            said.add(titles[part])
            yield Text(sentence(f"{titles[part]}: {reason}"), "note")
