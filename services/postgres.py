"""PostgreSQL and PgBouncer, from the system's packages."""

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


def pgbouncer():
    """Give the path of PgBouncer, or None."""
    return shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")


class _Unprivileged(Server):
    """These servers refuse to run as root, so each has a temporary folder that its user can reach."""

    def __init__(self, port=None):
        super().__init__(tempfile.mkdtemp(prefix="postgres-"))
        self.port = port or free_port()
        if os.geteuid() == 0:
            self.popen_options = {"user": "postgres"}
            shutil.chown(self.folder, "postgres")

    def url(self, database="postgres"):
        return f"postgresql://postgres@127.0.0.1:{self.port}/{database}"

    def ready(self):
        try:
            psycopg.connect(self.url()).close()
        except psycopg.OperationalError:
            return False
        return True

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)


class Postgres(_Unprivileged):
    """With `copy_of`, it is a standby that has that server's data as of now, and gets no more of it.

    `settings` are the server's own.
    """

    def __init__(self, port=None, copy_of=None, **settings):
        super().__init__(port)
        self._numbers = itertools.count()
        self._settings = [f"--{name}={value}" for name, value in settings.items()]
        if copy_of:
            self._run("pg_basebackup", "--dbname", copy_of.url(), "--checkpoint", "fast")
            (self.folder / "data" / "standby.signal").touch()
        else:
            self._run("initdb", "-U", "postgres", "-A", "trust", "-E", "UTF8")

    def _run(self, program, *options):
        command = [programs() / program, "-D", "data", "--no-sync", *options]
        subprocess.run(command, cwd=self.folder, check=True, capture_output=True, **self.popen_options)

    def command(self):
        where = ["-D", "data", "-p", self.port, "-h", "127.0.0.1", "-k", ""]
        return [programs() / "postgres", *where, *self._settings]

    def execute(self, statement):
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(statement)

    def database(self):
        """Create a database and return its URL."""
        name = f"test_{next(self._numbers)}"
        self.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def dump(self, database, path):
        command = [programs() / "pg_dump", "--format", "custom", "--file", path, self.url(database)]
        subprocess.run(command, check=True)

    def stop(self):
        """Stop at once, as in a crash: the next start recovers from the log."""
        self.process.send_signal(signal.SIGQUIT)
        return self.process.wait()


class SynchronousPair:
    """A primary and its standby, as a context manager. No commit returns before the standby has it."""

    def __enter__(self):
        self._ports = free_port(), free_port()
        self.primary = self._server(self._ports[0]).start()
        self._add_standby()
        return self

    def _server(self, port, copy_of=None):
        (other,) = set(self._ports) - {port}
        return Postgres(
            port,
            copy_of,
            synchronous_standby_names="walreceiver",
            primary_conninfo=f"host=127.0.0.1 port={other} user=postgres",
            wal_retrieve_retry_interval="100ms",
            wal_keep_size="128MB",
            fsync="off",  # Only processes crash here, and what they have written outlives them.
        )

    def _add_standby(self):
        (port,) = set(self._ports) - {self.primary.port}
        self.standby = self._server(port, self.primary).start()

    def url(self, database="postgres"):
        """Give the URL that lists both hosts."""
        return f"postgresql://postgres@{','.join(f'127.0.0.1:{port}' for port in self._ports)}/{database}"

    def fail_over(self):
        """Promote the standby of a primary that has stopped, and put a new standby in that one's place."""
        self.standby.execute("SELECT pg_promote()")
        self.primary.__exit__()
        self.primary = self.standby
        self._add_standby()

    def __exit__(self, *_):
        for server in {self.standby, self.primary}:
            server.__exit__()


class PgBouncer(_Unprivileged):
    """It pools by transaction, and passes each transaction to another connection than the last."""

    def __init__(self, postgres):
        super().__init__()
        (self.folder / "users.txt").write_text('"postgres" ""\n')
        (self.folder / "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={postgres.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =\n"
            "auth_type = trust\nauth_file = users.txt\npool_mode = transaction\nserver_round_robin = 1\n"
        )

    def command(self):
        return [pgbouncer(), "pgbouncer.ini"]
