"""Finds the records that read as complete uplift events, but may be delayed outcomes that repeat the treatment.

No record shows that by itself, and a stream has counted a complete event by the time that its exposure may come. So it
is a fault, which a mapping's `delayed_outcomes` settles. Of the two records, the one that came first is kept.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from functools import lru_cache
from itertools import product
from typing import NamedTuple

import polars as pl

from streamwatch.events.attribution import attribution, link
from streamwatch.events.batch import Events, stack, tally
from streamwatch.events.duplicates import PrintSet, SeenIds, fingerprints, without
from streamwatch.events.kinds import EXPOSURES, UPLIFT, Kind
from streamwatch.events.reasons import AMBIGUOUS_OUTCOME
from streamwatch.series import SeriesKey
from streamwatch.settings.root import Settings

_OTHER = {UPLIFT: EXPOSURES, EXPOSURES: UPLIFT}


class Earlier(NamedTuple):
    """What is remembered of the events before a batch."""

    kinds: Collection[Kind]
    names: Mapping[int, SeriesKey]
    recall: Callable[[PrintSet, pl.Series], Iterable[SeenIds]]  # See `Memory.recall`


_NOTHING = Earlier((), {}, lambda *_: ())


def without_ambiguous(
    events: Events, settings: Settings, earlier: Earlier = _NOTHING
) -> tuple[Events, Counter[str]]:
    """Set aside each complete event that could be an exposure's outcome, or the exposure if that came later.

    Both of their series get a tally.
    """
    beside = {UPLIFT: events.exposures, EXPOSURES: pl.DataFrame()}  # In one batch, exposures come first.
    present = [
        (kind, rows)
        for kind, rows in events.of(_OTHER)
        if "id" in rows.columns and (beside[kind].height or _OTHER[kind] in earlier.kinds)
    ]
    if not present:
        return events, Counter()
    names, count = {**earlier.names, **events.names}, 0
    experiments = {key.experiment for key in events.names.values()}
    kin = [
        (vaguer, id)
        for id, key in names.items()
        if key.experiment in experiments
        for vaguer in _vaguer(key)
        if vaguer in names
    ]
    for kind, rows in present:
        met = _meetings(rows, kind, kin, beside[kind], earlier)
        if not met.height:
            continue
        # A time of 0 is that of a row without one.
        delay = pl.when(pl.col("time") != 0, pl.col("ended") != 0).then(pl.col("ended") - pl.col("time"))
        met = met.filter(delay.fill_null(0).is_between(-settings.grace, attribution(names, settings)))
        faulty = pl.concat([met["row", "series", "time"], met.select("row", series="complete", time="ended")])
        faulty = faulty.unique(["row", "series"], keep="first").with_columns(pl.col("time").replace(0, None))
        events = replace(
            events,
            names=events.names | {id: names[id] for id in faulty["series"].unique()},
            tallies=stack(
                [events.tallies, tally(faulty, pl.lit(AMBIGUOUS_OUTCOME), settings.evaluate_every)]
            ),
            **{kind.name: without(rows, met["row"])},
        )
        count += met["row"].n_unique()
    return events, +Counter({AMBIGUOUS_OUTCOME: count})


@lru_cache(8192)
def _vaguer(key: SeriesKey) -> list[int]:
    """List the other series that an outcome would be read into, if it left out some of this one's names."""
    choices = ({own, unnamed} for own, unnamed in zip(key, SeriesKey(key.experiment), strict=True))
    return [SeriesKey(*names).id for names in product(*choices) if names != key]


def _meetings(
    rows: pl.DataFrame, kind: Kind, kin: list[tuple[int, int]], exposures: pl.DataFrame, earlier: Earlier
) -> pl.DataFrame:
    """Join each `row` with the events of the other kind that have its id, among `exposures` and the earlier ones.

    The exposure gives `series` and `time`, and the complete event `complete` and `ended`. The two may be of one
    series, or of those that `kin` pairs, the complete event's first.
    """
    other = _OTHER[kind]
    asking = _spellings(rows).with_columns(own="series")
    if kin:
        sides = ("own", "series") if kind is UPLIFT else ("series", "own")
        related = pl.DataFrame(kin, dict.fromkeys(sides, pl.Int64), orient="row")
        asking = pl.concat([asking, asking.drop("series").join(related, on="own")], how="diagonal")
    wanted, found = PrintSet(prints := fingerprints(asking, other)), []
    if exposures.height:
        near = _spellings(exposures)
        near = near.select(print=pl.Series(fingerprints(near, other)), at="time")
        found.append(near[wanted.find(near["print"].to_numpy())])
    for block in earlier.recall(wanted, asking["time"]):
        seen = block.take(wanted.find(block["print"]))
        found.append(pl.DataFrame({"print": seen["print"], "at": seen["time"]}))
    if not (met := stack(found)).height:
        return met
    met = asking.with_columns(print=pl.Series(prints)).join(met, on="print", maintain_order="left")
    if kind is UPLIFT:
        return met.select("row", "series", time="at", complete="own", ended="time")
    return met.select("row", series="own", time="time", complete="series", ended="at")


def _spellings(rows: pl.DataFrame) -> pl.DataFrame:
    """Number the rows, and list each under the hash of its id and under its `link`, where that is another."""
    own, linked = rows.select("series", "key", pl.col("time").fill_null(0)).with_row_index("row"), link(rows)
    is_other = linked != own["key"]
    return pl.concat([own, own.with_columns(linked).filter(is_other)]) if is_other.any() else own
