"""What is kept of count events."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from streamwatch.events.validate import VALUES
from streamwatch.summary.differences import Differences
from streamwatch.summary.histogram import Floats, Hashes, Integers
from streamwatch.summary.reservoir import RESERVOIR, smallest

COLUMNS = VALUES["counts"]


class Counts(Struct, frozen=True, array_like=True):
    """Clicks and impressions per arm."""

    n: int
    # Each event's own click rates, where both arms had impressions. Events weigh alike, so the expected
    # difference does not depend on how many impressions they have.
    rates: Differences | None
    keys: Hashes
    rows: Floats  # [column of COLUMNS, event]: those with the smallest keys, or all in an exact summary

    @classmethod
    def of(cls, rows: Floats, keys: Hashes, buckets: Integers | None = None, exact: bool = False) -> "Counts":
        shown = np.flatnonzero((rows[1] > 0) & (rows[3] > 0))
        rates = None
        if len(shown):
            a, b = rows[0][shown] / rows[1][shown], rows[2][shown] / rows[3][shown]
            rates = Differences.of(a, b, None if buckets is None else buckets[shown], exact)
        return cls(len(keys), rates, *_kept(keys, rows, exact))

    @classmethod
    def merge(cls, parts: Sequence["Counts"], exact: bool) -> "Counts":
        rates = [part.rates for part in parts if part.rates]
        keys = np.concatenate([part.keys for part in parts])
        rows = np.concatenate([part.rows for part in parts], axis=1)
        n = sum(part.n for part in parts)
        return cls(n, Differences.merge(rates, exact) if rates else None, *_kept(keys, rows, exact))


def _kept(keys: Hashes, rows: Floats, exact: bool) -> tuple[Hashes, Floats]:
    size = len(keys) if exact else RESERVOIR
    chosen = smallest(keys, size)
    chosen = chosen[keys[chosen].argsort()]
    if (np.diff(keys[chosen]) == 0).any():
        chosen = chosen[np.lexsort((*rows[:, chosen], keys[chosen]))]
    return keys[chosen[:size]], rows.take(chosen[:size], axis=1)
