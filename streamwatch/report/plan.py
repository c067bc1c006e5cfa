"""A plan in words and tables."""

from collections.abc import Iterator

from streamwatch.planning.model import Catch, Fall, Phase, Plan, Planting, Refusal, SeriesPlan, Wait
from streamwatch.report.blocks import Block, Page, Section, Table, Text
from streamwatch.times import DAY, HOUR, SECOND
from streamwatch.watched import STATISTICS
from streamwatch.wording import brief, capital, number, sentence, signed, span, with_interval

_PLANTINGS: dict[Planting, str] = {
    "shift": "every score or outcome of B got worse by that much",
    "step": "a share of B's scores got worse by one step",
    "outcomes": "a share of the treated arm's outcomes turned from good to bad",
    "ranking": "a share of the uplift scores became random",
}


def page(plan: Plan) -> Page:
    answers: list[SeriesPlan | Refusal] = [*plan.series, *plan.refused]
    found = [one for each in answers for one in sections(each)]
    return Page("streamwatch plan", "What this traffic can show, and how soon", found, [], [])


def sections(plan: SeriesPlan | Refusal) -> list[Section]:
    if isinstance(plan, Refusal):
        return [Section(str(plan.key), [Text(f"No plan: {plan.reason}.", "warning")])]
    return [
        Section(str(plan.key), list(_traffic(plan))),
        Section("How soon a fall would raise an alert", list(_falls(plan))),
        Section("When the gate could pass", list(_gate(plan))),
    ]


def _traffic(plan: SeriesPlan) -> Iterator[Block]:
    yield Text(
        f"{capital(STATISTICS[plan.statistic].phrase)} is {with_interval(plan.lift)} in {plan.n:,} events, "
        f"with a standard deviation (s.d.) of {brief(plan.std)} for one event."
    )
    rate = f"{_rounded(plan.events_per_day)} events a day"
    if plan.history_seconds:
        yield Text(f"Planned on {_time(plan.history_seconds)} of its own traffic, at {rate}.")
    else:
        yield Text(
            f"Planned on steady traffic drawn from them, at {rate}. Real traffic swings, which hides small "
            "falls for longer; some weeks of events with timestamps would show by how much."
        )
    if plan.warm_up_seconds is None:
        yield Text(
            "It would still be warming up after three weeks, and no fall is caught until then.", "warning"
        )
    elif plan.warm_up_seconds:
        more = " more" * plan.is_running
        yield Text(f"Its warm-up takes {_time(plan.warm_up_seconds)}{more}, in which no fall is caught.")
    yield from (Text(note, "warning") for note in plan.notes)


def _falls(plan: SeriesPlan) -> Iterator[Block]:
    if not plan.falls:
        return
    headings: dict[Phase, str] = {
        "early": "In the next day" if plan.is_running else "On day 2",
        "settled": "From week 3" if plan.falls[0].early or not plan.is_running else "From now on",
    }
    headings = {phase: text for phase, text in headings.items() if getattr(plan.falls[0], phase)}
    horizon = _time(plan.fall_horizon_seconds)
    for phase, heading in headings.items():
        if sure := [
            (fall, one.median_seconds) for fall in plan.falls if (one := getattr(fall, phase)).p90_seconds
        ]:
            fall, wait = sure[-1]
            share = f" ({_of_lift(fall, plan)} of the lift)" if plan.lift.side() > 0 else ""
            yield Text(
                f"{heading}, a fall of {brief(fall.size)}{share} is reliably caught, after about {_time(wait)}."
            )
        else:
            yield Text(f"{heading}, none of these falls is reliably caught within {horizon}.")
    rows = [
        [
            brief(fall.size),
            *([_of_lift(fall, plan)] if plan.lift.side() > 0 else []),
            brief(fall.size / plan.std, digits=2),
            *(_waited(getattr(fall, phase), "missed") for phase in headings),
            _alert(fall.settled) or _alert(fall.early),
        ]
        for fall in plan.falls
    ]
    columns = ["Fall", *["Of the lift"] * (plan.lift.side() > 0), "In s.d.", *headings.values(), "Alert"]
    yield Table(columns, rows, labels=0)
    yield Text(
        "Times are medians. In brackets is the time that 9 trials in 10 kept to, or else the share that had no alert "
        f"within {horizon}. Missed: most had none. In a fall, {_PLANTINGS[plan.planting]}."
        + " Margins are wide for the first week, and narrow in the second."
        * ("early" in headings),
        "note",
    )


def _gate(plan: SeriesPlan) -> Iterator[Block]:
    since, horizon = "from now" if plan.is_running else "after launch", _time(plan.gate_horizon_seconds)
    if own := next((one for one in plan.gate if one.lift == plan.lift.value), None):
        when = f"not pass within {horizon}"
        if (wait := own.median_seconds) == plan.interval_seconds:
            when = f"pass at its {'next' if plan.is_running else 'first'} evaluation"
        elif wait:
            when = f"pass about {_time(wait)} {since}"
        yield Text(f"If the lift stays as in the data, the gate would {when}.")
    if plan.lift.side(plan.min_lift) == 0:
        yield Text(
            sentence(f"the data does not show that the true lift is above {brief(plan.min_lift)}"), "warning"
        )
    rows = [
        [
            signed(one.lift) + " (as in the data)" * (one is own),
            _waited(one, f"none within {horizon}"),
            _rounded(one.median_seconds * SECOND / DAY * plan.events_per_day) if one.median_seconds else "",
        ]
        for one in plan.gate
    ]
    if rows:
        yield Table(
            ["Lift from now on" if plan.is_running else "True lift", f"First pass {since}", "Events by then"],
            rows,
        )


def _waited(wait: Wait, never: str) -> str:
    if wait.median_seconds is None:
        return never
    return (
        f"{_time(wait.median_seconds)} ({_time(wait.p90_seconds) if wait.p90_seconds else _failures(wait)})"
    )


def _failures(wait: Wait) -> str:
    return f"never in {1 - (wait.share or 0):.0%}"


def _time(seconds: float) -> str:
    """Round less than `span` does where that would be off by a quarter."""
    duration = seconds * SECOND
    for unit, name in ((DAY, "days"), (HOUR, "hours")):
        if 2 * unit <= duration < 10 * unit:
            return f"{duration / unit:.2g} {name}"
    return span(duration)


def _alert(catch: Catch | None) -> str:
    return (catch and catch.alert) or ""


def _of_lift(fall: Fall, plan: SeriesPlan) -> str:
    return f"{_rounded(100 * fall.size / plan.lift.value)}%"


def _rounded(value: float) -> str:
    return f"{float(f'{value:.3g}'):,.0f}" if value >= 10 else number(value, digits=2)
