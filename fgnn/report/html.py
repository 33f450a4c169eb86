"""A report as one HTML page, with its plots inside it."""

import base64
import re
from pathlib import Path

import jinja2

from fgnn.report.document import Figure, Section
from fgnn.report.images import image


def html(report: list[Section]) -> str:
    """A page that needs no other file. One template escapes the tables and all other text."""
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters |= {"kind": lambda block: type(block).__name__, "picture": _picture}
    template = Path(__file__).with_name("template.html").read_text(encoding="utf-8")
    return environment.from_string(template).render(report=report) + "\n"


def _picture(figure: Figure) -> tuple[str, int]:
    """The image's address, and its width in points."""
    svg = image(figure, "svg")
    width = int(re.findall(rb'width="(\d+)', svg)[0])
    return "data:image/svg+xml;base64," + base64.b64encode(svg).decode(), width
