"""Tables as Markdown, or drawn on a terminal."""

import re
import sys

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from fgnn.report.tables import Table


def show(tables: list[Table]) -> None:
    """Draw the tables on a terminal, and print Markdown elsewhere."""
    if not sys.stdout.isatty():
        print(markdown(tables), end="")
        return
    console = Console(highlight=False)
    for table in tables:
        console.print(Text(f"\n{table.title}", style="bold"))
        for part in _fit(table, console.width):
            console.print(part)
        console.print(Text("\n".join(table.notes), style="dim"))


def _fit(table: Table, width: int) -> list[RichTable]:
    """Split the columns of figures over as many tables as the terminal's width needs."""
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
        for row in table.rows:
            part.add_row(*(Text(row[index]) for index in group), style="" if row[0] else "dim")
        parts.append(part)
    return parts


def markdown(tables: list[Table]) -> str:
    return "\n".join(map(_markdown, tables))


def _markdown(table: Table) -> str:
    grid = [[_escape(cell) for cell in row] for row in [table.header, *table.rows]]
    widths = [max(map(len, column)) for column in zip(*grid, strict=True)]
    grid.insert(1, ["-" * width for width in widths])
    lines = [f"| {' | '.join(map(str.ljust, row, widths))} |" for row in grid]
    return "\n".join([f"## {_escape(table.title)}", "", *lines, "", *table.notes, ""])


def _escape(text: str) -> str:
    """Names that users chose stay text. An underscore inside a word already does."""
    return re.sub(r"[\\`*|<>\[\]&~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.split()))
