"""What a reader has to know about a window from the store."""

from streamwatch.analysis.stored import Stored
from streamwatch.report.blocks import Source
from streamwatch.report.wording import moment


def source_of(stored: Stored) -> Source:
    warnings = [
        f"{alert.alert} has been firing for {alert.key} since {moment(alert.time)}. {alert.summary}"
        for alert in stored.alerts
    ]
    return Source(f"Events from {moment(stored.since)} to {moment(stored.until)}", warnings)
