"""Summarises count events."""

from collections.abc import Mapping, Sequence

import numpy as np
from msgspec import Struct

from streamwatch.events.kinds import COUNTS
from streamwatch.summary.breakdown import Labels
from streamwatch.summary.differences import Differences
from streamwatch.summary.histogram import Floats, Hashes, Integers
from streamwatch.summary.reservoir import RESERVOIR, smallest

COLUMNS = COUNTS.values


class Counts(Struct, frozen=True, array_like=True):
    """Counts hold the clicks and impressions of each arm."""

    n: int
    # Each event's own click rates, where both arms had impressions. Events weigh alike, so the expected
    # difference does not depend on how many impressions they have.
    rates: Differences | None
    keys: Hashes
    rows: Floats  # [column of COLUMNS, event]: those with the smallest keys, or all in an exact summary

    @classmethod
    def of(
        cls,
        rows: Floats,
        keys: Hashes,
        buckets: Integers | None = None,
        exact: bool = False,
        labels: Mapping[str, Labels] | None = None,
    ) -> "Counts":
        shown = np.flatnonzero((rows[1] > 0) & (rows[3] > 0))
        rates = None
        if len(shown):
            a, b = rows[0][shown] / rows[1][shown], rows[2][shown] / rows[3][shown]
            labels = labels and {field: one.taken(shown) for field, one in labels.items()}
            rates = Differences.of(a, b, None if buckets is None else buckets[shown], exact, labels)
        return cls(len(keys), rates, *_kept(keys, rows, exact))

    @classmethod
    def merge(cls, batches: Sequence["Counts"], exact: bool) -> "Counts":
        rates = [one.rates for one in batches if one.rates]
        keys = np.concatenate([one.keys for one in batches])
        rows = np.concatenate([one.rows for one in batches], axis=1)
        n = sum(one.n for one in batches)
        return cls(n, Differences.merge(rates, exact) if rates else None, *_kept(keys, rows, exact))


def _kept(keys: Hashes, rows: Floats, exact: bool) -> tuple[Hashes, Floats]:
    size = len(keys) if exact else RESERVOIR
    chosen = smallest(keys, size)
    chosen = chosen[keys[chosen].argsort()]
    if (np.diff(keys[chosen]) == 0).any():
        chosen = chosen[np.lexsort((*rows[:, chosen], keys[chosen]))]
    return keys[chosen[:size]], rows.take(chosen[:size], axis=1)
