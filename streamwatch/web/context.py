"""What a route can ask for: the daemon, the caller's rights, and the series named in the query."""

from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from typing import Annotated, ParamSpec, TypeVar

from anyio import CapacityLimiter, to_thread
from fastapi import Depends, HTTPException, Query, Request

from streamwatch.errors import StreamwatchError, UnavailableError
from streamwatch.monitor.status import Snapshot
from streamwatch.series import SeriesKey, find_series
from streamwatch.settings.base import SettingsSection
from streamwatch.settings.root import Settings
from streamwatch.store import sessions
from streamwatch.times import Millis, to_millis
from streamwatch.web.access import SESSION_COOKIE, Access, judge, session_digest
from streamwatch.web.backend import Backend

_P = ParamSpec("_P")
_T = TypeVar("_T")


class Room:
    """Places for the requests of one kind that are under way. Only the event loop's thread may take one."""

    def __init__(self, places: int) -> None:
        self._free = places

    @contextmanager
    def place(self) -> Iterator[None]:
        if not self._free:
            raise UnavailableError("too many requests of this kind are waiting; try again shortly")
        self._free -= 1
        try:
            yield
        finally:
            self._free += 1


class Pool:
    """Threads for one kind of work, so that it neither queues behind the others nor holds them up."""

    def __init__(self, threads: int, queue: int) -> None:
        self._limiter = CapacityLimiter(threads)
        self._room = Room(threads + queue)

    async def run(self, work: Callable[_P, _T], *args: _P.args, **kwargs: _P.kwargs) -> _T:
        with self._room.place():
            return await to_thread.run_sync(partial(work, *args, **kwargs), limiter=self._limiter)


@dataclass(frozen=True)
class Site:
    backend: Backend
    bound_to: str
    gates: Pool = field(default_factory=lambda: Pool(threads=1, queue=1024))
    scrapes: Pool = field(default_factory=lambda: Pool(threads=1, queue=64))
    sessions: Pool = field(default_factory=lambda: Pool(threads=2, queue=64))
    reads: Pool = field(default_factory=lambda: Pool(threads=2, queue=64))
    analyses: Pool = field(default_factory=lambda: Pool(threads=1, queue=16))
    visitors: Room = field(
        default_factory=lambda: Room(128)
    )  # All requests but the probes, scrapes and the gate


async def _site(request: Request) -> Site:
    site: Site = request.app.state.site
    return site


Here = Annotated[Site, Depends(_site)]


async def admit(site: Here) -> AsyncIterator[None]:
    with site.visitors.place():
        yield


@dataclass(frozen=True)
class Visit:
    """One request's view of the daemon, which does not change under it."""

    site: Site
    caller: Access
    settings: Settings
    snapshot: Snapshot
    now: Millis
    path: str


async def visit_of(request: Request) -> Visit:
    site: Site = request.app.state.site
    settings, now = site.backend.settings, site.backend.now()
    signed_in = False
    if digest := session_digest(request.cookies.get(SESSION_COOKIE), settings.http):
        with suppress(StreamwatchError):  # While the store is away, the pages still show what anyone may see.
            signed_in = await site.sessions.run(sessions.holds, site.backend.store, digest, now)
    caller = judge(request, site.bound_to, settings.http, signed_in)
    return Visit(site, caller, settings, site.backend.snapshot(), now, request.scope["path"])


Visiting = Annotated[Visit, Depends(visit_of)]
OptionalName = Annotated[str | None, Query(description="May be left out where only one fits")]
TIME_HELP = "RFC 3339, in UTC if it has no zone"


def millis(time: datetime | None) -> Millis | None:
    return to_millis(time) if time else None


def named_series(
    visit: Visiting,
    experiment: str,
    metric: OptionalName = None,
    version: OptionalName = None,
    challenger: OptionalName = None,
) -> SeriesKey:
    try:
        return find_series(
            [view.key for view in visit.snapshot.series], experiment, metric, version, challenger
        )
    except LookupError as error:
        raise HTTPException(404, error.args[0]) from None


Series = Annotated[SeriesKey, Depends(named_series)]


class Named(SettingsSection):
    """A query of the API. As a model, it refuses the parameters that it does not know."""

    experiment: str
    metric: OptionalName = None
    version: OptionalName = None
    challenger: OptionalName = None

    def series(self, visit: Visit) -> SeriesKey:
        return named_series(visit, self.experiment, self.metric, self.version, self.challenger)
