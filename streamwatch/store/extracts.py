"""Copies some series from one store to another, with all that it takes to evaluate them."""

from collections.abc import Collection

from sqlalchemy import Connection

from streamwatch.store import schema
from streamwatch.store.database import batches, insert_all

_ROWS_AT_ONCE = 256


def extract(source: Connection, target: Connection, ids: Collection[int]) -> None:
    series, summaries = schema.series, schema.summaries
    queries = [(schema.pending, schema.pending.select())]
    for batch in batches(list(ids)):
        queries.append((series, series.select().where(series.c.id.in_(batch))))
        queries.append((summaries, summaries.select().where(summaries.c.series.in_(batch))))
    for table, query in queries:
        rows = source.execute(query.execution_options(yield_per=_ROWS_AT_ONCE))
        names = list(rows.keys())
        for some in rows.partitions():
            insert_all(target, table, [dict(zip(names, row, strict=True)) for row in some])
