"""The JSON API. Series are named by query parameters, since a name may hold any character."""

from datetime import datetime
from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic import Field

from streamwatch.errors import InputError
from streamwatch.monitor.status import Status
from streamwatch.results import Evaluation, Incident, Record
from streamwatch.series import SeriesKey, fitting
from streamwatch.settings.base import SettingsSection
from streamwatch.store.dead_letters import StoredDeadLetter, Wanted
from streamwatch.web.context import TIME_HELP, Here, Named, Visiting, millis, named_series

router = APIRouter(prefix="/api/v1", tags=["results"])

Limit = Annotated[int, Field(ge=1, le=10_000)]


class Filter(SettingsSection):
    experiment: str | None = None
    metric: str | None = None
    version: str | None = None
    challenger: str | None = None


class AskedHistory(Named):
    since: datetime | None = Field(None, alias="from", description=TIME_HELP)
    until: datetime | None = Field(None, alias="to", description=TIME_HELP)
    limit: Limit = 1000


class AskedIncidents(Filter):
    limit: Limit = 100


class AskedLetters(SettingsSection):
    reason: str | None = None
    experiment: str | None = None
    metric: str | None = None
    version: str | None = None
    text: str = Field("", alias="q", description="Text that the record contains")
    limit: Limit = 100


class Results(Record):
    results: list[Status]


class History(Record):
    evaluations: list[Evaluation]


class Incidents(Record):
    incidents: list[Incident]


class DeadLetters(Record):
    dead_letters: list[StoredDeadLetter]


class Reset(Record):
    reset: SeriesKey


@router.get("/results", response_model=Results)
def results(site: Here, asked: Annotated[Filter, Query()]) -> Response:
    """The latest result of every series, or of those that match."""
    statuses = {status.key: status for status in site.backend.snapshot().results(site.backend.now())}
    keys = fitting(statuses, asked.experiment, asked.metric, asked.version, asked.challenger)
    # One call for all series would keep every other thread waiting, the gate's included.
    written = b",".join(statuses[key].model_dump_json().encode() for key in keys)
    return Response(b'{"results":[%b]}' % written, media_type="application/json")


@router.get("/history")
async def history(site: Here, visit: Visiting, asked: Annotated[AskedHistory, Query()]) -> History:
    """The last `limit` evaluations of a series in a range, oldest first."""
    key, since, until = asked.series(visit), millis(asked.since), millis(asked.until)
    if since is not None and until is not None and since > until:
        raise InputError("the range is empty: `from` is after `to`")
    found = await site.reads.run(site.backend.store.history, key, since, until, asked.limit)
    return History(evaluations=found)


@router.get("/incidents")
async def incidents(site: Here, visit: Visiting, asked: Annotated[AskedIncidents, Query()]) -> Incidents:
    """All incidents, or the single alerts of one series: the open ones, then the newest."""
    if not asked.experiment and (asked.metric or asked.version or asked.challenger):
        raise InputError("experiment: is required with a metric, a version or a challenger")
    if not asked.experiment:
        return Incidents(incidents=await site.reads.run(site.backend.store.whole_incidents, asked.limit))
    key = named_series(visit, asked.experiment, asked.metric, asked.version, asked.challenger)
    return Incidents(incidents=await site.reads.run(site.backend.store.incidents, key, asked.limit))


@router.get("/dead-letters", tags=["protected"])
async def dead_letters(site: Here, visit: Visiting, asked: Annotated[AskedLetters, Query()]) -> DeadLetters:
    """Rejected records, newest first."""
    visit.caller.require_rows()
    wanted = Wanted(asked.reason or None, asked.experiment, asked.metric, asked.version, asked.text)
    found = await site.reads.run(site.backend.store.dead_letters, wanted, asked.limit)
    return DeadLetters(dead_letters=found)


@router.post("/baseline/reset", tags=["protected"])
async def reset_baseline(site: Here, visit: Visiting, asked: Annotated[Named, Query()]) -> Reset:
    """Forget a series' baseline and learn a new one."""
    visit.caller.require_change()
    key = asked.series(visit)
    await site.reads.run(site.backend.reset_baseline, key)
    return Reset(reset=key)
