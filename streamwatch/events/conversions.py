"""Tells exposures that had no outcome from those whose outcome is unknown, because the outcomes had stopped.

It goes by event time and by counts per interval, so that the daemon, a replay and a report set the same ones aside.
"""

import math
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl
from msgspec import Struct

from streamwatch.events.attribution import SOURCE, scopes_serving
from streamwatch.events.batch import Events, stack, tally
from streamwatch.events.reasons import OUTCOME_UNKNOWN
from streamwatch.series import SeriesKey
from streamwatch.settings.root import Settings
from streamwatch.times import Millis

MISSING_OUTCOMES = 40  # A shortfall of so many is far beyond chance, even where rates vary through the day.
_REMEMBERED = 1000  # Outcomes. Older ones fade from a series' rates and shares.
_STRAY_SHARE = 0.05


class Conversions(Struct):
    """A series' conversions say how often its exposures have found an outcome lately, and where those came from."""

    exposures: float = 0.0  # With their repeats
    people: float = 0.0
    credited: float = 0.0
    sources: dict[int, dict[int, float]] = {}  # The credited outcomes, by scope and tier of delay
    expected: float = 0.0  # Outcomes for the people who were exposed since the last interval with any outcome
    found: int = 0  # Those that they got
    outage_at: Millis | None = None  # A time within a silence that is known to be an outage
    held_at: Millis = 0  # The stream's time at which its exposures last had to go on waiting

    def main_sources(self) -> list[tuple[int, int]]:
        """List the scopes and tiers that its outcomes come from, but for the slowest few."""
        ordered = sorted(
            (tier, n, scope) for scope, tiers in self.sources.items() for tier, n in tiers.items()
        )
        left = total = sum(n for _, n, _ in ordered)
        main = []
        for tier, n, scope in ordered:
            if left > _STRAY_SHARE * total:
                main.append((scope, tier))
            left -= n
        return main

    def scopes(self, key: SeriesKey) -> list[int]:
        """List the scopes that its outcomes come from. Before it has had any, that is all that could serve it."""
        return list(dict.fromkeys(scope for scope, _ in self.main_sources())) or scopes_serving(key)


def learn_sources(history: dict[int, Conversions], met: pl.DataFrame) -> None:
    """Note where the outcomes of these rows came from. Each has a `series`, and a `SOURCE` if it met an outcome."""
    counts = met.drop_nulls("scope").group_by("series", *SOURCE).len()
    for series, scope, tier, n in counts.iter_rows():
        tiers = history.setdefault(series, Conversions()).sources.setdefault(scope, {})
        tiers[tier] = tiers.get(tier, 0) + n
    for own in map(history.__getitem__, counts["series"].unique()):
        kept = min(_REMEMBERED / sum(sum(tiers.values()) for tiers in own.sources.values()), 1)
        own.sources = {
            scope: {tier: n * kept for tier, n in tiers.items()} for scope, tiers in own.sources.items()
        }


