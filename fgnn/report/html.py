"""A report as one HTML page, with its plots inside it."""

import base64
from pathlib import Path

import jinja2

from fgnn.report.document import Figure, Section
from fgnn.report.images import image


def html(report: list[Section]) -> str:
    """A page that needs no other file. One template escapes the tables and all other text."""
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters |= {"kind": lambda block: type(block).__name__, "address": _address}
    template = Path(__file__).with_name("template.html").read_text(encoding="utf-8")
    return environment.from_string(template).render(report=report) + "\n"


def _address(figure: Figure) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(image(figure, "svg")).decode()
