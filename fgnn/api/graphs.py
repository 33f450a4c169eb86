"""Sets of graphs as the Python calls take and return them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd
import torch
from torch.utils.data import Subset
from torch_geometric.data import Data

from fgnn.data.collection import (
    Listed,
    attacked_list,
    is_collection,
    joined,
    listed,
    without_loader,
)
from fgnn.data.dataset import Dataset
from fgnn.data.splits import (
    AttackSplit,
    Split,
    TrainingSplit,
    split_graphs,
    split_off_validation,
)
from fgnn.errors import SettingError
from fgnn.evaluation.outcome import Outcome
from fgnn.graph import Graphs
from fgnn.models.prepared import is_same_transform
from fgnn.threats.graphs import DELETION

_NAMES = "training graph", "validation graph", "test graph"
_UNKNOWN_IF_NEGATIVE = "fewest_flips", "withstands", "certified_flips"


@dataclass(frozen=True)
class GivenGraphs:
    """A user's graphs.

    Attributes:
        dataset: All of them, with their split.
        originals: As they were given, before the `transform`.
        numbers: [graphs]: the place of each within the sequence that it came in.
        transform: That of their PyG dataset.
        is_split: Whether they came in parts.
    """

    dataset: Dataset
    originals: list[Data]
    numbers: torch.Tensor
    transform: Callable[[Data], Data] | None
    is_split: bool

    @staticmethod
    def of(data: Any, new_edges: Mapping[str, Any] | None, use: str) -> "GivenGraphs":
        """From one collection, or from (train, val, test), or for training from (train, val).

        Args:
            data: The graphs.
            new_edges: As for `fgnn.attack`.
            use: How one collection is split. `train` sets a ninth aside for validation, `attack`
                takes all for the test, and `both` splits 80/10/10.
        """
        is_split = _has_parts(data)
        if is_split and len(data) not in ((2, 3) if use == "train" else (3,)):
            raise SettingError(
                f"data has {len(data)} parts. Give the graphs in one sequence, or as (train, val, "
                "test)."
            )
        names = _NAMES[: len(data)] if is_split else ("graph",)
        parts = [listed(*x) for x in zip(data if is_split else [data], names, strict=True)]
        originals = [graph for part in parts for graph in part.graphs]
        labels = torch.cat([part.labels for part in parts])
        numbers = torch.cat([torch.arange(len(part.graphs)) for part in parts])
        owners = [name for name, part in zip(names, parts, strict=True) for _ in part.graphs]
        graphs = joined(originals, new_edges, lambda g: f"{owners[g]} {numbers[g]}")
        is_generated = all(x.get("generated") is True for x in originals)
        dataset = Dataset(graphs, labels, _split(parts, use), is_generated, fixed_split=True)
        return GivenGraphs(dataset, originals, numbers, _shared_transform(parts), is_split)

    def attacked(self, outcome: Outcome) -> list[Data]:
        """`AttackResult.data`."""
        columns, graphs = outcome.findings.nodes, outcome.attacked.graph
        assert isinstance(graphs, Graphs)
        originals = [self.originals[x] for x in columns["graph"].tolist()]
        return attacked_list(originals, graphs.take(columns["graph"]), columns["spent"] > 0)

    def table(self, outcome: Outcome) -> pd.DataFrame:
        """`AttackResult.graphs`."""
        columns, found = outcome.findings.nodes, outcome.attacked.of_graphs
        frame = pd.DataFrame({name: column.numpy() for name, column in columns.items()})
        for name in frame.columns.intersection(_UNKNOWN_IF_NEGATIVE):
            frame[name] = frame[name].astype("Int64").mask(frame[name] < 0)
        lists: dict[str, dict[int, list[Any]]] = {"added": {}, "deleted": {}, "kinds": {}}
        each = zip(found.graphs.tolist(), found.changes.tolist(), strict=True) if found else ()
        for graph, (i, j, kind) in each:
            name = "kinds" if i == j else "deleted" if kind == DELETION else "added"
            lists[name].setdefault(graph, []).append((i, kind) if i == j else (i, j))
        frame = frame.assign(**{k: [x.get(g, []) for g in frame.graph] for k, x in lists.items()})
        return frame.assign(graph=self.numbers[columns["graph"]].numpy())


def _has_parts(data: Any) -> bool:
    """A list of PyG's batches is one collection, as a loader's are."""
    if not isinstance(data, tuple | list) or not data or not is_collection(data[0]):
        return False
    return isinstance(data, tuple) or not isinstance(data[0], Data)


def _split(parts: list[Listed], use: str) -> Split:
    sizes = [len(part.graphs) for part in parts]
    everyone, none = torch.arange(sum(sizes)), torch.arange(0)
    if len(parts) > 1:
        return (Split if len(parts) == 3 else TrainingSplit)(*[*everyone.split(sizes), none][:3])
    if use == "train":
        return TrainingSplit(*split_off_validation(parts[0].labels), none)
    return (
        AttackSplit(none, none, everyone) if use == "attack" else split_graphs(parts[0].labels, 0)
    )


def _shared_transform(parts: list[Listed]) -> Callable[[Data], Data] | None:
    first, *others = (part.transform for part in parts)
    if not all(is_same_transform(x, first) for x in others):
        raise SettingError(
            "The parts' datasets have different transforms, and fgnn applies one to every graph. "
            "Give all the one with which the model is deployed."
        )
    return first


def held_out(data: Any, seed: int) -> tuple[Any, ...]:
    """`fgnn.holdout` for graphs. The parts are lists, unless they have a transform to keep."""
    given = listed(data := without_loader(data))
    split = split_graphs(given.labels, seed)
    parts = torch.cat([split.train, split.val]).sort().values, split.test
    if given.transform is not None:
        return tuple(Subset(data, part.tolist()) for part in parts)
    return tuple([given.graphs[g].clone() for g in part.tolist()] for part in parts)


def with_training(data: Any, trained_on: Any) -> tuple[Any, Any, Any]:
    """(train, val, test), from the two parts that `fgnn.holdout` gives."""
    if not is_collection(trained_on) or _has_parts(data):
        raise SettingError(
            "For graphs, give the test graphs as data and the others as `trained_on`, as "
            "fgnn.holdout has them. Or give (train, val, test) as data, and leave that out."
        )
    given = listed(trained_on := without_loader(trained_on), "training graph")
    whole: Any = given.graphs if given.transform is None else trained_on
    train, val = (Subset(whole, x.tolist()) for x in split_off_validation(given.labels))
    return train, val, data
