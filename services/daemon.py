"""streamwatch itself, as a child process."""

import sys

import httpx
import yaml

from services.process import Server, free_port

PROGRAM = [sys.executable, "-m", "streamwatch"]


class Served(Server):
    def __init__(self, folder):
        super().__init__(folder)
        self.listen = f"127.0.0.1:{free_port()}"
        self.url = f"http://{self.listen}"
        self._client = httpx.Client(base_url=self.url, timeout=30, trust_env=False)

    def get(self, path, **params):
        return self._client.get(path, params=params)

    def ready(self):
        try:
            return self.get("/readyz").is_success
        except httpx.TransportError:
            return False

    def results(self):
        """The latest result of each experiment, by name."""
        return {result["experiment"]: result for result in self.get("/api/v1/results").json()["results"]}

    def metric(self, name, **labels):
        """The sum of the samples that have these labels, or None if there are none."""
        lines = [
            line
            for line in self.get("/metrics").text.splitlines()
            if line.startswith((f"{name} ", f"{name}{{"))
        ]
        wanted = [f'{label}="{value}"' for label, value in labels.items()]
        values = [float(line.rpartition(" ")[2]) for line in lines if all(label in line for label in wanted)]
        return sum(values) if values else None


class Daemon(Served):
    """`streamwatch run`, with a configuration given as keywords. The store defaults to one in its folder."""

    def __init__(self, folder, **config):
        super().__init__(folder)
        self.file = self.folder / "config.yaml"
        self.config = {"listen": self.listen, "store": f"sqlite:///{self.folder / 'state.db'}"}
        self.configure(**config)

    def configure(self, **changes):
        self.config |= changes
        self.file.write_text(yaml.safe_dump(self.config))

    def command(self):
        return [*PROGRAM, "run", "-c", self.file]


class Demo(Served):
    def __init__(self, folder, *options):
        super().__init__(folder)
        self._options = options

    def command(self):
        return [*PROGRAM, "demo", "--listen", self.listen, "--seconds", 3600, *self._options]
