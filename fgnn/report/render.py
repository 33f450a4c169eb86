"""A report as Markdown, or drawn on a terminal."""

import io
import re
import sys
from collections.abc import Mapping, Sequence
from urllib.parse import quote

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from fgnn.report.document import Block, Figure, Note, Section, Table, blocks_of

_STYLES = {0: "", 1: "bold", 2: "underline"}


def show(tables: Sequence[Section | Block]) -> None:
    """Draw the tables and notes on a terminal, and print Markdown elsewhere."""
    if not sys.stdout.isatty():
        print_utf8(markdown(tables))
        return
    console = Console(highlight=False)
    for block in blocks_of(tables):
        if isinstance(block, Note):
            console.print(Text(f"\n{block}", style="bold yellow" if block.warning else ""))
        elif isinstance(block, Table):
            console.print(Text(f"\n{block.title}", style="bold"))
            for part in _fit(block, console.width):
                console.print(part)
            console.print(Text("\n".join(block.notes), style="dim"))


def print_utf8(text: str) -> None:
    """A redirected report is the same file as --out writes, whatever the locale."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    print(text, end="")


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
        for number, row in enumerate(table.rows):
            cells = (Text(row[x], _STYLES[table.marks.get((number, x), 0)]) for x in group)
            part.add_row(*cells, style="" if row[0] else "dim")
        parts.append(part)
    return parts


def markdown(tables: Sequence[Section | Block], links: Mapping[Figure, str] | None = None) -> str:
    """A figure appears if `links` has the path of its files, without the suffix."""
    links, texts = links or {}, []
    for part in tables:
        shown = [x for x in blocks_of([part]) if not isinstance(x, Figure) or x in links]
        if isinstance(part, Section) and shown and not isinstance(shown[0], Table):
            texts.append(f"## {_escape(part.title)}\n")
        for block in shown:
            if isinstance(block, Table):
                texts.append(_markdown(block))
            elif isinstance(block, Figure):
                caption = _escape(block.caption)
                texts.append(f"![{caption}]({quote(links[block])}.png)\n\n{caption}\n")
            else:
                texts.append(f"{'> ' * block.warning}{_escape(str(block))}\n")
    return "\n".join(texts)


def _markdown(table: Table) -> str:
    grid = [[_escape(cell) for cell in row] for row in [table.header, *table.rows]]
    widths = [max(map(len, column)) for column in zip(*grid, strict=True)]
    grid.insert(1, ["-" * width for width in widths])
    lines = [f"| {' | '.join(map(str.ljust, row, widths))} |" for row in grid]
    notes = [f"- {_escape(note)}" for note in table.notes]
    return "\n".join([f"## {_escape(table.title)}", "", *lines, "", *notes, ""])


def _escape(text: str) -> str:
    """Names that users chose stay text. An underscore inside a word already does."""
    special = r"[\\`*|<>&~$]|(?<![^\W_])_|_(?![^\W_])|\[(?![+-]\d)|(?<!\d)\]|\](?=[(:])"
    return re.sub(special, r"\\\g<0>", " ".join(text.split()))
