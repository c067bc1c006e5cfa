"""The dashboard. A page is whole HTML, which `live.js` fetches again to keep it current."""

from typing import Annotated

from fastapi import APIRouter, Query
from fastapi.responses import HTMLResponse

from streamwatch.analysis import ALL_PARTS, Options
from streamwatch.analysis.stored import NothingStoredError
from streamwatch.events.reasons import HINTS
from streamwatch.report import sections, verdict
from streamwatch.report.blocks import Section, Text
from streamwatch.report.history import history_plots
from streamwatch.report.stored import source_of
from streamwatch.store import dead_letters
from streamwatch.times import to_millis
from streamwatch.watched import COLUMNS, STATISTICS
from streamwatch.web import health, overview, states
from streamwatch.web.context import Series, Visiting
from streamwatch.web.rendering import page
from streamwatch.web.reports import window
from streamwatch.web.segments import watched_segments
from streamwatch.wording import sentence

LENGTHS = (72, 288, 2016)  # Of a history, in intervals: 6 hours, a day and a week by default
_INCIDENTS = 100
_LETTERS = 50
_OPTIONS = Options(parts=tuple(part for part in ALL_PARTS if part not in ("temporal", "time_slices")))

Length = Annotated[int, Query(ge=1, le=max(LENGTHS))]

router = APIRouter(include_in_schema=False)


@router.get("/")
def all_series(
    visit: Visiting,
    q: str = "",
    state: str | None = None,
    order: overview.Order = "attention",
    reverse: bool = False,
    number: Annotated[int, Query(alias="page", ge=1)] = 1,
) -> HTMLResponse:
    state = state if state in states.BADGES else None
    return page(
        visit,
        "overview.html",
        listing=overview.listing(visit.snapshot, visit.now, q, state, order, number, reverse),
        chosen={
            "q": q or None,
            "state": state,
            "order": None if order == "attention" else order,
            "reverse": 1 if reverse else None,
        },
        shown=COLUMNS,
        statistics=STATISTICS,
        snapshot=visit.snapshot,
        mutes=[one for one in visit.snapshot.mutes if one.holds_at(visit.now)],
        now=visit.now,
    )


@router.get("/series")
def one_series(visit: Visiting, key: Series, last: Length = LENGTHS[1]) -> HTMLResponse:
    """From the snapshot alone, so it answers while the store is away. The two routes below fill it in."""
    view, status = visit.snapshot.view(key), visit.snapshot.result(key, visit.now)
    assert view and status
    return page(
        visit,
        "series.html",
        segments=watched_segments(status.segments),
        key=key,
        status=status,
        state=states.state_of(view, status),
        firing=view.standing.firing,
        warning=visit.snapshot.warning(key),
        explanation=list(states.explanation(view, status, visit.settings)),
        evidence=verdict.figures_explained(status, visit.settings.rules(key).higher_is_better),
        health=health.of_series(status, visit.settings.rules(key)),
        lengths=LENGTHS,
        last=last,
    )


@router.get("/series-history")
async def series_history(visit: Visiting, key: Series, last: Length = LENGTHS[1]) -> HTMLResponse:
    def write() -> HTMLResponse:
        store, every = visit.site.backend.store, visit.settings.evaluate_every
        status = visit.snapshot.result(key, visit.now)
        assert status
        since = to_millis(status.time) - (last - 1) * every if status.time else None
        evaluations, incidents = store.history(key, since, limit=last), store.incidents(key, _INCIDENTS)
        return page(
            visit,
            "history.html",
            key=key,
            plots=list(history_plots(evaluations, incidents, every, status.baseline)),
            incidents=incidents,
            lengths=LENGTHS,
            last=last,
        )

    return await visit.site.reads.run(write)


@router.get("/series-analysis")
async def series_analysis(visit: Visiting, key: Series) -> HTMLResponse:
    def write() -> HTMLResponse:
        try:
            stored = window(visit, [key], _OPTIONS)
        except NothingStoredError as error:
            found, source = [Section("No curves", [Text(sentence(str(error)))])], ""
        else:
            analysis, source = stored.report.only, source_of(stored).text
            worth = verdict.value(analysis) if analysis.value or analysis.cutoff else None
            found = [*filter(None, [worth]), *sections.details(analysis)]
        return page(visit, "analysis.html", sections=found, source=source)

    return await visit.site.analyses.run(write)


@router.get("/incidents")
async def all_incidents(visit: Visiting) -> HTMLResponse:
    def write() -> HTMLResponse:
        incidents = visit.site.backend.store.whole_incidents(_INCIDENTS)
        return page(visit, "incidents.html", incidents=incidents, is_cut=len(incidents) == _INCIDENTS)

    return await visit.site.reads.run(write)


@router.get("/runbook")
def runbook(visit: Visiting) -> HTMLResponse:
    return page(visit, "runbook.html")


@router.get("/daemon")
def daemon(visit: Visiting) -> HTMLResponse:
    return page(visit, "daemon.html", sections=list(health.of_daemon(visit.snapshot)))


@router.get("/rejected")
async def rejected_records(
    visit: Visiting,
    reason: str | None = None,
    experiment: str | None = None,
    metric: str | None = None,
    version: str | None = None,
    q: str = "",
) -> HTMLResponse:
    def write() -> HTMLResponse:
        wanted = dead_letters.Wanted(reason, experiment, metric, version, q)
        with visit.site.backend.store.transaction() as db:
            letters, reasons = dead_letters.latest(db, wanted, _LETTERS), dead_letters.reasons(db, wanted)
        return page(
            visit,
            "rejected.html",
            letters=letters,
            is_cut=len(letters) == _LETTERS,
            reasons=reasons,
            hint=HINTS.get(reason or "", "").replace("`", ""),
            chosen={
                "experiment": experiment,
                "metric": metric,
                "version": version,
                "reason": reason,
                "q": q or None,
            },
        )

    visit.caller.require_rows()
    return await visit.site.reads.run(write)
