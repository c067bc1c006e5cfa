"""What the server needs from the daemon."""

from typing import Protocol

from streamwatch.monitor.mutes import Mute, Scope
from streamwatch.monitor.status import Snapshot
from streamwatch.series import SeriesKey
from streamwatch.settings.root import Settings
from streamwatch.store import Store
from streamwatch.times import Millis


class Backend(Protocol):
    """Called from many threads. Only `store` and the methods that change something may wait for anything."""

    @property
    def settings(self) -> Settings:
        """The current ones: they change on a reload."""

    @property
    def store(self) -> Store: ...

    def snapshot(self) -> Snapshot: ...

    def now(self) -> Millis:
        """The daemon's wall clock, which the demo runs at fast-forward."""

    def metrics(self) -> bytes:
        """The Prometheus exposition."""

    def reset_baseline(self, key: SeriesKey) -> object: ...

    def end(self, keys: list[SeriesKey]) -> None: ...

    def resume(self, keys: list[SeriesKey]) -> None: ...

    def mute(self, scope: Scope, length: Millis, reason: str) -> Mute: ...

    def unmute(self, scope: Scope) -> Mute: ...
