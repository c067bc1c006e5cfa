"""streamwatch itself, as a child process."""

import contextlib
import os
import subprocess
import sys
import time

import httpx
import yaml

from services.process import Server, free_port
from streamwatch.store import Store, partitions

PROGRAM = [sys.executable, "-m", "streamwatch"]


class Served(Server):
    def __init__(self, folder):
        super().__init__(folder)
        self.listen = f"127.0.0.1:{free_port()}"
        self.url = f"http://{self.listen}"
        self._client = httpx.Client(base_url=self.url, timeout=30, trust_env=False)

    def get(self, path, **params):
        return self._client.get(path, params=params or None)

    def ready(self):
        try:
            return self.get("/readyz").is_success
        except httpx.TransportError:
            return False

    def results(self):
        """The latest result of each experiment, by name."""
        return {result["experiment"]: result for result in self.get("/api/v1/results").json()["results"]}

    def metric(self, name, text=None, **labels):
        """The sum of the samples that have these labels, or None if there are none. `text` is a scrape."""
        lines = [
            line
            for line in (text or self.get("/metrics").text).splitlines()
            if line.startswith((f"{name} ", f"{name}{{"))
        ]
        wanted = [f'{label}="{value}"' for label, value in labels.items()]
        values = [float(line.rpartition(" ")[2]) for line in lines if all(label in line for label in wanted)]
        return sum(values) if values else None


class Daemon(Served):
    """`streamwatch run`, with a configuration given as keywords. The store defaults to one in its folder."""

    def __init__(self, folder, **config):
        super().__init__(folder)
        self.program = PROGRAM
        self.popen_options = {"process_group": 0}
        self.file = self.folder / "config.yaml"
        self.config = {"listen": self.listen, "store": f"sqlite:///{self.folder / 'state.db'}"}
        self.configure(**config)

    def configure(self, **changes):
        self.config |= changes
        self.file.write_text(yaml.safe_dump(self.config))

    def command(self):
        return [*self.program, "run", "-c", self.file]

    def signal(self, number):
        """To the daemon and its child, as a failure of their machine would reach both."""
        os.killpg(self.process.pid, number)

    def cli(self, *words):
        """Run a command with the daemon's configuration."""
        return subprocess.run([*PROGRAM, *words, "-c", self.file], capture_output=True, text=True)

    def store(self):
        return contextlib.closing(Store(self.config["store"]))

    def wait_until_saved(self, records, timeout=90):
        """Until the store's offsets add up to `records`, and /metrics shows what is due by then."""

        def saved():
            with self.store() as store, store.transaction() as db:
                return sum(mark.position for mark in partitions.load(db))

        self.wait_for(lambda: saved() >= records, timeout)
        now = time.time()
        self.wait_for(lambda: (self.metric("streamwatch_caught_up_timestamp_seconds") or 0) > now, timeout)


class Demo(Served):
    def __init__(self, folder, *options):
        super().__init__(folder)
        self._options = options

    def command(self):
        return [*PROGRAM, "demo", "--listen", self.listen, "--seconds", 3600, *self._options]