def census_of(rows: pl.DataFrame, owner: str, every: Millis) -> pl.DataFrame:
    """Count the `rows` of each series or scope per interval, in the form of the store's census."""
    if not rows.height:
        return pl.DataFrame(schema=dict.fromkeys(("series", "start", "rows"), pl.Int64))
    return rows.group_by(series=owner, start=pl.col("time") // every * every).len("rows").drop_nulls()


class Arrived(NamedTuple):
    """All that has arrived beside the exposures that are scored."""

    exposures: pl.DataFrame  # A census by series, with the scored ones and any later
    outcomes: pl.DataFrame  # A census by scope
    until: Mapping[int, Millis]  # For each series, the time up to which its outcomes should have come
    unmet: Collection[int] = ()  # Series that have had too many exposures for none to have met an outcome


def screen(
    scored: Events, arrived: Arrived, history: dict[int, Conversions], settings: Settings
) -> tuple[Events, dict[int, Millis]]:
    """Turn the uplift events whose outcome is unknown into tallies, and add the others to `history`.

    Also return, for each series whose outcomes have fallen silent too lately to tell, the time from which its
    events have to wait. Those are still among the events.
    """
    every, rows = settings.evaluate_every, scored.uplift
    if not rows.height:
        return scored, {}
    start = (pl.col("time") // every * every).alias("start")
    cohorts = rows.group_by("series", start).agg(people=pl.len(), credited=pl.count("scope")).drop_nulls()
    exposed, heard = _by_series(arrived.exposures), _by_series(arrived.outcomes)
    unknown, waiting = list[tuple[int, Millis]](), {}
    for id, own in _by_series(cohorts).items():
        if id in arrived.unmet:
            unknown += [(id, at) for at in own[:, 0].tolist()]
            continue
        key, conversions = scored.names[id], history.setdefault(id, Conversions())
        starts = (heard[scope][:, 0] for scope in conversions.scopes(key) if scope in heard)
        timeline = _Timeline(exposed[id], starts, arrived.until[id], settings.rules(key).attribution, every)
        lost, waits_from = timeline.judge(conversions, own)
        unknown += [(id, at) for at in lost]
        if waits_from is not None:
            waiting[id] = waits_from
    rows = rows.drop(SOURCE)
    if not unknown:
        return replace(scored, uplift=rows), waiting
    listed = pl.DataFrame(unknown, dict.fromkeys(("series", "start"), pl.Int64), orient="row")
    is_unknown = pl.struct("series", start).is_in(listed.to_struct().implode())
    tallies = stack([scored.tallies, tally(rows.filter(is_unknown), pl.lit(OUTCOME_UNKNOWN), every)])
    return replace(scored, uplift=rows.filter(~is_unknown), tallies=tallies), waiting


def before(times: Mapping[int, Millis]) -> pl.Expr:
    """Select the rows that are before the time of their series, or whose series has none."""
    if not times:  # As is usual, and then a filter copies nothing
        return pl.lit(True)
    limit = pl.col("series").replace_strict(times, default=None, return_dtype=pl.Int64)
    return (pl.col("time") < limit).fill_null(True)


def _by_series(counts: pl.DataFrame) -> dict[int, np.ndarray]:
    """Split counts into a matrix for each series, whose first column is the `start` of an interval, in order."""
    table = counts.cast(pl.Int64).sort("series", "start").to_numpy()
    ids, firsts = np.unique(table[:, 0], return_index=True)
    return dict(zip(ids.tolist(), np.split(table[:, 1:], firsts[1:]), strict=False))


class _Timeline:
    """A timeline has one series' exposures, and the silences between the intervals that have outcomes for it."""

    def __init__(
        self,
        exposed: np.ndarray,
        heard: Iterable[np.ndarray],
        until: Millis,
        attribution: Millis,
        every: Millis,
    ) -> None:
        self._starts, self._counts = exposed.T
        self._reach = attribution + every  # From the start of an interval to the end of its last window
        self._heard = np.unique(np.concatenate([self._starts[:0], *heard]))
        self._heard = self._heard[self._heard <= until]
        # Silences, of which most are empty. The last has not ended.
        self._since, self._until = np.append(0, self._heard + every), np.append(self._heard, until)

    def judge(self, own: Conversions, cohorts: np.ndarray) -> tuple[list[Millis], Millis | None]:
        """Return the cohorts whose outcomes are unknown, and the first that has to wait. Learn from the others.

        A cohort is the people of one interval, as its start, their number and how many of them got an outcome.
        """
        starts = cohorts[:, 0]
        exposures = self._exposed(starts, starts + 1)
        rate = own.credited / own.exposures if own.credited else cohorts[:, 2].sum() / exposures.sum()
        outages, doubt_from = self._outages(rate, own.outage_at)
        unknown: list[Millis] = []
        columns = *cohorts.T.tolist(), exposures.tolist(), np.isin(starts, self._heard).tolist()
        for start, people, credited, exposed, is_heard in zip(*columns, strict=True):
            end = start + self._reach
            if end > doubt_from:
                return unknown, start
            inside = [max(since, start) for since, until in outages if since < end and start < until]
            own.outage_at = inside[0] if inside else None
            if inside or _falls_short(own, people, credited, is_heard):
                unknown.append(start)
            else:
                kept = _REMEMBERED / max(own.credited, _REMEMBERED)
                own.exposures, own.people = kept * own.exposures + exposed, kept * own.people + people
                own.credited = kept * own.credited + credited
        return unknown, None

    def _outages(self, rate: float, known: Millis | None) -> tuple[list[tuple[Millis, Millis]], float]:
        """List the outages, and return the start of a silence that may yet prove to be one.

        An outage holds whole attribution windows, so no delay or batching of the outcomes can explain it.
        """
        since, until = self._since, self._until
        is_outage = rate * self._exposed(since, until - self._reach + 1) > MISSING_OUTCOMES
        if known is not None:  # The exposures that showed it may have been scored since.
            is_outage |= (since <= known) & (known < until) & (until - since >= self._reach)
        in_doubt = not is_outage[-1] and rate * self._exposed(since[-1:], until[-1:])[0] > MISSING_OUTCOMES
        outages = zip(since[is_outage].tolist(), until[is_outage].tolist(), strict=True)
        return list(outages), since[-1] if in_doubt else math.inf

    def _exposed(self, since: np.ndarray, until: np.ndarray) -> np.ndarray:
        """Count the exposures of the intervals that start in each of some half-open ranges."""
        totals = np.append(0, self._counts.cumsum())
        counts: np.ndarray = (
            totals[self._starts.searchsorted(until)] - totals[self._starts.searchsorted(since)]
        )
        return counts.clip(0)


def _falls_short(own: Conversions, people: int, credited: int, is_heard: bool) -> bool:
    """Tell whether a shorter silence has cost those who were exposed during it most of their outcomes."""
    if is_heard or not own.people:
        own.expected, own.found = 0.0, 0
        return False
    own.expected, own.found = own.expected + people * own.credited / own.people, own.found + credited
    return own.expected - own.found > max(MISSING_OUTCOMES, own.found)
