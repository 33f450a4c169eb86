"""What a report is made of. All text is plain: each format escapes it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    import matplotlib.figure

Canvas: TypeAlias = "matplotlib.figure.Figure"
Marks = dict[tuple[int, int], int]  # (row, column) → 1 for the best, 2 for the second
COMMAND = "Command: "  # starts a note that a reader will paste into a shell


@dataclass(frozen=True)
class Table:
    """The first `labels` columns say what a row is; the others hold numbers.

    A row whose first label is empty comments on the row above it. `marks` gives the best cell of
    a comparison a 1 and the second a 2, by their row and column. `label` is its key in LaTeX,
    which is otherwise made from its section's name.
    """

    title: str
    header: list[str]
    labels: int
    rows: list[list[str]]
    notes: list[str]
    marks: Marks = field(default_factory=dict)
    label: str = ""


@dataclass(frozen=True)
class Figure:
    """A plot. `name` ends the names of its files.

    `draw` fills an empty Matplotlib figure, and is called only by formats that show plots.
    """

    name: str
    caption: str
    draw: Callable[[Canvas], None]


@dataclass(frozen=True)
class Note:
    """A paragraph of text, which stands out if it is a `warning`.

    Under a `heading` it is a list instead, with an item of the form "Topic: text" on each line.
    A `finding` is also listed at the top of the HTML page: its heading if it has one, or its text.
    """

    text: str
    warning: bool = False
    heading: str = ""
    finding: bool = False

    def __str__(self) -> str:
        text = f"{self.heading}\n{self.text}" if self.heading else self.text
        return f"Warning: {text}" if self.warning else text


Block = Table | Figure | Note


@dataclass(frozen=True)
class Section:
    """A titled part of a report. `name` begins the names of its figures' files."""

    name: str
    title: str
    blocks: list[Block]


def blocks_of(parts: Iterable[Section | Block]) -> list[Block]:
    """The blocks of `parts`, with each section replaced by its own."""
    return [x for part in parts for x in (part.blocks if isinstance(part, Section) else [part])]
