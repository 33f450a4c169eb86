"""What every reader returns, the settings that tidy it, and the size limits."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from fgnn.errors import DataError, SettingError, check_choice, check_integer

LIMITS = {
    "nodes": 5_000_000,
    "edges": 50_000_000,
    "features": 5_000_000,
    "classes": 10_000,
    "bytes in a table": 500_000_000,
    "bytes of arrays": 2_000_000_000,
}


def check_limit(where: object, count: int, what: str) -> None:
    """Refuse an input that is too large.

    Args:
        where: The file, for the message.
        count: How much it has at least.
        what: Of what: a key of `LIMITS`.
    """
    if count > LIMITS[what]:
        raise DataError(
            f"{where} has {count:,} or more {what}, and the limit is {LIMITS[what]:,}. "
            "Use a smaller graph."
        )


def as_texts(value: object) -> list[str]:
    """Turn a setting that is None, one value or a list into a list of texts."""
    values = value if isinstance(value, list | tuple) else [] if value is None else [value]
    return [str(each) for each in values]


def listed(names: list[str]) -> str:
    """Join names for a message, without the middle of a long list."""
    return ", ".join(names if len(names) <= 10 else [*names[:5], "…", *names[-4:]])


@dataclass(frozen=True)
class Layout:
    """What the user says of the tables' columns. Each is given by its name, or its number from 1.

    Attributes:
        id_column: Has the nodes' ids. None takes the one with a usual name.
        label_column: Has the classes. It may also be an attribute, or an array.
        edge_columns: A list of those with the edges' two ends, and perhaps their weights.
        skip_columns: One, or a list of those, in the nodes' table that are no features.
        decimal: The decimal mark, `point` or `comma`. None infers it for each table.
    """

    id_column: str | int | None = None
    label_column: str | int | None = None
    edge_columns: object = None
    skip_columns: object = None
    decimal: str | None = None

    def __post_init__(self) -> None:
        check_choice("decimal", self.decimal, (None, "point", "comma"))
        if self.edge_columns is not None and len(as_texts(self.edge_columns)) not in (2, 3):
            raise SettingError("`edge_columns` is a list: give two columns, or three with weights.")


@dataclass(frozen=True)
class Options:
    """How to tidy a user's graph, whether it comes from files or from PyG.

    Attributes:
        split_seed: Draws a stratified split. None takes the data's own, or else draws with 0.
        split_index: Which of several stored splits to take.
        weights: `ignore`, or how to merge the different weights of one edge.
        largest_component: Whether to drop all other nodes, as DeepRobust does.
        scale: `rows` gives each node's features the 1-norm 1; `columns` standardises each feature.
        unlabelled: The labels that mean "no label". None takes the usual marks.
    """

    split_seed: int | None = None
    split_index: int | None = None
    weights: str | None = None
    largest_component: bool = False
    scale: str | None = None
    unlabelled: object = None

    def __post_init__(self) -> None:
        for key in ("split_seed", "split_index"):
            if getattr(self, key) is not None:
                check_integer(key, getattr(self, key))
        check_choice("weights", self.weights, (None, "ignore", "max", "mean", "sum"))
        check_choice("scale", self.scale, (None, "rows", "columns"))
        check_choice("largest_component", self.largest_component, (True, False))


@dataclass(frozen=True)
class Locations:
    """Where each node or each edge stands in the user's data, for messages."""

    file: str
    unit: str
    numbers: Sequence[int]

    def __getitem__(self, index: int | np.integer) -> str:
        return f"{self.file}, {self.unit} {self.numbers[int(index)]}"


class Nodes(NamedTuple):
    """The nodes as their file has them.

    Attributes:
        locations: Where each node stands.
        labels: [nodes], as text; empty for none.
        masks: For each stored part of the split, [splits, nodes].
        features: [nodes, features], if there are any.
        feature_names: If the file has any.
        ids: [nodes], as text. None if the file knows them by their numbers from 0.
    """

    locations: Locations
    labels: np.ndarray
    masks: dict[str, np.ndarray]
    features: sp.csr_array | None
    feature_names: tuple[str, ...] = ()
    ids: np.ndarray | None = None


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
        nodes: Their labels, split and features.
        edges: Their ends and weights.
        left_out: What the file has and the graph will not.
        notes: What has been merged or assumed so far.
    """

    name: str
    nodes: Nodes
    edges: Edges
    left_out: list[str]
    notes: list[str] = field(default_factory=list)

    def note(self, what: str, count: int | np.integer, left_out: bool = False) -> None:
        """Record how often something was done to the graph or `left_out`, unless it never was."""
        if count:
            (self.left_out if left_out else self.notes).append(f"{what} ({count:,})")
