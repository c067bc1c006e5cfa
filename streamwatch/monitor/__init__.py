"""Decisions in event time: baselines, decay and health alerts, the retraining trigger and the gate."""

from streamwatch.monitor.gate import fixed_sample_gate
from streamwatch.monitor.monitor import Monitor

__all__ = ["Monitor", "fixed_sample_gate"]
