"""Every query that is shipped, on a real Prometheus that scrapes the demo."""

import json
import re
import shutil

import httpx
import polars as pl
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


class OddNames:
    NAMES = (
        'say "hi"',
        "it's",
        "a\\b",
        "a.b",
        "a-b",
        "(c|d)+[$1]/{e}^?*",
        "搜索 排序",
        "run `a`",
        "run `b`",
        "a\nb",
    )

    def events(self, since, until):
        names = dict.fromkeys(("experiment", "metric", "version"), self.NAMES)
        return pl.DataFrame({**names, "timestamp": since, "score_a": 0.1, "score_b": 0.2})


@pytest.fixture(scope="module")
def shadow(tmp_path_factory):
    """A Prometheus that scrapes predictions and labels, which the demo lacks, and series with odd names."""
    require(shutil.which("prometheus"), "Prometheus")
    with (
        serving(tmp_path_factory.mktemp("shadow"), Shadow(), **Shadow.CONFIG) as service,
        serving(tmp_path_factory.mktemp("odd"), OddNames()) as odd,
    ):
        advance(service, STEPS)
        advance(odd, 3)
        targets = [one.url.removeprefix("http://") for one in (service, odd)]
        rules = ROOT.glob("config/prometheus/rules/*")
        with Prometheus(tmp_path_factory.mktemp("prometheus"), targets, rules) as server:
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


def interpolated(query, chosen):
    """Fill in variables as Grafana's `pipe` format does. One that is not chosen stands at `All`."""
    query = query.replace("$__rate_interval", "1m")
    return re.sub(r"\$\{(\w+):pipe}", lambda found: chosen.get(found[1], ".*"), query)


def menu(server, name, chosen):
    """Map the texts in a variable's menu to their values, as Grafana reads them off its query."""
    variables = json.loads((GRAFANA / "dashboards/experiment.json").read_text())["templating"]["list"]
    [variable] = (one for one in variables if one["name"] == name)
    selector, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
    entry = re.compile(variable["regex"].strip("/").replace("(?<", "(?P<"))
    found = [entry.match(labels[label]) for labels, _ in server.query(interpolated(selector, chosen))]
    return {one["text"] or one["value"]: one["value"] for one in found}


def test_a_name_with_quotes_or_other_signs_selects_its_own_series(shadow):
    queries = [query for query in shipped_queries() if "${" in query]
    wait_for(lambda: "a.b" in menu(shadow, "experiment", {}))
    for name in OddNames.NAMES:
        chosen = {"experiment": menu(shadow, "experiment", {})[name]}
        for variable in ("metric", "version"):
            [(text, chosen[variable])] = menu(shadow, variable, chosen).items()
            assert text == name
        assert sum(bool(shadow.query(interpolated(query, chosen))) for query in queries) > 3


def test_every_query_returns_data(prometheus, shadow):
    choices = [
        (server, {"experiment": experiment, "metric": metric})
        for server in (prometheus, shadow)
        for experiment in menu(server, "experiment", {}).values()
        for metric in menu(server, "metric", {"experiment": experiment}).values()
    ]
    waiting = set(shipped_queries())
    assert len(waiting) > 70

    def answered(query):
        """For some experiment: each has its own kinds of event."""
        return any(server.query(interpolated(query, choice)) for server, choice in choices)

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
    series = {name: result[name] for name in ("experiment", "version")}
    *templates, _ = yaml.safe_load_all((ROOT / "config/rollouts/argo.yaml").read_text())
    for template in templates:
        url = template["spec"]["metrics"][0]["provider"]["web"]["url"].partition(":9753")[2]
        for arg in template["spec"]["args"]:  # The canary passes on only the experiment and the version.
            url = url.replace("{{args." + arg["name"] + "}}", series.get(arg["name"], arg.get("value")))
        answer = httpx.get(demo.url + url, trust_env=False)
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
