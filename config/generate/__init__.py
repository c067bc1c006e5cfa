"""Writes Grafana's dashboards and alert rules, and the tables of metrics, settings and reasons in docs/.

python -m config.generate
"""

import json
from pathlib import Path

import yaml

from config.generate.alerts import alert_rules
from config.generate.dashboards import dashboards
from config.generate.reference import with_reasons, with_tables
from config.generate.settings import with_settings

ROOT = Path(__file__).parents[2]


def generated():
    """The text that each file should have."""
    grafana, docs = ROOT / "config/grafana", ROOT / "docs"
    pages = {"metrics.md": with_tables, "configuration.md": with_settings, "events.md": with_reasons}
    rules = yaml.safe_dump(alert_rules(ROOT / "config/prometheus/rules"), sort_keys=False, width=110)
    return {
        **{
            grafana / f"dashboards/{name}.json": json.dumps(dashboard, indent=2) + "\n"
            for name, dashboard in dashboards().items()
        },
        grafana
        / "provisioning/alerting/streamwatch.yaml": f"# Written by `python -m config.generate`.\n{rules}",
        **{docs / name: fill((docs / name).read_text()) for name, fill in pages.items()},
    }
