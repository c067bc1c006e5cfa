"""A mute holds back the messages about some experiments for a time. Their alerts fire and show as ever."""

from collections.abc import Iterable
from datetime import datetime
from typing import Self

from pydantic import Field

from streamwatch.errors import InputError
from streamwatch.results import Record
from streamwatch.series import SeriesKey, canonical, fits_pattern
from streamwatch.times import DAY, SECOND, Millis, format_duration, to_datetime, to_millis

_LONGEST, _LONGEST_REASON = 90 * DAY, 500


class Scope(Record):
    """A scope says what is muted. It has no metric, since a model's metrics share their incidents and trigger."""

    experiment: str = Field(
        description="A name or a pattern. `*` covers the alerts about the whole stream too"
    )
    version: str | None = Field(None, description="Null for all")
    challenger: str | None = Field(None, description="Null for all")

    @staticmethod
    def of(experiment: str, version: str | None, challenger: str | None) -> "Scope":
        return Scope(
            experiment=canonical(experiment),
            version=version and canonical(version),
            challenger=challenger and canonical(challenger),
        )

    @property
    def names(self) -> str:
        """The names, written as those of a series are."""
        return str(SeriesKey(self.experiment, version=self.version or "", challenger=self.challenger or ""))

    def is_same(self, other: "Scope") -> bool:
        return all(getattr(self, name) == getattr(other, name) for name in Scope.model_fields)

    def covers(self, key: SeriesKey) -> bool:
        return (
            fits_pattern(key.experiment, self.experiment)
            and self.version in (None, key.version)
            and self.challenger in (None, key.challenger)
        )


class Mute(Scope):
    reason: str
    since: datetime
    until: datetime

    @classmethod
    def starting(cls, scope: Scope, length: Millis, reason: str, now: Millis) -> Self:
        if not SECOND <= length <= _LONGEST:
            raise InputError(
                f"a mute lasts from 1s to {format_duration(_LONGEST)}; for good, end the experiment"
            )
        if not 0 < len(reason.strip()) <= _LONGEST_REASON:
            raise InputError(f"a mute needs a reason, of at most {_LONGEST_REASON} characters")
        since = now // SECOND * SECOND
        return cls(
            **dict(scope), reason=reason.strip(), since=to_datetime(since), until=to_datetime(since + length)
        )

    def holds_at(self, now: Millis) -> bool:
        return now < to_millis(self.until)


def mute_of(mutes: Iterable[Mute], key: SeriesKey, now: Millis) -> Mute | None:
    """Find the mute that covers a series for longest."""
    covering = (one for one in mutes if one.holds_at(now) and one.covers(key))
    return max(covering, key=lambda one: one.until, default=None)
