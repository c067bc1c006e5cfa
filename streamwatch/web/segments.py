"""The dashboard's table of the segments that are watched."""

from streamwatch.report.blocks import Block, Section, Table, Text
from streamwatch.results import FieldStatus
from streamwatch.wording import count, segment_name, signed, with_interval

_SHOWN = 12  # of each field, beside those that have decayed
_STATES = {"decayed": "▼ Decayed", "watched": "Watched", "warming_up": "Warming up"}


def watched_segments(fields: list[FieldStatus]) -> Section | None:
    rows: list[list[str]] = []
    notes: list[Block] = []
    for field in fields:
        shown = [one for at, one in enumerate(field.segments) if at < _SHOWN or one.state == "decayed"]
        rows += [
            [
                segment_name(field.field, one.value),
                _STATES[one.state],
                f"{one.n:,}",
                with_interval(one.mean),
                signed(one.baseline.value) if one.baseline else "",
            ]
            for one in shown
        ]
        if more := len(field.segments) - len(shown):
            notes.append(
                Text(f"The API lists {count(more, 'more value')} of {field.field}; none has decayed.", "note")
            )
        if field.left_out:
            text = f"Not watched: {count(field.left_out, 'event')} whose {field.field} is too rare."
            notes.append(Text(text, "note"))
    table = (
        [Table(["Segment", "State", "Events", "Lift in the last window", "Baseline"], rows)] if rows else []
    )
    return Section("Watched segments", [*table, *notes]) if fields else None
