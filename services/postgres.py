"""A PostgreSQL server, from the system's packages."""

import itertools
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import psycopg

from services.process import Server, free_port


def programs():
    """The folder with `initdb` and `postgres`, or None. Debian keeps it off the PATH."""
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    return found and Path(found).resolve().parent


class Postgres(Server):
    def __init__(self):
        super().__init__(tempfile.mkdtemp(prefix="postgres-"))
        self.port = free_port()
        self._numbers = itertools.count()
        if os.geteuid() == 0:  # The server refuses to run as root.
            self.popen_options = {"user": "postgres"}
            shutil.chown(self.folder, "postgres")
        initdb = [
            programs() / "initdb",
            "-D",
            "data",
            "-U",
            "postgres",
            "-A",
            "trust",
            "-E",
            "UTF8",
            "--no-sync",
        ]
        subprocess.run(initdb, cwd=self.folder, check=True, capture_output=True, **self.popen_options)

    def command(self):
        return [programs() / "postgres", "-D", "data", "-p", self.port, "-h", "127.0.0.1", "-k", ""]

    def url(self, database="postgres"):
        return f"postgresql://postgres@127.0.0.1:{self.port}/{database}"

    def ready(self):
        try:
            psycopg.connect(self.url()).close()
        except psycopg.OperationalError:
            return False
        return True

    def database(self):
        """Create a database and return its URL."""
        name = f"test_{next(self._numbers)}"
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def stop(self):
        """Stop at once, as in a crash: the next start recovers from the log."""
        self.process.send_signal(signal.SIGQUIT)
        return self.process.wait()

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)
