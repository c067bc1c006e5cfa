"""Assembles the statistics of a series, or of a whole input, into records that can be shown."""

from streamwatch.analysis.model import ALL_PARTS, Analysis, Report, Spanning
from streamwatch.analysis.options import Options
from streamwatch.analysis.reports import analyze_events, analyze_summaries, report_of
from streamwatch.analysis.series import analyze_summary
from streamwatch.analysis.spanning import spanning_summaries

__all__ = [
    "ALL_PARTS",
    "Analysis",
    "Options",
    "Report",
    "Spanning",
    "analyze_events",
    "analyze_summaries",
    "analyze_summary",
    "report_of",
    "spanning_summaries",
]
