"""The HTTP server: metrics, probes, the gate, the API and the dashboard."""

from streamwatch.web.backend import Backend
from streamwatch.web.server import Server

__all__ = ["Backend", "Server"]
