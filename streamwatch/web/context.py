"""What a route can ask for: the daemon, the caller's rights, and the series named in the query."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Annotated, ParamSpec, TypeVar

from anyio import CapacityLimiter, to_thread
from fastapi import Depends, HTTPException, Query, Request

from streamwatch.errors import UnavailableError
from streamwatch.monitor.status import find_series
from streamwatch.series import SeriesKey
from streamwatch.web.access import Access, judge
from streamwatch.web.backend import Backend

_P = ParamSpec("_P")
_T = TypeVar("_T")


class Lane:
    """Threads for one kind of slow work, so that scrapes, probes and the gate never queue behind it."""

    def __init__(self, threads: int, queue: int) -> None:
        self._limiter = CapacityLimiter(threads)
        self._room = threads + queue

    async def run(self, work: Callable[_P, _T], *args: _P.args, **kwargs: _P.kwargs) -> _T:
        if not self._room:
            raise UnavailableError("too many requests of this kind are waiting; try again shortly")
        self._room -= 1  # Only the event loop's thread gets here.
        try:
            return await to_thread.run_sync(partial(work, *args, **kwargs), limiter=self._limiter)
        finally:
            self._room += 1


@dataclass(frozen=True)
class Site:
    backend: Backend
    bound_to: str
    reads: Lane = field(default_factory=lambda: Lane(threads=2, queue=64))


async def _site(request: Request) -> Site:
    site: Site = request.app.state.site
    return site


Here = Annotated[Site, Depends(_site)]


async def _caller(request: Request, site: Here) -> Access:
    return judge(request, site.bound_to, site.backend.settings.http, site.backend.now())


Caller = Annotated[Access, Depends(_caller)]
Part = Annotated[str | None, Query(description="May be left out where only one fits")]


def named_series(site: Here, experiment: str, metric: Part = None, version: Part = None) -> SeriesKey:
    try:
        return find_series([view.key for view in site.backend.snapshot().series], experiment, metric, version)
    except LookupError as error:
        raise HTTPException(404, error.args[0]) from None


Series = Annotated[SeriesKey, Depends(named_series)]
