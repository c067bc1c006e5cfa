"""Spells a series' names for the menus of the Grafana dashboard.

Each of Grafana's variable formats lets a quote, a backslash or a backtick through to the query, which it then breaks.
So a menu shows the name, and hands the query a regular expression for it that has no such character.
"""

import re

from streamwatch.series import SeriesKey

MENU_LABELS = {field: f"{field}_menu" for field in SeriesKey._fields}
MENU_REGEX = r"/^(?<value>[^ ]+) ?(?<text>[\s\S]*)/"  # How Grafana takes an entry apart


def menu_entry(name: str) -> str:
    """Return a regular expression that matches only this name, followed by a space and the name if they differ."""
    pattern = re.sub(r"[^\w-]", lambda sign: f"\\x{{{ord(sign[0]):x}}}", name)
    return name if pattern == name else f"{pattern} {name}"
