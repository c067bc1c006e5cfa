"""Every query that is shipped, on a real Prometheus that scrapes the demo."""

import json
import re
import shutil
from string import Template

import httpx
import pytest
import yaml

from config.generate import ROOT
from services.daemon import Demo
from services.process import wait_for
from services.prometheus import Prometheus, metric_problems
from tests.conftest import require
from tests.web.fleet import STEPS, Shadow, advance, serving

GRAFANA = ROOT / "config/grafana"


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    require(shutil.which("prometheus"), "Prometheus")
    with Demo(tmp_path_factory.mktemp("demo"), "--seconds", "600") as server:
        yield server


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory, demo):
    """Scrapes the demo under two names, which is what two replicas look like."""
    replicas = [demo.listen, demo.listen.replace("127.0.0.1", "localhost")]
    with Prometheus(
        tmp_path_factory.mktemp("prometheus"), replicas, ROOT.glob("config/prometheus/rules/*")
    ) as server:
        demo.wait_for(lambda: server.query('ALERTS{alertname=~".*Decay", alertstate="firing"}'), 120)
        yield server


@pytest.fixture(scope="module")
def shadow(tmp_path_factory):
    """A Prometheus that scrapes predictions and labels, which the demo lacks."""
    require(shutil.which("prometheus"), "Prometheus")
    with serving(tmp_path_factory.mktemp("shadow"), Shadow(), **Shadow.CONFIG) as service:
        advance(service, STEPS)
        target, rules = service.url.removeprefix("http://"), ROOT.glob("config/prometheus/rules/*")
        with Prometheus(tmp_path_factory.mktemp("prometheus"), [target], rules) as server:
            wait_for(lambda: server.query('ALERTS{alertname="DisagreementShift", challenger="<net>"}'), 60)
            yield server


def shipped_queries():
    for path in GRAFANA.glob("dashboards/*.json"):
        dashboard = json.loads(path.read_text())
        yield from (target["expr"] for panel in dashboard["panels"] for target in panel["targets"])
        for variable in dashboard["templating"]["list"]:
            yield from re.findall(r"label_values\((.*), \w+\)", variable["query"])
    for group in yaml.safe_load((GRAFANA / "provisioning/alerting/streamwatch.yaml").read_text())["groups"]:
        yield from (rule["data"][0]["model"]["expr"] for rule in group["rules"])


def test_every_query_returns_data(prometheus, shadow):
    choices = [
        (server, labels)
        for server in (prometheus, shadow)
        for labels, _ in server.query("max by (experiment, metric) (streamwatch_series_state)")
    ]
    waiting = set(shipped_queries())
    assert len(waiting) > 70

    def answered(query):
        """For some experiment: each has its own kinds of event."""
        fixed = {"version": ".*", "challenger": ".*", "__rate_interval": "1m"}
        return any(server.query(Template(query).substitute(choice, **fixed)) for server, choice in choices)

    def all_answered():
        waiting.difference_update(list(filter(answered, waiting)))
        return not waiting

    wait_for(all_answered, 60, lambda: waiting, interval=1)


def test_two_replicas_count_each_series_and_each_incident_once(prometheus, demo):
    panels = json.loads((GRAFANA / "dashboards/fleet.json").read_text())["panels"]
    [series] = (panel["targets"][0]["expr"] for panel in panels if panel["title"] == "Series")
    wait_for(lambda: prometheus.value("sum(up)") == 2)
    wait_for(lambda: prometheus.value(series) == len(demo.get("/api/v1/results").json()["results"]))
    assert prometheus.value("max(count by (alertname, experiment, metric, version) (ALERTS))") == 1


def test_promtool_finds_no_fault_in_a_scrape(prometheus, demo):
    assert metric_problems(demo.get("/metrics").content) == ""


def test_the_rollout_manifests_ask_in_forms_that_the_daemon_answers(prometheus, demo):
    result = demo.get("/api/v1/results").json()["results"][0]
    series = {name: result[name] for name in ("experiment", "metric", "version", "challenger")}
    *templates, _ = yaml.safe_load_all((ROOT / "config/rollouts/argo.yaml").read_text())
    for template in templates:
        url = template["spec"]["metrics"][0]["provider"]["web"]["url"].partition(":9753")[2]
        answer = httpx.get(
            demo.url + re.sub(r"{{args\.(\w+)}}", lambda name: series[name[1]], url), trust_env=False
        )
        assert answer.json()["verdict"] in ("pass", "fail", "inconclusive")
        assert "No series" not in answer.json()["reason"]

    hooks = yaml.safe_load((ROOT / "config/rollouts/flagger.yaml").read_text())["spec"]["analysis"][
        "webhooks"
    ]
    succeeds = {
        hook["type"]: httpx.post(
            demo.url + hook["url"].partition(":9753")[2],
            json={
                "name": "ranker",
                "phase": "Progressing",
                "metadata": hook["metadata"] | {"version": "unseen"},
            },
            trust_env=False,
        ).status_code
        for hook in hooks
    }
    assert succeeds == {"rollout": 200, "confirm-promotion": 412, "rollback": 412}
