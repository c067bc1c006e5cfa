"""Watches live A/B experiments and alerts when the candidate's advantage decays."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from streamwatch import stats
    from streamwatch.engine.finite.frames import analyze, plan, replay
else:

    def __getattr__(name: str) -> object:
        # On first use, since the command line has to start without NumPy and Polars.
        if name in ("analyze", "plan", "replay"):
            return getattr(import_module("streamwatch.engine.finite.frames"), name)
        if name == "stats":
            return import_module("streamwatch.stats")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


__all__ = ["analyze", "plan", "replay", "stats"]
