"""What Prometheus and an orchestrator ask."""

from fastapi import APIRouter
from fastapi.responses import PlainTextResponse, Response

from streamwatch.metrics import CONTENT_TYPE
from streamwatch.web.context import Here

router = APIRouter(tags=["probes"], default_response_class=PlainTextResponse)


@router.get("/metrics")
async def metrics(site: Here) -> Response:
    """The Prometheus exposition."""
    return Response(await site.scrapes.run(site.backend.metrics), media_type=CONTENT_TYPE)


@router.get("/healthz")
async def health() -> str:
    """The process is alive. An outage of Kafka or the store does not fail this: a restart would not help."""
    return "ok\n"


@router.get("/readyz", responses={503: {"description": "Not ready; the body says why"}})
async def readiness(site: Here) -> Response:
    """The daemon can do its work. Do not route by this: the gate has to answer in an outage too."""
    unready = site.backend.snapshot().unready
    return PlainTextResponse(f"{unready or 'ok'}\n", 503 if unready else 200)
