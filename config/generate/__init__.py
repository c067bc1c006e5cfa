"""Writes Grafana's dashboards, the alert rules, the JSON Schemas, the runbook's page, and the tables in docs/.

python -m config.generate
"""

import json
from pathlib import Path

import yaml

from config.generate.alerts import alert_rules, with_incident_rules
from config.generate.dashboards import dashboards
from config.generate.reference import with_reasons, with_tables
from config.generate.runbook import runbook_page
from config.generate.schemas import configuration_schema, event_schema
from config.generate.settings import with_settings

ROOT = Path(__file__).parents[2]


def generated():
    """Return the text that each file should have."""
    grafana, docs = ROOT / "config/grafana", ROOT / "docs"
    pages = {"metrics.md": with_tables, "configuration.md": with_settings, "rejections.md": with_reasons}
    daemon, incidents = (ROOT / f"config/prometheus/rules/{name}.yml" for name in ("daemon", "incidents"))
    incident_rules = with_incident_rules(incidents.read_text())
    rules = yaml.safe_dump(alert_rules([daemon.read_text(), incident_rules]), sort_keys=False, width=110)
    return {
        incidents: incident_rules,
        ROOT / "streamwatch/web/templates/runbook.html": runbook_page((docs / "runbook.md").read_text()),
        ROOT / "config/schemas/configuration.schema.json": json.dumps(configuration_schema(), indent=2)
        + "\n",
        ROOT / "config/schemas/event.schema.json": json.dumps(event_schema(), indent=2) + "\n",
        **{
            grafana / f"dashboards/{name}.json": json.dumps(dashboard, indent=2) + "\n"
            for name, dashboard in dashboards().items()
        },
        grafana
        / "provisioning/alerting/streamwatch.yaml": f"# Written by `python -m config.generate`.\n{rules}",
        **{docs / name: fill((docs / name).read_text()) for name, fill in pages.items()},
    }
