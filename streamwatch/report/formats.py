"""A report as the text of a file."""

from typing import Literal, TypeAlias

from streamwatch.analysis.model import Report
from streamwatch.report import markdown
from streamwatch.report.blocks import Source
from streamwatch.report.page import compose

FileFormat: TypeAlias = Literal["json", "markdown", "html"]


def render(report: Report, format: FileFormat, source: Source) -> str:
    if format == "json":
        return report.model_dump_json() + "\n"
    if format == "markdown":
        return markdown.render(compose(report, source))
    from streamwatch.report import html  # Jinja is slow to import.

    return html.render(compose(report, source))
