"""Scores matured exposures with the stored outcomes, and drops the outcomes that no exposure needs any more."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import polars as pl
from sqlalchemy import Connection

from streamwatch.engine.flows import JoinTime
from streamwatch.engine.ingest.intake import chunked
from streamwatch.events.attribution import (
    CROSSED,
    arm_prints,
    attribute,
    candidates,
    exposure_gap,
    first_exposures,
    people,
)
from streamwatch.events.batch import Events, stack, tally
from streamwatch.events.conversions import Arrived, Conversions, before, census_of, learn_sources, screen
from streamwatch.events.duplicates import Sieve
from streamwatch.events.reasons import LATE_EXPOSURE
from streamwatch.series import SeriesKey
from streamwatch.settings.root import Settings
from streamwatch.store import flows, pending
from streamwatch.store.database import get, put
from streamwatch.times import DAY, Millis

OUTCOMES_MET = "outcomes_met"  # "yes", "no", or empty while no exposure has matured
_SPARE_SHARE = 0.05  # While the outcomes fill no more of `limits.pending`, they are kept a day longer.
_DROPPED_UNTIL, _DROPPED_AT = "outcomes_dropped_until", "outcomes_dropped_at"  # In event time, and wall time
_AT_FIRST = 1000  # People who may count as 0 before any of their series has had an outcome
_TRACED_AT = "outcomes_traced_at"


def dropped_until(db: Connection) -> Millis:
    """Return the event time before which outcomes may have been dropped, or 0."""
    return int(get(db, _DROPPED_UNTIL) or 0)


@dataclass
class OutcomeJoin:
    """The join of outcomes in one transaction."""

    db: Connection
    settings: Settings
    names: dict[int, SeriesKey]
    time: JoinTime

    def attributed_until(self, key: SeriesKey) -> float:
        """Return the event time up to which a series' attribution windows have closed."""
        own = self.time.conversions.get(key.id)
        if own and self.time.until < own.held_at + self.settings.evaluate_every:
            return 0
        return self.time.of_exposures(key) - self.settings.rules(key).attribution

    def score(self, exposures: pl.DataFrame, taken: pl.DataFrame) -> tuple[Events, dict[int, Millis]]:
        """Return the events of these exposures, and the times from which some series have to wait after all.

        `taken` has them and any others that have been taken out of the store with them.
        """
        db, settings, names, every = self.db, self.settings, self.names, self.settings.evaluate_every
        since, until = exposures.select(pl.min("time").alias("first"), pl.max("time")).row(0)
        longest = settings.longest_attribution
        gap = exposure_gap(longest, settings)
        near = pending.listing(db, "people", starts=(since - gap - every, until + gap + 1))
        firsts, repeats = first_exposures(exposures, pending.pieces(db, near), names, settings)
        is_late = self._is_late(firsts["series"].unique())
        kept = pending.listing(db, "outcomes", starts=(since - settings.grace - every, until + longest + 1))
        scored = attribute(firsts.filter(~is_late), pending.pieces(db, kept), names, settings)
        late = tally(firsts.filter(is_late), pl.lit(LATE_EXPOSURE), every)
        scored = replace(scored, tallies=stack([repeats, scored.tallies, late, self._crossed(firsts, taken)]))
        scored, ends = self._screen(scored, taken)
        if (settled := exposures.filter(before(ends))).height:
            due = settled["time"] // every * every + every + gap + longest
            rows = people(settled).with_columns(settled["series"])
            pending.append(db, chunked("people", rows, due, every))
        flows.save_conversions(db, {id: own for id, own in self.time.conversions.items() if id in names})
        tallies = scored.tallies.filter(before(ends)) if scored.tallies.height else scored.tallies
        return replace(scored, uplift=scored.uplift.filter(before(ends)), tallies=tallies), ends

    def _crossed(self, firsts: pl.DataFrame, taken: pl.DataFrame) -> pl.DataFrame:
        """Tally the people whose exposure to the other arm is pending, or the fault would show only a day later."""
        if not firsts.height:
            return pl.DataFrame()
        settings, every = self.settings, self.settings.evaluate_every
        gaps = {
            id: exposure_gap(settings.rules(self.names[id]).attribution, settings)
            for id in firsts["series"].unique()
        }
        own = firsts.select(
            "series",
            "time",
            arm_prints(firsts, other=True),
            until=pl.col("time") + pl.col("series").replace_strict(gaps),
        )
        sieve = Sieve(own["print"].to_numpy())
        near = taken.select(arm_prints(taken), start=pl.col("time") // every * every)
        later = [
            pending.sift(self.db, "exposures", sieve, own.select(pl.max("until")).item()),
            near[sieve.passes(near["print"].to_numpy())],
        ]
        met = own.join(pl.concat(later), on="print").filter(
            pl.col("start").is_between("time", pl.col("until") - every)
        )
        return tally(met.unique(["print", "time"]), pl.lit(CROSSED), every)

    def _screen(self, scored: Events, taken: pl.DataFrame) -> tuple[Events, dict[int, Millis]]:
        """Outcomes may turn out to come from a slower producer than was waited for, or not to come at all."""
        time, history, every = self.time, self.time.conversions, self.settings.evaluate_every
        counts = dict(scored.uplift["series"].value_counts().iter_rows())
        present = {id: self.names[id] for id in counts}
        assumed = {id: self.attributed_until(key) for id, key in present.items()}
        learn_sources(history, scored.uplift)
        self._trace_late_outcomes()
        reached = {id: int(time.of_exposures(key)) for id, key in present.items()}
        ends, held, unmet = {}, {}, set()
        for id, key in present.items():
            own = history.setdefault(id, Conversions())
            if (until := self.attributed_until(key)) < assumed[id]:
                ends[id] = int(until) // every * every
            if not own.sources and time.awaits_first_outcome(key):
                ends[id] = held[id] = 0
            elif not own.sources and time.flows and not time.outcomes(key):
                own.outage_at = reached[id] - 1
            elif not own.sources and own.people + counts[id] > _AT_FIRST:
                unmet.add(id)
        exposed = stack(
            [pending.census(self.db, ["exposures"]), census_of(taken, "series", every).cast(pl.Int64)]
        )
        exposed = exposed.filter(pl.col("series").is_in(list(present))).group_by("series", "start").sum()
        arrived = Arrived(exposed, pending.census(self.db, ["outcomes"]), reached, unmet)
        ready = replace(scored, uplift=scored.uplift.filter(before(ends)))
        scored, in_doubt = screen(ready, arrived, history, self.settings)
        for id in held | in_doubt:
            history[id].held_at = time.until
        return scored, ends | in_doubt

    def _trace_late_outcomes(self) -> None:
        """Once an interval, find out whether outcomes that some series does not wait for belong to its people.

        Those that come after the people have been scored would else never be seen to be theirs.
        """
        db, settings, time, every = self.db, self.settings, self.time, self.settings.evaluate_every
        if abs(time.until - int(get(db, _TRACED_AT) or 0)) < every:
            return
        put(db, _TRACED_AT, str(time.until))
        ids = [id for id in self.names if id in time.conversions]
        for start in {flow.latest // every * every for id in ids for flow in time.unawaited(self.names[id])}:
            outcomes = pending.listing(db, "outcomes", starts=(start - every, start + every))
            reach = start - 2 * every - settings.longest_attribution, start + every
            latest = pending.load(db, outcomes)
            for rows in filter(len, pending.pieces(db, pending.listing(db, "people", starts=reach))):
                known = rows.filter(pl.col("series").is_in(ids))
                known = known.with_columns(key=known["print"] ^ known["series"].cast(pl.UInt64))
                for met in candidates(known, [latest], self.names, settings):
                    learn_sources(time.conversions, met.unique("row"))

    def _is_late(self, present: Iterable[int]) -> pl.Expr:
        """Select the exposures whose outcomes may be gone, and would be taken for outcomes that never were."""
        until, dropped_at = dropped_until(self.db), get(self.db, _DROPPED_AT)
        unharmed = [
            id
            for id in present
            if dropped_at and (flows := self.time.outcomes(self.names[id]))
            if all(flow.first_heard_at > int(dropped_at) for flow in flows)
        ]
        is_early = pl.col("time") - self.settings.grace < (until or -self.settings.grace)
        return is_early & ~pl.col("series").is_in(unharmed)

    def drop_spent(self) -> None:
        """Drop the outcomes and people that no exposure needs, whether it waits or is still on its way."""
        db, settings, every = self.db, self.settings, self.settings.evaluate_every
        kept = pending.totals(db)
        if not (kept["outcomes"] or kept["people"]):
            return
        waiting = (chunk.start for chunk in pending.listing(db, "exposures"))
        needed = min(waiting, default=self.time.until) - every
        # The first exposures of a series that runs late come unannounced.
        has_room = max(kept["outcomes"], kept["people"]) <= _SPARE_SHARE * settings.limits.pending
        due_by, gap = self.time.until - has_room * DAY, exposure_gap(settings.longest_attribution, settings)
        pending.remove(db, pending.listing(db, "people", due_by=due_by, starts=(0, needed - gap)))
        if spent := pending.listing(db, "outcomes", due_by=due_by, starts=(0, needed - settings.grace + 1)):
            pending.remove(db, spent)
            if (until := spent[-1].start + every) > dropped_until(db):
                put(db, _DROPPED_UNTIL, str(until))
                put(db, _DROPPED_AT, str(max([0, *(flow.heard_at for flow in self.time.flows.values())])))
        if not (kept["exposures"] or kept["people"]):
            put(db, OUTCOMES_MET, "")
