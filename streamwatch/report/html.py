"""A page as one HTML file that needs no network."""

import base64
import hashlib
from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import msgspec
from jinja2 import Environment, PackageLoader, StrictUndefined

from streamwatch import wording
from streamwatch.escapes import visible
from streamwatch.report.blocks import VERDICTS, Page

STATIC = Path(__file__).parent / "static"


def plotly_script() -> Path:
    """The copy of plotly.js in the Python package, found without the cost of importing that."""
    spec = find_spec("plotly")
    assert spec and spec.origin
    return Path(spec.origin).parent / "package_data" / "plotly.min.js"


@cache
def templates() -> Environment:
    environment = Environment(
        loader=PackageLoader("streamwatch.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.globals |= {"words": wording, "VERDICTS": VERDICTS}
    environment.filters["visible"] = visible
    environment.filters["json"] = lambda value: msgspec.json.encode(value).decode()
    return environment


def render(
    page: Page, template: str = "report.html", own_scripts: Sequence[str] = (), **values: object
) -> str:
    """Fill `report.html`, or a template that extends it and may need scripts and values of its own."""
    paths = plotly_script(), *(STATIC / name for name in ("plots.js", *own_scripts))
    scripts = [path.read_text("utf-8") for path in paths]
    hashes = [base64.b64encode(hashlib.sha256(script.encode()).digest()).decode() for script in scripts]
    style = (STATIC / "style.css").read_text("utf-8")
    return (
        templates()
        .get_template(template)
        .render(values, page=page, scripts=scripts, hashes=hashes, style=style)
    )
