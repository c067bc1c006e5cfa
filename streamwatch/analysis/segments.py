"""The segments that an analysis shows: the commonest of each field, and any in which B clearly loses."""

from collections.abc import Mapping

import polars as pl

from streamwatch.analysis.model import LeftOut, Segment
from streamwatch.events.batch import SEGMENT, Events, event_count
from streamwatch.settings.experiment import Rules
from streamwatch.stats import figures
from streamwatch.stats.makeup import SEGMENT_VALUES, commonest
from streamwatch.stats.segments import loses, screen
from streamwatch.summary import Summary, summarize


def break_down(
    frames: Mapping[str, pl.DataFrame], fields: list[str], whole: Summary, rules: Rules
) -> tuple[list[Segment], list[LeftOut]]:
    """Summarise at most twice `SEGMENT_VALUES` values of each field, and count the others."""
    having = {field: {kind: rows for kind, rows in frames.items() if field in rows} for field in fields}
    screens = {field: screen(having[field], field, whole, rules) for field in fields}
    tested, total = sum(one.tested for one in screens.values()), max(event_count(Events({}, **frames)), 1)
    segments, left_out = [], []
    for field in fields:
        name, suspects = field.removeprefix(SEGMENT), screens[field].suspects
        column = pl.concat([rows[field] for rows in having[field].values()])
        common = commonest(column)
        rare = [value for value in suspects if value not in common]
        shown = []
        for value in (*common, *rare[:SEGMENT_VALUES]):
            is_member = pl.col(field).eq_missing(value)
            members = {kind: rows.filter(is_member) for kind, rows in having[field].items()}
            summary = summarize(Events({}, **members), exact=True, reservoir=0)
            is_losing = value in suspects and loses(summary, rules, tested)
            if is_losing or value in common:
                found = figures(summary, rules)
                shown.append(
                    Segment(field=name, value=value, share=summary.n / total, figures=found, loses=is_losing)
                )
        segments += shown
        if values := column.n_unique() - len(shown):
            events = event_count(Events({}, **having[field])) - sum(one.figures.n for one in shown)
            left_out.append(
                LeftOut(field=name, values=values, events=events, suspects=len(rare[SEGMENT_VALUES:]))
            )
    return segments, left_out
