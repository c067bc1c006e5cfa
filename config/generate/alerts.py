"""Prometheus' incident rules, and all its rules in Grafana's form: queries that fire above 0."""

import yaml

from streamwatch.watched import ALERTS

DATASOURCE = "streamwatch-prometheus"

_LOCAL = "http://127.0.0.1:9753"
# Prometheus asks for the address that the daemon last exported. Grafana's templates cannot.
_DASHBOARD = (
    '{{ with query "topk(1, last_over_time(streamwatch_dashboard_info[1d]))" }}{{ . | first | label "url" }}'
    f"{{{{ else }}}}{_LOCAL}{{{{ end }}}}"
)
_SERIES = "experiment, metric, version, challenger"
_UNMUTED = f"unless on ({_SERIES}) streamwatch_muted_until_timestamp_seconds"
_UP = 'up{job="streamwatch"}'
_NOT_PUSHING = '(scalar(count(streamwatch_notifications_total{type="alertmanager"}) or vector(0)) == bool 0)'
_DAEMON_QUERIES = {
    "StreamwatchDown": f"1 - (max({_UP}) or vector(0))",
    "StreamwatchReplicaDown": f"(1 - {_UP}) * scalar(max({_UP}))",
    "StreamwatchNotReady": "1 - streamwatch_ready",
    "StreamwatchGateFailing": f"max by ({_SERIES}) (streamwatch_gate_verdict == bool -1) "
    f"unless on (experiment, version, challenger) (streamwatch_alert_firing == 1) {_UNMUTED}",
    "StreamwatchDeliveryStuck": "max by (receiver) (streamwatch_outbox_messages) or vector(0)",
    "StreamwatchMessageDropped": "sum by (receiver) "
    '(increase(streamwatch_notifications_total{outcome="dropped"}[1h])) or vector(0)',
}


def with_incident_rules(text):
    """Put a Prometheus rule for each of the daemon's alerts after the file's recording rule."""
    return text.partition("\n      - alert:")[0] + "".join(
        f"""
      - alert: {name}
        expr: max without (alert) (streamwatch:alert_firing:held{{alert="{name}"}})
        labels: {{service: streamwatch, severity: {rule.severity}}}
        annotations:
          summary: {rule.summary}
          runbook: '{_DASHBOARD}/runbook#{name.lower()}'
"""
        for name, rule in ALERTS.items()
    )


def alert_rules(files):
    groups = [group for text in files for group in yaml.safe_load(text)["groups"]]
    return {
        "apiVersion": 1,
        "groups": [
            {
                "name": group["name"],
                "folder": "streamwatch",
                "interval": "30s",
                "rules": [_rule(rule) for rule in group["rules"] if "alert" in rule],
            }
            for group in groups
        ],
    }


def _rule(rule):
    name = rule["alert"]
    incidents = f'(max by ({_SERIES}) (streamwatch_alert_firing{{alert="{name}"}}) {_UNMUTED})'
    query = _DAEMON_QUERIES[name] if name.startswith("Streamwatch") else f"{incidents} * {_NOT_PUSHING}"
    above_zero = [{"evaluator": {"type": "gt", "params": [0]}}]
    return {
        "uid": f"streamwatch-{name.removeprefix('Streamwatch').lower()}",
        "title": name,
        "condition": "B",
        "for": rule.get("for", "0s"),
        # No data means that the daemon is away, which is no recovery, and has its own alert.
        "noDataState": "KeepLast",
        "execErrState": "Error" if name == "StreamwatchDown" else "KeepLast",
        "labels": rule["labels"],
        "annotations": {key: text.replace(_DASHBOARD, _LOCAL) for key, text in rule["annotations"].items()},
        "data": [
            {
                "refId": "A",
                "datasourceUid": DATASOURCE,
                "relativeTimeRange": {"from": 600, "to": 0},
                "model": {"refId": "A", "expr": query, "instant": True},
            },
            {
                "refId": "B",
                "datasourceUid": "__expr__",
                "model": {"refId": "B", "type": "threshold", "expression": "A", "conditions": above_zero},
            },
        ],
    }
