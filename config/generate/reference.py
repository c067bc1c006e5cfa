"""The tables of metrics and of rejection reasons in the docs."""

import re

from streamwatch.events.reasons import HINTS
from streamwatch.metrics.daemon import DAEMON_FAMILIES
from streamwatch.metrics.per_series import SERIES_FAMILIES


def filled(page, marker, rows):
    """The page with these lines between `<!-- marker -->` and `<!-- /marker -->`."""
    before, start, _, end, after = re.split(f"(<!-- /?{marker} -->)", page)
    return "\n".join([before + start, *rows, end + after])


def with_reasons(page):
    rows = (f"| `{reason}` | {hint} |" for reason, hint in HINTS.items())
    return filled(page, "reasons", ["| Reason | Meaning |", "|---|---|", *rows])


def with_tables(page):
    for name, families in {"series": SERIES_FAMILIES, "daemon": DAEMON_FAMILIES}.items():
        page = filled(page, f"{name} metrics", _table(families))
    return page


def _table(families):
    names = {family.name for family in families}
    rows = ["| Metric | Own labels | Meaning |", "|---|---|---|"]
    for family in families:
        if not family.name.endswith(("_low", "_high")):
            ends = " (`_low`, `_high`)" if f"{family.name}_low" in names else ""
            labels = ", ".join(f"`{label}`" for label in family.labels)
            rows.append(f"| `{family.name}`{ends} | {labels} | {family.help} |")
    return rows
