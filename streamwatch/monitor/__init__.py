"""Decisions in event time: baselines, decay and health alerts, the retraining trigger and the gate."""

from streamwatch.monitor.gate import one_look
from streamwatch.monitor.monitor import Monitor

__all__ = ["Monitor", "one_look"]
