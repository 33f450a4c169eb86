"""Between a user's list of PyG graphs and fgnn's `Graphs`. Each error names the graph."""

import copy
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import (
    BatchSampler,
    DataLoader,
    IterableDataset,
    RandomSampler,
    Sampler,
    Subset,
    SubsetRandomSampler,
    WeightedRandomSampler,
)
from torch_geometric import EdgeIndex
from torch_geometric.data import Batch, Data, HeteroData
from torch_geometric.data import Dataset as PygDataset

from fgnn.errors import TASKS, SettingError
from fgnn.graph import Graphs
from fgnn.graph.fields import stated_value
from fgnn.graph.graphs import offsets
from fgnn.graph.sparse import are_within

# What a model does not get from a graph's own `Data`.
_NOT_HANDED_ON = ("edge_index", "y", "num_nodes", "batch", "ptr", "generated")


@dataclass(frozen=True)
class Listed:
    """A user's graphs in one list.

    Attributes:
        graphs: Each before `transform`.
        labels: [graphs].
        transform: That of their PyG dataset, which derives what the model reads.
    """

    graphs: list[Data]
    labels: Tensor
    transform: Callable[[Data], Data] | None = None


def is_collection(data: object) -> bool:
    """Whether `data` is many graphs to classify, or else one graph with nodes to classify."""
    if isinstance(data, Batch) and isinstance(data, Data):
        y = data.get("y")
        return "test_mask" not in data and isinstance(y, Tensor) and len(y) == data.num_graphs
    is_plain = isinstance(data, Data | HeteroData | str | bytes | Mapping | Tensor | np.ndarray)
    return not is_plain and (isinstance(data, Iterable) or hasattr(data, "__getitem__"))


def listed(collection: Any, name: str = "graph") -> Listed:
    """The graphs of a sequence, a PyG dataset, a `Batch` or a loader, in their stored order.

    Args:
        collection: A loader gives all that its sampler draws from, whatever it shuffles or drops.
        name: What a message calls one of them, before its number.
    """
    collection = without_loader(collection)
    plain, transform = _without_transform(collection)
    graphs = _each(plain, name)
    if not graphs:
        raise SettingError(f"There is no {name}. Give at least one.")
    # A transform may also choose the label, or renumber the classes.
    labelled = _each(collection, name) if transform else graphs
    labels = [_label(x, f"{name} {number}") for number, x in enumerate(labelled)]
    return Listed(graphs, torch.tensor(labels), transform)


def without_loader(loader: Any) -> Any:
    """The graphs that a loader draws from. Any other collection as it is."""
    if not isinstance(loader, DataLoader):
        return loader
    if isinstance(loader.dataset, IterableDataset):
        return loader.dataset
    collates = loader.batch_sampler is not None
    drawn = Subset(loader.dataset, _drawn(loader.batch_sampler if collates else loader.sampler))
    if len(drawn) and collates and isinstance(first := drawn[0], Data):
        _check_collated(first, loader.collate_fn([first.clone()]))
    return drawn


def _drawn(sampler: Any) -> list[int]:
    """The numbers of all graphs that a sampler of graphs or of batches may give, and no others."""
    if type(sampler) is BatchSampler:
        return _drawn(sampler.sampler)
    if type(sampler) is RandomSampler:
        return list(range(len(sampler.data_source)))
    if isinstance(sampler, WeightedRandomSampler):
        return sampler.weights.nonzero().flatten().tolist()
    given = sampler.indices if type(sampler) is SubsetRandomSampler else sampler
    numbers = [int(x) for batch in given for x in torch.as_tensor(batch).flatten()]
    return sorted(set(numbers)) if isinstance(given, Sampler) else list(dict.fromkeys(numbers))


def _check_collated(graph: Data, batch: object) -> None:
    pairs = ((_plain(graph.get(k)), _plain(getattr(batch, k, None))) for k in ("x", "edge_index"))
    if isinstance(batch, Data) and any(
        x is not None and not (y is not None and x.equal(y)) for x, y in pairs
    ):
        raise SettingError(
            "The loader's collate_fn changes the graphs, which fgnn would not repeat after an "
            "attack. Give its dataset, and that change as `transform`."
        )


def _without_transform(collection: Any) -> tuple[Any, Callable[[Data], Data] | None]:
    if isinstance(collection, Subset):
        inner, transform = _without_transform(collection.dataset)
        return Subset(inner, [int(x) for x in collection.indices]), transform
    if not isinstance(collection, PygDataset) or collection.transform is None:
        return collection, None
    plain = copy.copy(collection)
    plain.transform = None
    return plain, collection.transform


