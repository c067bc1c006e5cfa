"""The parts of a Grafana dashboard, in its JSON model."""

from string import ascii_uppercase

from streamwatch.metrics.menus import MENU_LABELS, MENU_REGEX

DATASOURCE = {"type": "prometheus", "uid": "${datasource}"}
GRID_WIDTH = 24


def properties(name, settings):
    """An override for the fields of one name."""
    listed = [{"id": key, "value": value} for key, value in settings.items()]
    return {"matcher": {"id": "byName", "options": name}, "properties": listed}


def named_values(values):
    """Value mappings from {value: (text, colour)}."""
    options = {str(value): {"text": text, "color": colour} for value, (text, colour) in values.items()}
    return [{"type": "value", "options": options}]


def _panel(kind, title, size, queries, target, defaults, overrides=(), **more):
    return {
        "type": kind,
        "title": title,
        "datasource": DATASOURCE,
        "gridPos": {"w": size[0], "h": size[1]},
        "targets": [
            {"refId": letter, "datasource": DATASOURCE, "expr": query, "legendFormat": legend, **target}
            for letter, (legend, query) in zip(ascii_uppercase, queries.items(), strict=False)
        ],
        "fieldConfig": {"defaults": defaults, "overrides": list(overrides)},
        **more,
    }


def stat(title, query, unit="short", alarm=False, **defaults):
    """One number. With `alarm`, it is red from 1."""
    steps = [{"color": "text", "value": None}, *([{"color": "red", "value": 1}] if alarm else [])]
    defaults = {"unit": unit, "thresholds": {"mode": "absolute", "steps": steps}, **defaults}
    options = {"reduceOptions": {"calcs": ["lastNotNull"]}, "colorMode": "value", "graphMode": "none"}
    return _panel("stat", title, (4, 4), {"__auto": query}, {"instant": True}, defaults, options=options)


def graph(title, queries, unit="none", description="", overrides=(), width=12):
    """Lines over time, from {legend: query}."""
    options = {"tooltip": {"mode": "multi"}, "legend": {"showLegend": True, "placement": "bottom"}}
    defaults = {"unit": unit, "custom": {"lineInterpolation": "stepAfter", "showPoints": "never"}}
    more = {"description": description, "options": options}
    return _panel("timeseries", title, (width, 8), queries, {"range": True}, defaults, overrides, **more)


def timeline(title, queries, values, height=6):
    """A strip per series, coloured and labelled by `values`."""
    defaults = {"mappings": named_values(values), "color": {"mode": "fixed", "fixedColor": "text"}}
    options = {"showValue": "auto", "mergeValues": True, "legend": {"showLegend": False}}
    size = (GRID_WIDTH, height)
    return _panel("state-timeline", title, size, queries, {"range": True}, defaults, options=options)


def table(title, columns, overrides=(), sort_by=None, height=12):
    """A row per set of labels, from {heading: query}."""
    headings = {
        f"Value #{letter}": heading for letter, heading in zip(ascii_uppercase, columns, strict=False)
    }
    labels = {"experiment": 0, "metric": 1, "version": 2, "challenger": 3}
    organize = {"excludeByName": {"Time": True}, "renameByName": headings, "indexByName": labels}
    more = {
        "transformations": [{"id": "merge", "options": {}}, {"id": "organize", "options": organize}],
        "options": {"sortBy": [{"displayName": sort_by, "desc": True}] if sort_by else []},
    }
    target, defaults = {"instant": True, "format": "table"}, {"custom": {"filterable": True}, "noValue": "-"}
    return _panel("table", title, (GRID_WIDTH, height), columns, target, defaults, overrides, **more)


def variable(label, selector, many=False):
    """A menu of the series' names for one label. `All` also matches where the label is absent."""
    chosen = {
        "multi": True,
        "includeAll": True,
        "allValue": ".*",
        "current": {"text": "All", "value": "$__all"},
    }
    return {
        "type": "query",
        "name": label,
        "datasource": DATASOURCE,
        "query": f"label_values({selector}, {MENU_LABELS[label]})",
        "regex": MENU_REGEX,
        "refresh": 2,  # When the time range changes.
        "sort": 1,
        **(chosen if many else {}),
    }


def dashboard(name, title, panels, variables=()):
    """Lays the panels out from left to right, in rows."""
    x = y = bottom = 0
    for number, panel in enumerate(panels, 1):
        place = panel["gridPos"]
        if x + place["w"] > GRID_WIDTH:
            x, y = 0, bottom
        place.update(x=x, y=y)
        panel["id"] = number
        x, bottom = x + place["w"], max(bottom, y + place["h"])
    return {
        "uid": f"streamwatch-{name}",
        "title": f"streamwatch: {title}",
        "tags": ["streamwatch"],
        "schemaVersion": 39,
        "time": {"from": "now-3h", "to": "now"},
        "refresh": "30s",
        "graphTooltip": 1,  # One crosshair for all panels.
        "links": [{"type": "dashboards", "title": "streamwatch", "tags": ["streamwatch"], "keepTime": True}],
        "templating": {
            "list": [{"type": "datasource", "name": "datasource", "query": "prometheus"}, *variables]
        },
        "panels": panels,
    }
