"""The manifests fit the daemon, and what their controllers are known to select by."""

import contextlib

import httpx
import yaml

from config.generate import ROOT
from services.daemon import Daemon
from services.process import free_port


def manifests(path):
    return {one["kind"]: one for one in yaml.safe_load_all((ROOT / "config" / path).read_text())}


def test_a_pod_stays_in_the_service_through_an_outage_and_its_gate_is_inconclusive(tmp_path):
    [container] = manifests("kubernetes/streamwatch.yaml")["Deployment"]["spec"]["template"]["spec"][
        "containers"
    ]
    probes = [container[f"{kind}Probe"]["httpGet"]["path"] for kind in ("startup", "liveness", "readiness")]
    nowhere = f"127.0.0.1:{free_port()}"
    daemon = Daemon(
        tmp_path, source={"kafka": {"bootstrap_servers": nowhere}}, store=f"postgresql://{nowhere}/db"
    )
    with contextlib.ExitStack() as stack:
        stack.callback(daemon.launch().kill)
        daemon.wait_for(lambda: "Waiting, because" in daemon.log())
        assert [daemon.get(path).status_code for path in probes] == [200] * 3
        gate = daemon.get("/api/v1/gate", experiment="ranker").raise_for_status().json()
        assert (gate["verdict"], gate["cause"]) == ("inconclusive", "not_ready")
        hooks = manifests("rollouts/flagger.yaml")["Canary"]["spec"]["analysis"]["webhooks"]
        succeeds = {
            hook["type"]: httpx.post(
                daemon.url + httpx.URL(hook["url"]).path, json={"metadata": hook["metadata"]}, trust_env=False
            ).is_success
            for hook in hooks
        }
        assert succeeds == {"rollout": True, "confirm-promotion": False, "rollback": False}


def test_the_service_monitor_is_selected_by_the_helm_chart_and_selects_the_service():
    monitor = manifests("kubernetes/service-monitor.yaml")["ServiceMonitor"]
    service = manifests("kubernetes/streamwatch.yaml")["Service"]
    assert monitor["metadata"]["labels"]["release"] == "kube-prometheus-stack"
    assert monitor["spec"]["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    assert monitor["spec"]["endpoints"][0]["port"] == service["spec"]["ports"][0]["name"]
