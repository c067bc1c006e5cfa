"""Mergeable summaries of events: moments, histograms over all events, and reservoirs of rows."""

from streamwatch.summary.differences import Differences
from streamwatch.summary.encoding import DamagedSummaryError, decode, encode
from streamwatch.summary.folding import fold, summarize, without_context
from streamwatch.summary.reservoir import RESERVOIR
from streamwatch.summary.uplift import Uplift
from streamwatch.summary.whole import Summary, merge, merge_each

__all__ = [
    "RESERVOIR",
    "DamagedSummaryError",
    "Differences",
    "Summary",
    "Uplift",
    "decode",
    "encode",
    "fold",
    "merge",
    "merge_each",
    "summarize",
    "without_context",
]
