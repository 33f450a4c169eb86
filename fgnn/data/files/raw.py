"""What every reader returns, the settings that read and tidy it, and the size limits."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fgnn.errors import DataError, SettingError, check_choice, check_integer

LIMITS = {
    "nodes": 5_000_000,
    "edges": 50_000_000,
    "features": 5_000_000,
    "classes": 10_000,
    "bytes in a table": 500_000_000,
    "bytes of arrays": 2_000_000_000,
}
BY_ROW = ("row_from_0", "row_from_1")  # values of `id_column` for a table without ids


def check_limit(where: object, count: int, what: str) -> None:
    """Refuse an input that is too large.

    Args:
        where: The file, for the message.
        count: How much it has at least.
        what: Of what: a key of `LIMITS`.
    """
    if count > LIMITS[what]:
        found = f"{where} has {count:,} or more {what}"
        raise DataError(f"{found}, and the limit is {LIMITS[what]:,}. Use a smaller graph.")


def as_texts(value: object) -> list[str]:
    """Turn a setting that is None, one value or a list into a list of texts."""
    values = value if isinstance(value, list | tuple) else [] if value is None else [value]
    return [str(each) for each in values]


def as_text(cells: Any) -> pd.Series:
    """A column of any type as stripped text with composed accents, and "" for a gap."""
    texts = pd.Series(cells).astype("string").fillna("").str.strip()
    return texts.str.normalize("NFC") if texts.str.contains("[^ -~]").any() else texts  # it is slow


def listed(names: list[str]) -> str:
    """Join names for a message, without the middle of a long list."""
    return ", ".join(names if len(names) <= 10 else [*names[:5], "…", *names[-4:]])


@dataclass(frozen=True)
class Layout:
    """What the user says of the tables. `fgnn.data.files.load` describes each field."""

    id_column: str | int | None
    label_column: str | int | None
    edge_columns: object
    skip_columns: object
    decimal: str | None
    encoding: str | None
    separator: str | None
    header: object

    def __post_init__(self) -> None:
        check_choice("decimal", self.decimal, (None, "point", "comma"))
        for table in as_texts(self.header):
            check_choice("header", table, ("True", "False", "nodes", "edges", "features"))
        if self.separator is not None and not re.fullmatch(r'[^"\w\r\n]', str(self.separator)):
            raise SettingError("`separator` is one sign, such as ';', or the word tab or space.")
        if self.edge_columns is not None and len(as_texts(self.edge_columns)) not in (2, 3):
            raise SettingError("`edge_columns` is a list: give two columns, or three with weights.")

    def given(self, rows_are: str) -> dict[str, str]:
        """The column that the user has set for each role in the `nodes` or the `edges`."""
        edges = dict(zip(("source", "target", "weight"), as_texts(self.edge_columns), strict=False))
        nodes = {"id": self.id_column, "label": self.label_column}
        keys: Any = {"nodes": nodes, "edges": edges}.get(rows_are, {})
        return {role: str(x) for role, x in keys.items() if x not in (None, *BY_ROW)}


@dataclass(frozen=True)
class Options:
    """How to tidy a graph from files or from PyG. `fgnn.data.files.load` describes each field."""

    split_seed: int | None
    split_index: int | None
    weights: str | None
    largest_component: bool
    scale: str | None
    unlabelled: object
    directed: bool = False

    def __post_init__(self) -> None:
        check_choice("directed", self.directed, (True, False))
        for key in ("split_seed", "split_index"):
            if getattr(self, key) is not None:
                check_integer(key, getattr(self, key))
        check_choice("weights", self.weights, (None, "ignore", "max", "mean", "sum"))
        check_choice("scale", self.scale, (None, "rows", "columns"))
        check_choice("largest_component", self.largest_component, (True, False))


class Locations(NamedTuple):
    """Where each node or each edge stands in the user's data, for messages."""

    file: str
    unit: str
    numbers: Sequence[int]

    def name(self, at: int) -> str:
        """What a message calls the row at this position, such as `line 7`."""
        return f"{self.unit} {self.numbers[at]}"

    def error(self, at: int, fault: str) -> DataError:
        """An error that names the file, and the row at this position."""
        return DataError(f"{self.file}, {self.name(at)}: {fault}")

    def refuse(self, faulty: Any, fault: Callable[[int], str]) -> None:
        """Raise an error for the first row in the mask `faulty`, if there is one.

        Args:
            faulty: [rows].
            fault: The cause and the remedy, given the row's position.
        """
        if len(rows := np.flatnonzero(faulty)):
            raise self.error(rows[0], fault(rows[0]))


class Edges(NamedTuple):
    """The edges as their file has them: in any direction, perhaps with repeats and self-loops.

    Attributes:
        locations: Where each edge stands.
        ends: [2, edges], as the nodes' numbers.
        weights: [edges], if there are any.
        may_count_links: Whether the weights could count the links of a directed multigraph.
    """

    locations: Locations
    ends: np.ndarray
    weights: np.ndarray | None = None
    may_count_links: bool = False


@dataclass
class RawGraph:
    """A graph as it was read.

    Attributes:
        name: Its file or folder.
        nodes: Where each node stands.
        labels: Each node's label, as a text or a number. The index has the nodes' ids.
        edges: Their ends and weights.
        masks: For each stored part of the split, [splits, nodes].
        features: [nodes, features], dense or sparse, or None.
        left_out: What the file has and the graph will not.
        notes: What has been merged or assumed so far.
        feature_names: If the file has any.
    """

    name: str
    nodes: Locations
    labels: pd.Series
    edges: Edges
    masks: dict[str, np.ndarray] = field(default_factory=dict)
    features: Any = None
    left_out: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    feature_names: list[str] = field(default_factory=list)

    def note(self, what: str, count: int | np.integer, left_out: bool = False) -> None:
        """Record how often something was done to the graph or `left_out`, unless it never was."""
        if count:
            (self.left_out if left_out else self.notes).append(f"{what} ({count:,})")
