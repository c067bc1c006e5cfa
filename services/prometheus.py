"""Prometheus and Alertmanager, from the programs on the PATH."""

import shutil
import subprocess

import httpx
import yaml

from services.process import Server, free_port


class _HttpServer(Server):
    def __init__(self, folder, config):
        super().__init__(folder)
        self.address = f"127.0.0.1:{free_port()}"
        self.url = f"http://{self.address}"
        self.config_path = self.folder / "config.yaml"
        self.config_path.write_text(yaml.safe_dump(config))
        self._client = httpx.Client(base_url=self.url, trust_env=False, timeout=30)

    def __exit__(self, *_):
        self._client.close()
        super().__exit__()

    def ready(self):
        try:
            return self._client.get("/-/ready").is_success
        except httpx.TransportError:
            return False


class Prometheus(_HttpServer):
    """Scrapes each `host:port` of `targets` every second, as the job `streamwatch`."""

    program = "prometheus"

    def __init__(self, folder, targets, rule_files=(), alertmanagers=()):
        config = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "scrape_configs": [{"job_name": "streamwatch", "static_configs": [{"targets": list(targets)}]}],
            "rule_files": [str(path) for path in rule_files],
            "alerting": {"alertmanagers": [{"static_configs": [{"targets": list(alertmanagers)}]}]},
        }
        super().__init__(folder, config)

    def command(self):
        return [
            self.program,
            f"--config.file={self.config_path}",
            f"--storage.tsdb.path={self.folder / 'data'}",
            f"--web.listen-address={self.address}",
        ]

    def query(self, expression):
        """The samples of an instant query, as (labels, value)."""
        answer = self._client.post("/api/v1/query", data={"query": expression}).json()
        if answer["status"] != "success":
            raise ValueError(f"{expression}: {answer['error']}")
        return [(sample["metric"], float(sample["value"][1])) for sample in answer["data"]["result"]]

    def value(self, expression):
        """The value of a query that selects one sample; None while it selects none."""
        samples = self.query(expression)
        if len(samples) > 1:
            raise ValueError(f"{expression} selects {samples}")
        return samples[0][1] if samples else None


class Alertmanager(_HttpServer):
    """Passes each alert and its resolution on to `webhook`, if given, with next to no delay.

    `route` replaces settings of its one route, which by default groups nothing.
    """

    program = shutil.which("prometheus-alertmanager") or "alertmanager"  # Debian renames it.

    def __init__(self, folder, webhook=None, **route):
        timing = {"group_wait": "0s", "group_interval": "1s", "repeat_interval": "24h"}
        hooks = [{"url": webhook, "send_resolved": True}] if webhook else []
        config = {
            "route": {"receiver": "pager", "group_by": ["..."], **timing, **route},
            "receivers": [{"name": "pager", "webhook_configs": hooks}],
        }
        super().__init__(folder, config)

    def command(self):
        return [
            self.program,
            f"--config.file={self.config_path}",
            f"--storage.path={self.folder / 'data'}",
            f"--web.listen-address={self.address}",
            "--cluster.listen-address=",
        ]

    def alerts(self, name=None):
        """The alerts that are firing, all or those of one name."""
        alerts = self._client.get("/api/v2/alerts").raise_for_status().json()
        return [alert for alert in alerts if name in (None, alert["labels"]["alertname"])]


def metric_problems(exposition):
    """What `promtool check metrics` finds wrong with the bytes of a scrape; empty if nothing."""
    check = subprocess.run(["promtool", "check", "metrics"], input=exposition, capture_output=True)
    return (check.stdout + check.stderr).decode() or (f"exit {check.returncode}" if check.returncode else "")
