"""The metrics of a series' segments, which `segment_metrics` turns on."""

from collections.abc import Callable

from streamwatch.metrics.family import Family, Samples
from streamwatch.monitor.status import Status
from streamwatch.results import SegmentStatus


def _family(name: str, meaning: str, read: Callable[[SegmentStatus], float | None]) -> Family[Status]:
    def samples(status: Status) -> Samples:
        # Prometheus takes an empty label for a missing one, so events without the field share its sample.
        found: dict[tuple[str, ...], float] = {
            (field.field, one.value or ""): value
            for field in status.segments
            for one in reversed(field.segments)
            if (value := read(one)) is not None
        }
        return found

    return Family(f"streamwatch_segment_{name}", meaning, samples, ("field", "value"))


SEGMENT_FAMILIES = (
    _family(
        "mean_lift",
        "Mean of B's advantage in the segment; in a plain test, the average effect.",
        lambda one: one.mean.value if one.mean else None,
    ),
    _family(
        "baseline",
        "What the segment's mean lift is held against.",
        lambda one: one.baseline.value if one.baseline else None,
    ),
    _family("window_events", "The segment's events in the window.", lambda one: one.n),
    _family("decayed", "1 while the segment has decayed, else 0.", lambda one: int(one.state == "decayed")),
)
