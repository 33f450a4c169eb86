"""What a report is made of. All text is plain: each format escapes it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import matplotlib.figure

Marks = dict[tuple[int, int], int]  # (row, column) → 1 for the best, 2 for the second


@dataclass(frozen=True)
class Table:
    """The first `labels` columns say what a row is; the others hold figures.

    A row whose first label is empty comments on the row above it.
    """

    title: str
    header: list[str]
    labels: int
    rows: list[list[str]]
    notes: list[str]
    marks: Marks = field(default_factory=dict)


@dataclass(frozen=True)
class Figure:
    """`draw` fills an empty Matplotlib figure, and is called only by formats that show plots.

    `name` ends the names of its files.
    """

    name: str
    caption: str
    draw: Callable[["matplotlib.figure.Figure"], None]


@dataclass(frozen=True)
class Note:
    text: str
    warning: bool = False

    def __str__(self) -> str:
        return f"Warning: {self.text}" if self.warning else self.text


Block = Table | Figure | Note


@dataclass(frozen=True)
class Section:
    """`name` begins the names of its figures' files."""

    name: str
    title: str
    blocks: list[Block]


def blocks_of(parts: Iterable[Section | Block]) -> list[Block]:
    return [x for part in parts for x in (part.blocks if isinstance(part, Section) else [part])]


def best_two(values: Sequence[float | None], row: int, labels: int, lowest: bool = False) -> Marks:
    """The marks of one row. Figures that print alike share a mark, and a lone one gets none."""
    printed = {index: round(x, 2) for index, x in enumerate(values, labels) if x is not None}
    top = sorted(set(printed.values()), reverse=not lowest)[:2] if len(printed) > 1 else []
    return {(row, index): top.index(x) + 1 for index, x in printed.items() if x in top}
