"""A report on standard output."""

import io
import sys
from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from fgnn.report.document import Block, Note, Section, Table, blocks_of
from fgnn.report.markdown import markdown

_STYLES = {0: "", 1: "bold", 2: "underline"}


def show(parts: Sequence[Section | Block]) -> None:
    """Draw the tables and notes on a terminal, and print Markdown elsewhere."""
    if not sys.stdout.isatty():
        print_utf8(markdown(parts))
        return
    console = Console(highlight=False)
    for block in blocks_of(parts):
        if isinstance(block, Note):
            console.print(Text(f"\n{block}", style="bold yellow" if block.warning else ""))
        elif isinstance(block, Table):
            console.print(Text(f"\n{block.title}", style="bold"))
            for piece in _fit(block, console.width):
                console.print(piece)
            console.print(Text("\n".join(block.notes), style="dim"))


def print_utf8(text: str) -> None:
    """A redirected report is the same file as --out writes, whatever the locale."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    print(text, end="")


def _fit(table: Table, width: int) -> list[RichTable]:
    """Split the columns of numbers over as many tables as the terminal's width needs."""
    sizes = [max(map(len, column)) + 3 for column in zip(table.header, *table.rows, strict=True)]
    labels = list(range(table.labels))
    groups = [labels.copy()]
    for index in range(table.labels, len(sizes)):
        if groups[-1] != labels and sum(sizes[i] for i in [*groups[-1], index]) > width:
            groups.append(labels.copy())
        groups[-1].append(index)
    parts = []
    for group in groups:
        part = RichTable(box=box.SIMPLE_HEAD, pad_edge=False)
        for index in group:
            part.add_column(Text(table.header[index]), overflow="fold")
        for number, row in enumerate(table.rows):
            cells = (Text(row[x], _STYLES[table.marks.get((number, x), 0)]) for x in group)
            part.add_row(*cells, style="" if row[0] else "dim")
        parts.append(part)
    return parts
