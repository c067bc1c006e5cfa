"""Assembles the statistics of a series, or of a whole input, into records that can be shown."""

from streamwatch.analysis.model import ALL_PARTS, Analysis, Report
from streamwatch.analysis.options import Options
from streamwatch.analysis.reports import analyze_events, analyze_summaries

__all__ = ["ALL_PARTS", "Analysis", "Options", "Report", "analyze_events", "analyze_summaries"]
