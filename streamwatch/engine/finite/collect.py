"""Validates, de-duplicates and joins all events of a finite input in memory."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import polars as pl

from streamwatch.engine.finite.totals import Complete, InputTotals
from streamwatch.events.ambiguous import without_ambiguous
from streamwatch.events.attribution import any_meet, attribute, attribution, first_exposures
from streamwatch.events.batch import Events, counted, stack, tally
from streamwatch.events.conversions import Arrived, Conversions, before, census_of, learn_sources, screen
from streamwatch.events.duplicates import distinct
from streamwatch.events.join import pair_halves
from streamwatch.events.labels import with_labels
from streamwatch.events.losses import (
    for_losses,
    judged,
    predicted,
    route_predictions,
    split,
    with_missing_label,
)
from streamwatch.events.parse import parse_all
from streamwatch.events.reasons import INVALID_LABEL, OUTCOME_PENDING, UNLABELLED, UNUSED_OUTCOME
from streamwatch.series import SeriesKey
from streamwatch.settings.root import Settings
from streamwatch.sources.table import RecordTable
from streamwatch.summary.whole import SAMPLED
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
    read: Events, settings: Settings, complete: Complete, pair_wait: Millis | None = None
) -> Collected:
    """De-duplicate and join events. Predictions become pairs of their losses, and their disagreement is left out.

    With the whole input at hand no half has to wait, so only a caller that stands in for the daemon gives `pair_wait`.
    """
    events, ambiguous = without_ambiguous(read, settings)
    events, rejected = distinct(events, settings)
    rejected += ambiguous
    names, exposures, outcomes = events.names, events.exposures, events.outcomes
    joined = [
        Events(
            names,
            tallies=events.tallies,
            **{
                kind.name: rows
                for kind, rows in events.of()
                if kind.name not in ("halves", "exposures", "outcomes")
            },
        )
    ]
    singles, halves = split(events.halves, [id for id, key in names.items() if settings.losses(key)])
    for rows, wait in ((halves, pair_wait), (singles, None)):
        if rows.height:
            joined.append(pair_halves(rows, names, settings, wait)[0])
    is_credited = False
    if exposures.height:
        firsts, repeats = first_exposures(exposures, (), names, settings)
        matured, young = _by_maturity(firsts, names, settings, complete.outcomes)
        scored = _scored(matured, events, settings, complete.outcomes or 0)
        tallies = stack(
            [repeats, scored.tallies, tally(young, pl.lit(OUTCOME_PENDING), settings.evaluate_every)]
        )
        rejected += counted(tallies)
        joined.append(replace(scored, tallies=tallies))
        is_credited = (scored.uplift["outcome"] != 0).any()
    if not (is_credited or any_meet(exposures, [outcomes], names, settings)):
        rejected[UNUSED_OUTCOME] = outcomes.height
    paired, held = route_predictions(Events.concat(joined), settings)
    labelled = _labelled(paired, settings, complete.labels, rejected)
    done = Events(
        paired.names,
        tallies=stack([held, paired.tallies]),
        **{name: getattr(paired, name) for name in SAMPLED},
    )
    return Collected(Events.concat([done, labelled]), dict(+rejected))


def _scored(matured: pl.DataFrame, events: Events, settings: Settings, until: Millis) -> Events:
    """Join matured exposures with the outcomes, and leave out those that a stop of the outcomes may have harmed."""
    every, history = settings.evaluate_every, dict[int, Conversions]()
    scored = attribute(matured, [events.outcomes], events.names, settings)
    learn_sources(history, scored.uplift)
    counts = census_of(events.exposures, "series", every), census_of(events.outcomes, "scope", every)
    scored, ends = screen(scored, Arrived(*counts, dict.fromkeys(events.names, until)), history, settings)
    waiting = tally(scored.uplift.filter(~before(ends)), pl.lit(OUTCOME_PENDING), every)
    return replace(
        scored, uplift=scored.uplift.filter(before(ends)), tallies=stack([scored.tallies, waiting])
    )


def _labelled(events: Events, settings: Settings, until: Millis | None, rejected: Counter[str]) -> Events:
    """Join the predictions with their labels, and add those that are left over to `rejected`."""
    names = events.names
    maturing, rows = split(events.predictions, list(with_missing_label(names, settings)))
    if maturing.height:
        matured, young = _by_maturity(maturing, names, settings, until)
        rows = stack([rows, matured])
        rejected[OUTCOME_PENDING] += young.height
    found = Events(names)
    if rows.height:
        rows = with_labels(rows, [events.labels], names, settings)
        found = judged(rows.drop_nulls("label"), names, settings)
        rejected.update(
            {UNLABELLED: rows["label"].null_count(), INVALID_LABEL: counted(found.tallies)[INVALID_LABEL]}
        )
    return replace(
        found, tallies=stack([found.tallies, for_losses(predicted(rows, settings), names, settings)])
    )


def _by_maturity(
    exposures: pl.DataFrame, names: Mapping[int, SeriesKey], settings: Settings, until: Millis | None
) -> tuple[pl.DataFrame, pl.DataFrame]:
    if until is None:
        return exposures.clear(), exposures
    is_over = (pl.col("time") + attribution(names, settings) <= until).fill_null(True)
    return exposures.filter(is_over), exposures.filter(~is_over)
