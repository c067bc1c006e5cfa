"""The tables of metrics in the docs."""

import re

from streamwatch.metrics.daemon import DAEMON_FAMILIES
from streamwatch.metrics.series import SERIES_FAMILIES


def with_tables(page):
    for name, families in {"series": SERIES_FAMILIES, "daemon": DAEMON_FAMILIES}.items():
        before, start, _, end, after = re.split(f"(<!-- /?{name} metrics -->)", page)
        page = f"{before}{start}\n{_table(families)}\n{end}{after}"
    return page


def _table(families):
    names = {family.name for family in families}
    rows = ["| Metric | Own labels | Meaning |", "|---|---|---|"]
    for family in families:
        if not family.name.endswith(("_low", "_high")):
            ends = " (`_low`, `_high`)" if f"{family.name}_low" in names else ""
            labels = ", ".join(f"`{label}`" for label in family.labels)
            rows.append(f"| `{family.name}`{ends} | {labels} | {family.help} |")
    return "\n".join(rows)
