"""A server as a child process."""

import socket
import subprocess
import time
from pathlib import Path


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def wait_for(condition, timeout=60, what=None, interval=0.1):
    """Return the first truthy value of `condition()`. `what` may be a function that describes a timeout."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            detail = what() if callable(what) else what or condition
            raise TimeoutError(f"after {timeout} s, still waiting for {detail}")
        time.sleep(interval)
    return value


class Server:
    """Subclasses give `command()` and `ready()`. A context manager that can also be restarted."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.log_path = self.folder / f"{type(self).__name__.lower()}.log"
        self.process = None
        self.popen_options = {}

    def command(self):
        raise NotImplementedError

    def ready(self):
        raise NotImplementedError

    def log(self):
        return self.log_path.read_text(errors="replace")

    def launch(self):
        with self.log_path.open("ab") as log:
            self.process = subprocess.Popen(
                [str(word) for word in self.command()],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self.folder,
                **self.popen_options,
            )
        return self

    def start(self):
        self.launch()
        try:
            self.wait_for(self.ready, 90)
        except BaseException:
            self.kill()
            raise
        return self

    def wait_for(self, condition, timeout=60):
        """As `wait_for`, but fails at once, with the log, if the server exits."""

        def holds():
            if self.process.poll() is not None:
                raise RuntimeError(f"exit {self.process.returncode}:\n{self.log()[-4000:]}")
            return condition()

        return wait_for(holds, timeout, lambda: f"{condition}:\n{self.log()[-4000:]}")

    def stop(self):
        """Ask it to stop, and return its exit code."""
        self.process.terminate()
        try:
            return self.process.wait(30)
        except subprocess.TimeoutExpired:
            return self.kill()

    def kill(self):
        self.process.kill()
        return self.process.wait()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()
