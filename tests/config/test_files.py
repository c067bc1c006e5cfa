"""The shipped files agree with the code and with the tools that read them."""

import json
import re
import shutil
import subprocess
from typing import get_args

import pytest
import yaml

from config.generate import ROOT, generated
from streamwatch.metrics.daemon import DAEMON_FAMILIES
from streamwatch.metrics.per_series import SERIES_ALERTS, SERIES_FAMILIES, STREAM_ALERTS
from streamwatch.settings.root import Settings
from streamwatch.watched import AlertName
from tests.conftest import require

CONFIG = ROOT / "config"
ALERT_NAMES = set(get_args(AlertName))


def rules(name):
    [group] = yaml.safe_load((CONFIG / "prometheus/rules" / name).read_text())["groups"]
    return [rule for rule in group["rules"] if "alert" in rule]


@pytest.mark.parametrize(
    "command",
    [
        "promtool test rules prometheus/rules.test.yml prometheus/gate.test.yml",
        "docker-compose --file compose/compose.yaml config",
        "promtool check config prometheus/prometheus.yml",
        "amtool config routes test --config.file=alertmanager/alertmanager.yml "
        "--verify.receivers=model-owners alertname=UEDecay experiment=ranker",
        "amtool config routes test --config.file=alertmanager/alertmanager.yml "
        "--verify.receivers=operators alertname=StreamwatchDown",
    ],
)
def test_the_tools_accept_their_files(command):
    words = command.split()
    require(shutil.which(words[0]), words[0])
    done = subprocess.run(words, cwd=CONFIG, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_generated_files_are_up_to_date():
    stale = [path.name for path, text in generated().items() if path.read_text() != text]
    assert not stale, "run `python -m config.generate`"


def test_rules_and_dashboards_name_only_metrics_that_exist():
    files = [*CONFIG.glob("prometheus/**/*.yml"), *CONFIG.glob("grafana/**/*.*")]
    named = {name for path in files for name in re.findall(r"\bstreamwatch_\w+", path.read_text())}
    assert "streamwatch_upper_envelope" in named
    assert named <= {family.name for family in (*SERIES_FAMILIES, *DAEMON_FAMILIES)}


def test_each_alert_has_a_metric_and_a_rule_with_the_severity_that_is_pushed():
    assert {*SERIES_ALERTS, *STREAM_ALERTS} == ALERT_NAMES
    severities = {rule["alert"]: rule["labels"]["severity"] for rule in rules("incidents.yml")}
    assert severities == {
        name: "critical"
        if name in ("FloorDecay", "MeanDecay", "AUUCDecay", "EffectDecay", "WorseThanA")
        else "warning"
        for name in ALERT_NAMES
    }
    assert all(f'alert="{rule["alert"]}"' in rule["expr"] for rule in rules("incidents.yml"))


def test_each_rule_points_to_its_own_entry_in_the_runbook():
    for rule in rules("incidents.yml") + rules("daemon.yml"):
        anchor = rule["alert"].lower()
        assert rule["annotations"]["runbook"].endswith(f"/runbook#{anchor}")
        assert f'id="{anchor}"' in (ROOT / "streamwatch/web/templates/runbook.html").read_text(), anchor


def test_panels_do_not_overlap():
    for path in CONFIG.glob("grafana/dashboards/*.json"):
        places = [panel["gridPos"] for panel in json.loads(path.read_text())["panels"]]
        cells = [(p["x"] + x, p["y"] + y) for p in places for x in range(p["w"]) for y in range(p["h"])]
        assert len(cells) == len(set(cells)), path.name


def test_compose_publishes_on_loopback_only_and_mounts_files_that_exist():
    services = yaml.safe_load((CONFIG / "compose/compose.yaml").read_text())["services"].values()
    assert {port.split(":")[0] for service in services for port in service.get("ports", [])} == {"127.0.0.1"}
    sources = [volume.split(":")[0] for service in services for volume in service.get("volumes", [])]
    assert {(CONFIG / "compose" / source).exists() for source in sources if source.startswith(".")} == {True}


def test_the_deployments_have_valid_settings():
    config_map = next(yaml.safe_load_all((CONFIG / "kubernetes/streamwatch.yaml").read_text()))
    for text in ((CONFIG / "compose/streamwatch.yaml").read_text(), config_map["data"]["streamwatch.yaml"]):
        assert Settings.model_validate(yaml.safe_load(text)).address == ("0.0.0.0", 9753)