def _each(collection: Any, name: str) -> list[Data]:
    if isinstance(collection, Batch):
        collection = [collection]
    elif not isinstance(collection, Iterable):  # its __getitem__ need not raise an IndexError
        collection = map(collection.__getitem__, range(len(collection)))
    graphs: list[Data] = []
    for entry in collection:
        if not isinstance(entry, Data):
            raise SettingError(
                f"The {name} {len(graphs)} is a {type(entry).__name__}. Give each graph as a "
                "torch_geometric.data.Data, with its class as y."
            )
        graphs += entry.to_data_list() if isinstance(entry, Batch) else [entry]
    return graphs


def _label(data: Data, name: str) -> int:
    if (given := data.get("y")) is None:
        raise SettingError(f"The {name} has no label. Give it its class as y, or leave it out.")
    if isinstance(given, str):
        raise SettingError(f"The {name} has the label {given!r}. Number the classes from 0.")
    if (y := torch.as_tensor(given)).numel() != 1:
        raise SettingError(
            f"The {name} has a y of shape {list(y.shape)}: give it one class. To classify the "
            f"nodes of one graph, give that graph alone, such as dataset[0]. {TASKS}"
        )
    if not (label := float(y)) >= 0 or not label.is_integer():
        raise SettingError(
            f"The {name} has the label {label:g}. Number the classes from 0, and leave out the "
            f"graphs that have none. {TASKS}"
        )
    return int(label)


def joined(
    graphs: Sequence[Data],
    new_edges: Mapping[str, Any] | None = None,
    name_of: Callable[[int], str] = "graph {}".format,
) -> Graphs:
    """Copies of the `graphs` side by side. A model gets their `y` as 0.

    It keeps the numbers that have a row for each node or each edge, or one shape in all graphs.

    Args:
        graphs: Each with `edge_index`, or with no edges.
        new_edges: For some of the edges' attributes, the value of an added edge.
        name_of: What a message calls the graph of each number.
    """
    stored = [{k: _plain(x) for k, x in data.to_dict().items()} for data in graphs]
    sizes = torch.tensor([data.num_nodes or 0 for data in graphs])
    edges = [_edges(x, int(sizes[g]), name_of(g)) for g, x in enumerate(stored)]
    counts = torch.tensor([x.shape[1] for x in edges])
    on_nodes, on_edges, on_graphs, pointers = {}, {}, {}, []
    for key in dict.fromkeys(key for fields in stored for key in fields):
        values = [fields.get(key) for fields in stored]
        if key in _NOT_HANDED_ON or not any(x is not None for x in values):
            continue
        rows = torch.tensor([0 if x is None else len(x) if x.dim() else -1 for x in values])
        shapes = {None if x is None else x.shape for x in values}
        if _points_to_nodes(key, graphs, values):
            if len(shapes) == 1 and len(next(iter(shapes)) or ()) <= 1:
                on_graphs[key] = torch.stack([x for x in values if x is not None])
                pointers.append(key)
        elif key == "x" or (rows.equal(sizes) and "edge" not in key):
            on_nodes[key] = _concatenated(key, values, sizes, "nodes", name_of)
        elif key in ("edge_attr", "edge_weight") or rows.equal(counts):
            on_edges[key] = _concatenated(key, values, counts, "edges", name_of)
        elif len(shapes) == 1:
            on_graphs[key] = torch.stack([x for x in values if x is not None])
    if (y := stored[0].get("y")) is not None:
        on_graphs["y"] = y.new_zeros(len(graphs), *y.shape)
    edge_index = torch.cat(edges, 1) + offsets(sizes)[:-1].repeat_interleave(counts)
    whole = Graphs.join(sizes, edge_index, on_nodes, on_edges, on_graphs)
    whole = replace(whole, directed=_are_directed(whole, name_of), pointers=tuple(pointers))
    return replace(whole, new_edges=_stated(whole, new_edges or {}))


def _points_to_nodes(key: str, graphs: Sequence[Data], values: list[Tensor | None]) -> bool:
    """Whether PyG's `Batch` shifts the attribute by the nodes before it, as a root's number."""
    graph, value = next((g, x) for g, x in zip(graphs, values, strict=True) if x is not None)
    return not value.is_floating_point() and bool(torch.as_tensor(graph.__inc__(key, value)).any())


def _are_directed(graphs: Graphs, name_of: Callable[[int], str]) -> bool:
    """A flip then changes one direction, so one faulty graph must not decide that for all."""
    one_way = graphs.batch[graphs.edge_index[0, graphs.is_one_way()]].unique()
    if 0 < 2 * len(one_way) < (graphs.edge_ptr.diff() > 0).sum():
        raise SettingError(
            f"The {name_of(int(one_way[0]))} has an edge in one direction only, and most graphs "
            "have each in both. Make all undirected, as T.ToUndirected() does. If they are "
            "directed, attack those with such edges apart from the others."
        )
    return len(one_way) > 0


