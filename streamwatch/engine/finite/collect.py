"""Validates, de-duplicates and joins all events of a finite input in memory."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import polars as pl

from streamwatch.engine.finite.totals import InputTotals
from streamwatch.events.attribution import any_meet, attribute, attribution, first_exposures
from streamwatch.events.batch import Events, counted, stack, tally
from streamwatch.events.duplicates import distinct
from streamwatch.events.join import pair_halves
from streamwatch.events.parse import parse_all
from streamwatch.events.reasons import OUTCOME_PENDING, UNUSED_OUTCOME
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
    """Return the events of the tables, or raise `InputError` if most rows are faulty.

    Delayed outcomes are taken to be complete up to `as_of`, by default the last time in the input.
    With `now`, rows dated ahead of the clock are set aside.
    """
    parsed, read = parse_all(tables, settings, now)
    totals = InputTotals.of(parsed, read)
    totals.require_usable()
    settled = settle(read, settings, totals.complete_until(as_of))
    return Collected(settled.events, dict(parsed.rejected + Counter(settled.rejected)), parsed.skipped)


def settle(
    read: Events, settings: Settings, until: Millis | None, pair_wait: Millis | None = None
) -> Collected:
    """De-duplicate and join events. Delayed outcomes are complete up to `until`, and missing if that is None.

    With the whole input at hand no half has to wait, so only a caller that stands in for the daemon gives `pair_wait`.
    """
    events, rejected = distinct(read, settings)
    names, exposures, outcomes = events.names, events.exposures, events.outcomes
    joined = [
        Events(
            names, tallies=events.tallies, **{kind.name: rows for kind, rows in events.of() if not kind.wait}
        )
    ]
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
