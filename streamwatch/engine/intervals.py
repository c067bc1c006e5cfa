"""A store holds intervals of one length, which its first writer sets."""

from sqlalchemy import Connection

from streamwatch.errors import InputError
from streamwatch.settings.root import Settings
from streamwatch.store.database import get, put
from streamwatch.times import format_duration

_KEY = "evaluate_every"


def require_same_intervals(db: Connection, settings: Settings) -> None:
    every = format_duration(settings.evaluate_every)
    if (stored := get(db, _KEY)) not in (None, every):
        raise InputError(
            f"evaluate_every is {every}, but the store holds intervals of {stored}, and baselines depend on "
            f"their length. Set it back to {stored}, or use a new store to read the topics again."
        )


def fix_intervals(db: Connection, settings: Settings) -> None:
    """Record the interval length of `settings` in the store, or raise if the store has another."""
    require_same_intervals(db, settings)
    put(db, _KEY, format_duration(settings.evaluate_every))
