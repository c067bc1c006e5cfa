"""Converts a monitor's state from store format 1, which held fields by position, to the current format."""

import math
from typing import Any, TypeAlias

import numpy as np
from msgspec import DecodeError, msgpack

from streamwatch.monitor.baseline import EARNED_AT, LearntBaseline
from streamwatch.monitor.detector import Alarm, Detector
from streamwatch.monitor.level import Level
from streamwatch.monitor.readings import level_of
from streamwatch.monitor.rhythm import Rhythm
from streamwatch.monitor.signals import SIGNALS
from streamwatch.monitor.sketch import Sketch
from streamwatch.monitor.spread import Spread
from streamwatch.monitor.state import VERSION, pack
from streamwatch.monitor.tracker import Tracker
from streamwatch.monitor.variation import SCALES, Deviations, Variation, VariationSums
from streamwatch.times import DAY, HOUR
from streamwatch.watched import QUANTILES

# A record is a dict of its fields in their order, and a mapping is a list of the shape of its values.
# None stands for a value that is kept as it is.
_Shape: TypeAlias = "dict[str, _Shape] | list[_Shape] | None"


class UnreadableError(ValueError):
    """The bytes are no state of format 1."""


def _record(fields: str, **inner: _Shape) -> _Shape:
    return {name: inner.get(name) for name in fields.split()}


_SPREAD = _record("intervals n n_squared total noise squares products residual")
_ALARM = _record("firing onset sums starts depth observations")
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
    gate=_record("sequences spans", sequences=[_record("moments first spread buckets", spread=_SPREAD)]),
    incidents=_record("open current triggered_at", current=_record("started onset triggered")),
)


def _named(value: Any, shape: _Shape) -> Any:
    if value is None or shape is None:
        return value
    if isinstance(shape, list):
        return {key: _named(each, shape[0]) for key, each in value.items()}
    # Release 0.1.0 wrote some records without their last fields.
    return {name: _named(each, inner) for (name, inner), each in zip(shape.items(), value, strict=False)}


def _baseline(kind: Any, norm: dict[str, Any], is_adopted: bool) -> LearntBaseline:
    """Keep the levels and the distribution. A warm-up that was not over starts again."""
    spreads = [Spread(**norm["spreads"][name]) for name, *_ in SIGNALS[kind][:2] if name in norm["spreads"]]
    if not spreads or spreads[0].progress() < 1:
        return LearntBaseline(kind)
    first = spreads[0]
    if kind == "uplift":
        auuc, qini = spreads
        means = [(one.mean, one.per_event) for one in spreads]
        means.append((2 * (auuc.mean - qini.mean), 4 * auuc.per_event))
    else:
        a, b, d = ((mean, squares / n) for n, mean, squares, *_ in norm["scores"])
        means = [d, a, b]
    sketch = None
    if kept := norm["sketch"]:
        cuts, under, upto = (np.frombuffer(kept[name], "<f8") for name in ("cuts", "under", "upto"))
        sketch = Sketch(cuts, under, upto, kept["placed_at"], kept["exact"])
    # What its intervals varied beyond sampling stands in for the scales up to an hour.
    sums = np.zeros((3, len(SIGNALS[kind]), len(SCALES)))
    sums[0, 0, SCALES <= HOUR] = first.n * first.between
    return LearntBaseline(
        kind,
        age=norm["span"],
        intervals=first.intervals,
        levels=[Level(mean, variance, first.n, [math.sqrt(variance)] * 3) for mean, variance in means],
        sketch=sketch,
        variation=Variation(VariationSums(first.n, HOUR, first.intervals, sums.ravel())),
        is_pinned=is_adopted,
    )


def _tracker(old: dict[str, Any], state: dict[str, Any]) -> Tracker:
    """Carry open alarms over, as if the fall had been beyond its margin by half its depth for a day."""
    baseline = _baseline(old["kind"], old["norm"], state["decay"].get("adopted", False))
    terms, names = state["terms"], [signal.name for signal in SIGNALS[baseline.kind]]
    if baseline.kind != "uplift" and not terms["higher_is_better"]:
        for level in baseline.levels[1:]:
            level.mean = -level.mean
    tracker, depths = Tracker(baseline, Detector()), [0.0] * len(names)
    for name, alarm in old["alarms"].items():
        if alarm["firing"]:
            row = names.index(name)
            if name in QUANTILES:
                usual = level_of(name, terms["alpha"])
            else:
                usual = terms["levels"][0].get(name, Spread(**old["norm"]["spreads"][name]).mean)
            depths[row] = min(alarm["depth"] - usual, 0.0)
            tracker.detector.alarms[row], tracker.onsets[row] = Alarm(depths[row], 0.0), alarm["onset"]
    if tracker.onsets:
        baseline.age = max(baseline.age, EARNED_AT)  # Wider margins would end the incident.
        events = max(spread["n"] / spread["intervals"] for spread in old["norm"]["spreads"].values())
        for _ in range(DAY // HOUR):
            averages = tracker.detector.windows.add(Deviations(HOUR, events, depths, [0.0] * len(names)))
        tracker.detector.sums = np.outer(depths, averages.weights[0] / 2).ravel()
    return tracker


def upgraded(stored: bytes, rhythm: Rhythm) -> bytes:
    """Convert a state, and give it a rhythm, which format 1 did not keep."""
    try:
        state = _named(msgpack.decode(stored[1:]), _STATE)
        state["rhythm"] = rhythm
        state["gate"]["spans"] = {name: [span] for name, span in state["gate"]["spans"].items()}
        for role in ("own", "former"):
            state["decay"][role] = {kind: _tracker(old, state) for kind, old in state["decay"][role].items()}
    except (DecodeError, ValueError, TypeError, AttributeError, KeyError) as error:
        raise UnreadableError(error) from error
    return bytes([VERSION]) + msgpack.encode(state, enc_hook=pack)