def _plain(value: object) -> Tensor | None:
    """Numbers as a dense tensor on the CPU. Anything else, such as a molecule's name, is None."""
    if isinstance(value, Real) or (isinstance(value, np.ndarray) and value.dtype.kind in "biuf"):
        value = torch.as_tensor(value)
    if not isinstance(value, Tensor):
        return None
    value = value.as_tensor() if isinstance(value, EdgeIndex) else value
    return value.detach().cpu().to_dense()


def _edges(fields: dict[str, Tensor | None], nodes: int, name: str) -> Tensor:
    if (edges := fields.get("edge_index")) is None and fields.keys() & {"adj", "adj_t"}:
        raise SettingError(
            f"The {name} has a matrix and no edge_index. Give edge_index, and what makes the "
            "matrix as `transform`."
        )
    if edges is None or edges.numel() == 0:
        return torch.empty(2, 0, dtype=torch.long)
    if edges.dim() != 2 or len(edges) != 2 or edges.is_floating_point():
        raise SettingError(
            f"The {name} has an edge_index of {edges.dtype} and shape {list(edges.shape)}: give "
            "integers of shape [2, edges]."
        )
    if not are_within(edges, nodes):
        raise SettingError(
            f"The {name} has {nodes} nodes, and an edge to a node outside 0 to {nodes - 1}. "
            "Number the nodes of each graph from 0."
        )
    return edges.long()


def _concatenated(
    key: str, values: list[Tensor | None], rows: Tensor, unit: str, name_of: Callable[[int], str]
) -> Tensor:
    """The `values` of all graphs, each with so many `rows`. A graph without rows needs none."""
    first = next((g for g, x in enumerate(values) if x is not None and rows[g]), None)
    like = next(x for x in values[first or 0 :] if x is not None)
    parts = [like[:0]]
    for number, (x, count) in enumerate(zip(values, rows.tolist(), strict=True)):
        if count == 0:
            continue
        if x is None or x.shape[:1] != (count,):
            found = "no " + key if x is None else f"a {key} of shape {list(x.shape)}"
            raise SettingError(
                f"The {name_of(number)} has {count} {unit} and {found}. Give a row for each."
            )
        if x.shape[1:] != like.shape[1:]:
            raise SettingError(
                f"The {name_of(number)} has a {key} of shape {list(x.shape)}, and the "
                f"{name_of(first or 0)} one of {list(like.shape)}. Give all graphs the same width."
            )
        if x.is_floating_point() and not x.isfinite().all():
            raise SettingError(f"The {name_of(number)} has a {key} that is not finite. Fill it in.")
        parts.append(x)
    return torch.cat(parts)


def _stated(graphs: Graphs, new_edges: Mapping[str, Any]) -> dict[str, Tensor]:
    known = graphs.on_edges | (
        {"edge_weight": graphs.adjacency.values} if graphs.has_weights else {}
    )
    if unknown := sorted(new_edges.keys() - known.keys()):
        raise SettingError(f"`new_edges` names {unknown[0]}, which the graphs' edges do not have.")
    likes = {name: known[name].new_zeros(known[name].shape[1:]) for name in new_edges}
    return {name: stated_value(name, x, likes[name]) for name, x in new_edges.items()}


def to_list(graphs: Graphs, labels: Tensor, generated: bool = False) -> list[Data]:
    """A `Data` of its own for each of the `graphs`, with its label as `y` [1]."""
    marks = {"generated": True} if generated else {}
    pairs = zip(graphs.each_fields(), labels.split(1), strict=True)
    return [Data(**fields | {"y": y} | marks).clone() for fields, y in pairs]


def attacked_list(originals: Sequence[Data], attacked: Graphs, is_changed: Tensor) -> list[Data]:
    """Copies of the user's graphs, of which those that are changed follow the `attacked` ones."""
    changeable = {"x", "edge_index", "edge_weight", *attacked.on_edges}
    copies = [data.clone() for data in originals]
    for data, fields, changed in zip(copies, attacked.each_fields(), is_changed, strict=True):
        device = next((x.device for _, x in data if isinstance(x, Tensor)), None)
        if changed and "x" not in data:
            data.num_nodes = data.num_nodes  # or it would follow the edges
        for name in changeable & fields.keys() if changed else ():
            dtype = getattr(data.get(name), "dtype", None) if name == "edge_weight" else None
            data[name] = fields[name].clone().to(device, dtype)
    return copies
