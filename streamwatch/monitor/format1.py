"""Converts a monitor's state from store format 1, which held fields by position, to the current format."""

from typing import Any, TypeAlias

from msgspec import DecodeError, msgpack

from streamwatch.monitor.state import VERSION

# A record is a dict of its fields in their order, and a mapping is a list of the shape of its values.
# None stands for a value that is kept as it is.
_Shape: TypeAlias = "dict[str, _Shape] | list[_Shape] | None"


class UnreadableError(ValueError):
    """The bytes are no state of format 1."""


def _record(fields: str, **inner: _Shape) -> _Shape:
    return {name: inner.get(name) for name in fields.split()}


_SPREAD = _record("intervals n n_squared total noise squares products residual")
_ALARM = _record("firing onset sums starts depth looks")
_NORM = _record(
    "span spreads sketch scores persistence",
    spreads=[_SPREAD],
    sketch=_record("cuts under upto placed_at exact"),
    persistence=_record("intervals usual surprise squares products noise"),
)
_DETECTOR = _record("kind norm draft alarms dipped", norm=_NORM, draft=_NORM, alarms=[_ALARM])
_FAULT_RATE = _record("alarm faults records", alarm=_ALARM)
_STATE = _record(
    "terms last_data superseded reader decay health gate incidents",
    terms=_record("higher_is_better rule alpha levels"),
    reader=_record("pooled pooled_from pooled_span"),
    decay=_record(
        "own streaks former former_version adopted",
        own=[_DETECTOR],
        streaks=[_record("firing onset length")],
        former=[_DETECTOR],
    ),
    health=_record(
        "rejects matches split outcomes",
        rejects=_FAULT_RATE,
        matches=_FAULT_RATE,
        split=_record(
            "few many learnt draft span plan former former_for n buckets",
            few=_ALARM,
            many=_ALARM,
            learnt=_SPREAD,
            draft=_SPREAD,
        ),
        outcomes=_record("n seen zeros onset"),
    ),
    gate=_record("ledgers spans", ledgers=[_record("moments first spread buckets", spread=_SPREAD)]),
    incidents=_record("open current triggered_at", current=_record("started onset triggered")),
)


def _named(value: Any, shape: _Shape) -> Any:
    if value is None or shape is None:
        return value
    if isinstance(shape, list):
        return {key: _named(each, shape[0]) for key, each in value.items()}
    # Release 0.1.0 wrote some records without their last fields.
    return {name: _named(each, inner) for (name, inner), each in zip(shape.items(), value, strict=False)}


def upgraded(stored: bytes) -> bytes:
    try:
        state = _named(msgpack.decode(stored[1:]), _STATE)
        state["gate"]["spans"] = {name: [span] for name, span in state["gate"]["spans"].items()}
    except (DecodeError, ValueError, TypeError, AttributeError) as error:
        raise UnreadableError(error) from error
    return bytes([VERSION]) + msgpack.encode(state)
