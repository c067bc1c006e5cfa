"""The API for planned work on an experiment, and for its end."""

from typing import Annotated

from fastapi import APIRouter, HTTPException, Query
from pydantic import Field

from streamwatch.monitor.mutes import Mute, Scope
from streamwatch.results import Record
from streamwatch.series import SeriesKey, select_series
from streamwatch.settings.base import Duration, SettingsSection
from streamwatch.web.context import Here, Visit, Visiting

router = APIRouter(prefix="/api/v1", tags=["lifecycle"])


class AskedScope(SettingsSection):
    experiment: str = Field(description="A name, or a pattern such as `search-*`")
    version: str | None = Field(None, description="All by default")
    challenger: str | None = Field(None, description="All by default")

    def scope(self) -> Scope:
        return Scope.of(self.experiment, self.version, self.challenger)


class AskedSeries(AskedScope):
    metric: str | None = Field(None, description="All by default")

    def series(self, visit: Visit) -> list[SeriesKey]:
        known = [view.key for view in visit.snapshot.series]
        try:
            return select_series(known, self.experiment, self.metric, self.version, self.challenger)
        except LookupError as error:
            raise HTTPException(404, error.args[0]) from None


class AskedMute(AskedScope):
    length: Duration = Field(alias="for", description="Such as `2h`")
    reason: str


class Changed(Record):
    series: list[SeriesKey]


class Mutes(Record):
    mutes: list[Mute]


@router.post("/end", tags=["protected"])
async def end(site: Here, visit: Visiting, asked: Annotated[AskedSeries, Query()]) -> Changed:
    """Stop the alerts of an experiment's series, and keep their history."""
    visit.caller.require_change()
    keys = asked.series(visit)
    await site.reads.run(site.backend.end, keys)
    return Changed(series=keys)


@router.post("/resume", tags=["protected"])
async def resume(site: Here, visit: Visiting, asked: Annotated[AskedSeries, Query()]) -> Changed:
    """Watch series again that were ended."""
    visit.caller.require_change()
    keys = asked.series(visit)
    await site.reads.run(site.backend.resume, keys)
    return Changed(series=keys)


@router.get("/mutes")
def mutes(visit: Visiting) -> Mutes:
    """The mutes that are in force."""
    return Mutes(mutes=[one for one in visit.snapshot.mutes if one.holds_at(visit.now)])


@router.post("/mute", tags=["protected"])
async def mute(site: Here, visit: Visiting, asked: Annotated[AskedMute, Query()]) -> Mute:
    """Hold back messages and triggers for a time. What is open afterwards is sent then."""
    visit.caller.require_change()
    return await site.reads.run(site.backend.mute, asked.scope(), asked.length, asked.reason)


@router.post("/unmute", tags=["protected"])
async def unmute(site: Here, visit: Visiting, asked: Annotated[AskedScope, Query()]) -> Mute:
    """Lift the mute that has just these names."""
    visit.caller.require_change()
    return await site.reads.run(site.backend.unmute, asked.scope())
