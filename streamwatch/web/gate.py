"""The rollout gate, in the forms that Argo Rollouts and Flagger need. Asking changes nothing."""

from collections.abc import Mapping
from typing import Literal, TypeAlias

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, Field

from streamwatch.results import Gate, OverallGate, Verdict
from streamwatch.series import SeriesKey
from streamwatch.verdict import because
from streamwatch.web.context import Here, OptionalName, Site

Hook: TypeAlias = Literal["rollout", "confirm-promotion", "rollback"]

# Flagger reads only the status. A failed `rollout` counts toward a rollback, so doubt must not fail it;
# a failed `confirm-promotion` waits; a `rollback` that succeeds rolls back.
_SUCCEEDS_ON: dict[Hook, set[Verdict]] = {
    "rollout": {"pass", "inconclusive"},
    "confirm-promotion": {"pass"},
    "rollback": {"fail"},
}

router = APIRouter(prefix="/api/v1/gate", tags=["gate"])


class FlaggerCall(BaseModel):
    metadata: dict[str, str] | None = Field(
        None, description="`experiment`; `metric`, `version` and `challenger` if needed"
    )


def _verdict(site: Site, named: Mapping[str, str]) -> Gate:
    # To pass over a misspelt `version` would be to answer for the release before.
    if unknown := named.keys() - SeriesKey._fields:
        reason = (
            f"A series is named by experiment, metric, version and challenger, and not by {min(unknown)!r}."
        )
        return because("unknown_series", reason)
    if not named.get("experiment"):
        return because("unknown_series", "No experiment was named.")
    return site.backend.snapshot().gate(site.backend.now(), **named)


@router.get("")
async def gate(
    site: Here,
    request: Request,
    experiment: str = "",
    metric: OptionalName = None,
    version: OptionalName = None,
    challenger: OptionalName = None,
) -> OverallGate | Gate:
    """Always 200. An unknown series or parameter, or a daemon that is starting, is `inconclusive`."""
    return await site.gates.run(_verdict, site, request.query_params)


@router.post("/flagger/{hook}", responses={412: {"model": Gate, "description": "The hook fails"}})
async def flagger(site: Here, hook: Hook, call: FlaggerCall, response: Response) -> OverallGate | Gate:
    """200 for `rollout` unless the gate fails, `confirm-promotion` if it passes, `rollback` if it fails."""
    answer = await site.gates.run(_verdict, site, call.metadata or {})
    response.status_code = 200 if answer.verdict in _SUCCEEDS_ON[hook] else 412
    return answer
