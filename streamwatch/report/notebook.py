"""Results that show themselves in a notebook, as their page in a frame that shares no style or script with it."""

from collections.abc import Callable
from dataclasses import replace
from html import escape
from typing import Any

from streamwatch.analysis.model import Report
from streamwatch.escapes import visible
from streamwatch.planning.model import Plan
from streamwatch.report.blocks import Page, Section, Source, Text
from streamwatch.report.packing import packed

MOST_IN_FULL = 12  # series; a notebook keeps every output in its file

# Without the base, a link within the page would load the notebook into the frame.
_LOADER = """<script>{script}
unpacked("{page}").then((page) => {{
  document.open();
  document.write(page.replace("<head>", '<head><base href="about:srcdoc">'));
  document.close();
}});
</script>"""
_FRAME = (
    '<iframe title="{title}" sandbox="allow-scripts allow-downloads" srcdoc="{loader}" '
    'style="width: 100%; height: 720px; resize: vertical; border: 1px solid #8884"></iframe>'
    "<p><small>{title}. It shows only in a notebook that is trusted.</small></p>"
)


def framed(page: Page, how_to_see_all: str, render: Callable[[Page], str] | None = None) -> str:
    """Return a page as HTML for a notebook's output. Compressed, its copy of plotly.js weighs 2 MB."""
    from streamwatch.report import html  # Jinja is slow to import.

    if len(page.chapters) > MOST_IN_FULL:
        note = (
            f"Of {len(page.chapters):,} series, the first {MOST_IN_FULL} are shown in full. {how_to_see_all}"
        )
        opening = [Section("In this notebook", [Text(note, "note")]), *page.opening]
        page = replace(page, opening=opening, chapters=page.chapters[:MOST_IN_FULL])
    script = (html.STATIC / "unpack.js").read_text("utf-8")
    loader = _LOADER.format(script=script, page=packed((render or html.render)(page)))
    return _FRAME.format(title=escape(page.title), loader=escape(loader))


class ShownReport(Report):
    """A report from a data frame."""

    def to_html(self) -> str:
        """Return the page that `streamwatch report -o FILE.html` writes."""
        from streamwatch.report import html

        return html.render(self._page())

    def _repr_html_(self) -> str:
        return framed(self._page(), "`to_html()` gives a page with all of them.")

    def _repr_pretty_(self, printer: Any, _: bool) -> None:
        """A notebook keeps this text beside the page, and the whole `repr` has every point of every plot."""
        results = [one.result for one in self.results[:MOST_IN_FULL]]
        lines = (f"{one.key}: {one.gate.verdict}. {one.gate.reason}" for one in results)
        printer.text("\n".join([f"A report of {len(self.results):,} series", *map(visible, lines)]))

    def _page(self) -> Page:
        from streamwatch.report.page import compose

        return compose(self, Source("A data frame"))


class ShownPlan(Plan):
    """A plan from a data frame."""

    def _repr_markdown_(self) -> str:
        from streamwatch.report import markdown, plan

        return markdown.render(plan.page(self))
