"""A report as Markdown."""

import re
from collections.abc import Mapping, Sequence
from textwrap import indent
from urllib.parse import quote

from fgnn.report.document import COMMAND, Block, Figure, Section, Table, blocks_of


def markdown(parts: Sequence[Section | Block], links: Mapping[Figure, str] | None = None) -> str:
    """The text of `parts`. A figure appears if `links` has its path, without the suffix."""
    links, texts = links or {}, []
    for part in parts:
        shown = [x for x in blocks_of([part]) if not isinstance(x, Figure) or x in links]
        if isinstance(part, Section) and shown and not isinstance(shown[0], Table):
            texts.append(f"## {_escape(part.title)}\n")
        for block in shown:
            if isinstance(block, Table):
                texts.append(_table(block))
            elif isinstance(block, Figure):
                caption = _escape(block.caption)
                texts.append(f"![{caption}]({quote(links[block])}.png)\n\n{caption}\n")
            elif block.heading:
                items = (f"- {_escape(line)}\n" for line in block.text.splitlines())
                texts.append(f"**{_escape(block.heading)}**\n\n{''.join(items)}")
            else:
                texts.append(f"{'> ' * block.warning}{_escape(str(block))}\n")
    return "\n".join(texts)


def _table(table: Table) -> str:
    """`DataFrame.to_markdown` would need tabulate, and would escape nothing."""
    grid = [[_escape(cell) for cell in row] for row in [table.header, *table.rows]]
    widths = [max(map(len, column)) for column in zip(*grid, strict=True)]
    grid.insert(1, ["-" * width for width in widths])
    lines = [f"| {' | '.join(map(str.ljust, row, widths))} |" for row in grid]
    notes = list(map(_note, table.notes))
    return "\n".join([f"## {_escape(table.title)}", "", *lines, "", *notes, ""])


def _note(text: str) -> str:
    """A command that escaping would change goes into a code block, so that it can be pasted."""
    label, colon, command = text.partition(": ")
    if label + colon != COMMAND or _escape(command) == command:
        return f"- {_escape(text)}"
    return f"- {label}:\n\n{indent(command, ' ' * 6)}\n"


def _escape(text: str) -> str:
    """Names that users chose stay text. An underscore inside a word already does."""
    special = r"[\\`*|<>&~$]|(?<![^\W_])_|_(?![^\W_])|\[(?![+-]\d)|(?<!\d)\]|\](?=[(:])"
    return re.sub(special, r"\\\g<0>", " ".join(text.split()))
