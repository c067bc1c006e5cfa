"""All events of a finite input, in memory: validated, de-duplicated and joined."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import polars as pl

from streamwatch.errors import InputError
from streamwatch.events.attribution import (
    any_meet,
    attribute,
    attribution,
    first_exposures,
    outcomes_complete_until,
)
from streamwatch.events.batch import Events, counted, event_count, stack, tally
from streamwatch.events.duplicates import distinct
from streamwatch.events.join import pair_halves
from streamwatch.events.parse import DeadLetter, Parsed, Parser
from streamwatch.events.reasons import OUTCOME_PENDING, UNUSED_OUTCOME, explain, faulty
from streamwatch.series import SeriesKey
from streamwatch.settings.root import Settings
from streamwatch.sources.table import RecordTable
from streamwatch.times import Millis


@dataclass(frozen=True)
class Collected:
    events: Events
    rejected: dict[str, int]
    skipped: int = 0  # See `Parsed.skipped`


def collect(
    tables: Iterable[RecordTable], settings: Settings, as_of: Millis | None = None, now: Millis | None = None
) -> Collected:
    """Raises `InputError` if most rows are faulty.

    Delayed outcomes are taken to be complete up to `as_of`, by default the last time in the input.
    With `now`, rows dated ahead of the clock are set aside.
    """
    parser, parsed = Parser(settings, needs_time=False), Parsed()
    for table in tables:
        parser.parse(table, parsed, now)
    read = Events.concat(parsed.events)
    parsed.events.clear()
    require_usable(event_count(read), parsed.rejected, parsed.letters, parsed.skipped)
    latest = parsed.latest
    settled = settle(read, settings, outcomes_complete_until(as_of, latest, read.outcomes.height > 0))
    return Collected(settled.events, dict(parsed.rejected + Counter(settled.rejected)), parsed.skipped)


def settle(
    read: Events, settings: Settings, until: Millis | None, pair_wait: Millis | None = None
) -> Collected:
    """De-duplicated and joined. Delayed outcomes are complete up to `until`, and missing if that is None.

    With the whole input at hand no half has to wait, so only a caller that stands in for the daemon gives `pair_wait`.
    """
    events, rejected = distinct(read, settings)
    names, exposures, outcomes = events.names, events.exposures, events.outcomes
    joined = [replace(events, halves=pl.DataFrame(), exposures=pl.DataFrame(), outcomes=pl.DataFrame())]
    if events.halves.height:
        joined.append(pair_halves(events.halves, names, settings, pair_wait)[0])
    is_credited = False
    if exposures.height:
        firsts, repeats = first_exposures(exposures, (), names, settings)
        matured, young = _by_maturity(firsts, names, settings, until)
        scored = attribute(matured, [outcomes], names, settings)
        tallies = stack(
            [repeats, scored.tallies, tally(young, pl.lit(OUTCOME_PENDING), settings.evaluate_every)]
        )
        rejected += counted(tallies)
        joined.append(replace(scored, tallies=tallies))
        is_credited = (scored.uplift["outcome"] != 0).any()
    if not (is_credited or any_meet(exposures, [outcomes], names, settings)):
        rejected[UNUSED_OUTCOME] = outcomes.height
    return Collected(Events.concat(joined), dict(+rejected))


def _by_maturity(
    exposures: pl.DataFrame, names: Mapping[int, SeriesKey], settings: Settings, until: Millis | None
) -> tuple[pl.DataFrame, pl.DataFrame]:
    if until is None:
        return exposures.clear(), exposures
    is_over = (pl.col("time") + attribution(names, settings) <= until).fill_null(True)
    return exposures.filter(is_over), exposures.filter(~is_over)


def require_usable(
    accepted: int, rejected: Counter[str], letters: Iterable[DeadLetter], skipped: int
) -> None:
    """Figures from the minority of an input would mislead, so refuse it and say why."""
    faults = Counter(faulty(rejected))
    if accepted and faults.total() <= accepted:
        return
    if skipped and not faults:
        raise InputError(
            f"none of the {skipped:,} rows passes `where`, whose values have to match exactly, "
            "and is in one of the arms or treatments that the mapping names"
        )
    if not faults:
        raise InputError("the input has no events")
    lines = [f"{faults.total():,} of {faults.total() + accepted:,} rows were rejected:", *explain(faults)]
    commonest = faults.most_common(1)[0][0]
    if example := next((letter for letter in letters if letter.reason == commonest), None):
        text = example.record[:200].decode(errors="replace").strip()
        lines.append(f"For example {example.origin}, line {example.offset}: {text!r}")
    raise InputError("\n  ".join(lines))
