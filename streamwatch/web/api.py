"""The JSON API. Series are named by query parameters, since a name may hold any character."""

from datetime import datetime
from typing import Annotated

from fastapi import APIRouter, Query

from streamwatch.monitor.status import Status
from streamwatch.results import Evaluation, Record
from streamwatch.series import SeriesKey, fitting
from streamwatch.store.letters import StoredLetter
from streamwatch.store.outbox import Incident
from streamwatch.web.context import TIME_HELP, Here, Part, Series, Visiting, millis, named_series

router = APIRouter(prefix="/api/v1", tags=["results"])

Since = Annotated[datetime | None, Query(alias="from", description=TIME_HELP)]
Until = Annotated[datetime | None, Query(alias="to", description=TIME_HELP)]
Limit = Annotated[int, Query(ge=1, le=10_000)]


class Results(Record):
    results: list[Status]


class History(Record):
    evaluations: list[Evaluation]


class Incidents(Record):
    incidents: list[Incident]


class DeadLetters(Record):
    dead_letters: list[StoredLetter]


class Reset(Record):
    reset: SeriesKey


@router.get("/results")
def results(
    site: Here, experiment: str | None = None, metric: str | None = None, version: str | None = None
) -> Results:
    """The latest result of every series, or of those that match."""
    statuses = {status.key: status for status in site.backend.snapshot().results(site.backend.now())}
    return Results(results=[statuses[key] for key in fitting(statuses, experiment, metric, version)])


@router.get("/history")
async def history(
    site: Here, key: Series, since: Since = None, until: Until = None, limit: Limit = 1000
) -> History:
    """The last `limit` evaluations of a series in a range, oldest first."""
    found = await site.reads.run(site.backend.store.history, key, millis(since), millis(until), limit)
    return History(evaluations=found)


@router.get("/incidents")
async def incidents(
    site: Here,
    visit: Visiting,
    experiment: str | None = None,
    metric: Part = None,
    version: Part = None,
    limit: Limit = 100,
) -> Incidents:
    """Of one series or of all: the open ones, then the newest."""
    key = named_series(visit, experiment, metric, version) if experiment else None
    return Incidents(incidents=await site.reads.run(site.backend.store.incidents, key, limit))


@router.get("/dead-letters", tags=["protected"])
async def dead_letters(
    site: Here, visit: Visiting, reason: str | None = None, limit: Limit = 100
) -> DeadLetters:
    """Rejected records, newest first."""
    visit.caller.require_rows()
    return DeadLetters(dead_letters=await site.reads.run(site.backend.store.dead_letters, reason, limit))


@router.post("/baseline/reset", tags=["protected"])
async def reset_baseline(site: Here, visit: Visiting, key: Series) -> Reset:
    """Forget a series' baseline and learn a new one."""
    visit.caller.require_change()
    await site.reads.run(site.backend.reset_baseline, key)
    return Reset(reset=key)
