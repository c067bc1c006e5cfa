"""Decisions in event time: baselines, detectors, incidents and the gate."""
