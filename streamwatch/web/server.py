"""The HTTP server: uvicorn on a thread of its own."""

import asyncio
import socket
import threading
import time

import uvicorn
from anyio import to_thread

from streamwatch.errors import InputError
from streamwatch.settings.root import Settings
from streamwatch.web.app import create_app
from streamwatch.web.backend import Backend
from streamwatch.web.connections import Listener

_SHUTDOWN_SECONDS = 3


class Server:
    """The address and the certificate are those of `settings`; the rest follows `backend.settings`."""

    def __init__(self, settings: Settings, backend: Backend) -> None:
        self._settings = settings
        self._host, self._port = settings.address
        self._uvicorn = uvicorn.Server(
            uvicorn.Config(
                create_app(settings, backend),
                ssl_certfile=settings.http.cert_file,
                ssl_keyfile=settings.http.key_file,
                ssl_keyfile_password="",  # Else OpenSSL prompts on the terminal for an encrypted key.
                lifespan="off",
                ws="none",
                log_config=None,
                log_level="error",  # Its warnings come once for each malformed request.
                access_log=False,
                server_header=False,
                timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
            )
        )
        self._thread: threading.Thread | None = None

    @property
    def url(self) -> str:
        """Where this machine reaches the server. After `bind`, it has the real port in place of 0."""
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self._host, self._host)
        scheme = "https" if self._settings.http.cert_file else "http"
        return f"{scheme}://{f'[{host}]' if ':' in host else host}:{self._port}"

    def bind(self) -> None:
        """Connections are accepted from the moment this returns, and answered after `start`."""
        try:
            self._uvicorn.config.load()
        except OSError as error:
            raise InputError(
                f"http.cert_file, http.key_file: expected a PEM certificate and its unencrypted key ({error})"
            ) from None
        self._listener = Listener(self._listen())
        self._uvicorn.config.loaded_app = self._listener.guard(self._uvicorn.config.loaded_app)
        self._port = self._listener.getsockname()[1]

    def start(self) -> None:
        self._thread = threading.Thread(target=lambda: asyncio.run(self._serve()), name="http", daemon=True)
        self._thread.start()

    async def _serve(self) -> None:
        # Plain routes only compute, so more threads would only take turns from the gate and from ingestion.
        to_thread.current_default_thread_limiter().total_tokens = 1
        serving = asyncio.create_task(self._uvicorn.serve([self._listener]))
        while not serving.done():
            await asyncio.wait([serving], timeout=1)
            self._listener.expire(time.monotonic())
        serving.result()

    def stop(self) -> None:
        self._uvicorn.should_exit = True
        if self._thread:
            self._thread.join(_SHUTDOWN_SECONDS + 1)
        else:
            self._listener.close()

    def _listen(self) -> socket.socket:
        family = socket.AF_INET6 if ":" in self._host else socket.AF_INET
        try:
            listener = socket.create_server((self._host, self._port), family=family)
        except OSError as error:
            raise InputError(
                f"cannot listen on {self._settings.listen}: {error.strerror}. "
                "Set `listen` to a free port of this machine"
            ) from None
        # Connections inherit this. asyncio would not set it, as the socket names no protocol.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return listener
