"""Mergeable summaries of events: add a batch, merge, encode."""
