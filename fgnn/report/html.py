"""A report as one HTML page, with its plots inside it."""

import base64
import re
from pathlib import Path

import jinja2

from fgnn.report.document import Block, Figure, Note, Section, Table, blocks_of
from fgnn.report.images import image

# With more sections than this, the contents leave out their tables and plots.
MAX_DETAILED = 6


def html(report: list[Section]) -> str:
    """A page that needs no other file: the findings, the contents, and then the sections.

    One template escapes the tables and all other text.
    """
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters |= {"kind": lambda block: type(block).__name__, "picture": _picture}
    environment.filters |= {"findings": _findings, "entry": _entry}
    template = Path(__file__).with_name("template.html").read_text(encoding="utf-8")
    page = environment.from_string(template).render(
        report=report,
        has_findings=any(map(_findings, report)),
        has_contents=len(blocks_of(report)) > 1,
        is_short=len(report) <= MAX_DETAILED,
    )
    return page + "\n"


def _findings(section: Section) -> list[Note]:
    return [block for block in section.blocks if isinstance(block, Note) and block.finding]


def _entry(block: Block, section: Section) -> str:
    """The block's line in the contents. A note has none, nor a table named like its section."""
    if isinstance(block, Figure):
        return f"Plot: {block.caption.rpartition(': ')[0] or block.caption.partition('. ')[0]}"
    if not isinstance(block, Table) or block.title == section.title:
        return ""
    return f"Table: {block.title.removeprefix(f'{section.title}: ')}"


def _picture(figure: Figure) -> tuple[str, int]:
    """The image's address, and its width in points."""
    svg = image(figure, "svg")
    width = int(re.findall(rb'width="(\d+)', svg)[0])
    return "data:image/svg+xml;base64," + base64.b64encode(svg).decode(), width
