"""Between PyG's `Data` and fgnn's `Dataset`. Nodes and classes keep their numbers."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric import EdgeIndex
from torch_geometric.data import Data, HeteroData

from fgnn.data import published
from fgnn.data.dataset import UNLABELLED, Dataset
from fgnn.data.matrices import to_features, to_scipy
from fgnn.data.splits import PARTS, Split, TrainingSplit
from fgnn.errors import TASKS, SettingError
from fgnn.graph import Graph
from fgnn.graph.attributes import LABELS, padded
from fgnn.graph.fields import Fields, fields_of, graph_of

# What a `Data` may note for fgnn, which no model gets.
_OURS = ("published", "generated", "node_ids", "monitor", "metric")
HELD_OUT = 5  # one in so many training nodes stands in for a missing validation set


def to_data(dataset: Dataset, graph: Graph | None = None) -> Data:
    """`dataset` as a `Data` of its own, or the same with an attacked `graph`.

    It has `edge_weight` only if the graph is weighted. Injected nodes come last, with the label −1.
    A graph from files has their ids in `node_ids`, unless those are the nodes' numbers.
    """
    graph = graph or dataset.graph
    data = Data(x=graph.dense_x, edge_index=graph.edge_index)
    if graph.is_weighted:
        data.edge_weight = graph.adjacency.values
    injected = graph.num_nodes - len(dataset.labels)
    data.y = torch.nn.functional.pad(dataset.labels, (0, injected), value=UNLABELLED)
    for part in PARTS:
        data[f"{part}_mask"] = torch.isin(torch.arange(len(data.y)), getattr(dataset.split, part))
    data.published = dataset.published if graph is dataset.graph else None
    data.generated = dataset.generated or None
    data.node_ids = list(dataset.node_ids) if dataset.node_ids and not injected else None
    return data.clone()


def attacked_data(data: Data, graph: Graph) -> Data:
    """A copy of the user's `data`, with the nodes and edges of an attacked version of its `graph`.

    Injected nodes come last. They have the label −1, and 0 in any other attribute but `x`.
    """
    y, injected = data.y.cpu(), graph.num_nodes - len(data.x)
    if injected:
        y = padded(y if y.dtype.is_signed else y.long(), graph.num_nodes)
        y[-injected:] = UNLABELLED
    kept = ("generated", "monitor", "metric", *(() if injected else ("node_ids",)))
    fields = fields_of(graph) | {name: data.get(name) for name in kept} | {"y": y}
    return Data(**fields).clone().to(data.x.device)


def from_data(
    data: Data,
    new_edges: Mapping[str, Any] | None = None,
    is_trained: bool = False,
    is_tested: bool = True,
) -> Dataset:
    """A copy of one graph with `x`, `edge_index` or `adj_t`, `y`, the masks, and anything else.

    Args:
        data: The graph. A model gets its `y` with 0 outside the training and validation nodes.
        new_edges: For some of the edges' attributes, the value of an added edge.
        is_trained: Whether the model is, so that only `test_mask` is needed.
        is_tested: Whether the model will be. If not, no test nodes are needed.
    """
    _check_kind(data)
    x, y = _tensor(data, "x"), _tensor(data, "y")
    if x.dim() != 2 or not (x.to_sparse_coo().coalesce().values().isfinite()).all():
        raise SettingError(f"data.x has shape {list(x.shape)}: give finite [nodes, features].")
    labels = _labels(y, len(x))
    split = _split(data, labels, is_trained) if is_tested else _training_split(data, len(labels))
    is_known = torch.isin(torch.arange(len(x)), torch.cat([split.train, split.val]))
    hidden = (~is_known).nonzero().flatten()
    graph = graph_of(_fields(data) | {"y": y.index_fill(0, hidden, 0)}, new_edges)
    graph = graph.with_features(to_features(to_scipy(graph.x)))
    dataset = Dataset(graph, labels, split, data.get("generated") is True, fixed_split=True)
    return _as_published(dataset, data.get("published"))


def _check_kind(data: object) -> None:
    if isinstance(data, HeteroData):
        raise SettingError(
            f"data is a HeteroData. {TASKS} Give data.to_homogeneous(), with masks that are false "
            "for the other types of node, and a model that reads its node_type and edge_type."
        )
    if not isinstance(data, Data):
        raise SettingError(
            f"data is a {type(data).__name__}. Give one graph as a torch_geometric.data.Data, "
            "such as dataset[0] or fgnn.load_dataset('cora')."
        )
    if "edge_label_index" in data or "pos_edge_label_index" in data:
        raise SettingError(f"data has labels for edges, as for link prediction. {TASKS}")


def _fields(data: Data) -> Fields:
    _tensor(data, "adj_t" if "adj_t" in data and "edge_index" not in data else "edge_index")
    given = {
        name: x for name, x in data.to_dict().items() if name not in _OURS or isinstance(x, Tensor)
    }
    fields = {k: _tensor(data, k) if isinstance(x, Tensor) else x for k, x in given.items()}
    if "edge_index" in fields:
        edges, nodes = fields["edge_index"].shape[-1], len(fields["x"])
        fields |= {k: _on_edges(k, x, nodes) for k, x in fields.items() if _has_rows(x, edges)}
    return fields


def _has_rows(value: object, count: int) -> bool:
    is_array = isinstance(value, Tensor | np.ndarray) and value.ndim > 0
    return (is_array or isinstance(value, list)) and len(value) == count  # type: ignore[arg-type]


def _on_edges(name: str, value: Any, nodes: int) -> Any:
    """A `value` with a row for each edge. Only as a tensor is it sorted and flipped with them."""
    if len(value) == nodes and "edge" not in name:
        if name in ("x", "pos", "batch", "n_id", "adj_t", *LABELS) or "node" in name:
            return value
        raise SettingError(
            f"The data has as many edges as nodes, so data.{name} may belong to either. "
            f"Call it edge_{name} or node_{name}."
        )
    if isinstance(value, Tensor) or np.asarray(value[:1]).dtype.kind not in "biuf":
        return value
    return torch.tensor(value)


def _labels(y: Tensor, nodes: int) -> Tensor:
    """Any negative number or NaN means that a node has none."""
    if y.numel() == 1 < nodes:
        raise SettingError(
            "data is one graph with one label. To classify graphs give a list, as in [data]. To "
            "classify its nodes, give each a label in data.y."
        )
    labels = y.squeeze().nan_to_num(UNLABELLED) if y.is_floating_point() else y.squeeze()
    if labels.shape != (nodes,) or len(y) != nodes or (labels != labels.long()).any():
        raise SettingError(
            f"data.y is {y.dtype} of shape {list(y.shape)}: give each of the {nodes:,} nodes one "
            f"class, as a whole number, or −1 for none. {TASKS}"
        )
    return labels.long().clamp(min=UNLABELLED)


def _split(data: Data, labels: Tensor, is_trained: bool) -> Split:
    """The controls and an attacker's own model need all parts, even beside a trained model."""
    needed = [x for x in PARTS if not is_trained or x == "test" or f"{x}_mask" in data]
    parts = {x: _nodes(data, f"{x}_mask", len(labels)) for x in needed}
    if "train" not in parts:
        labelled = (labels != UNLABELLED).nonzero().flatten()
        parts["train"] = labelled[~torch.isin(labelled, torch.cat(list(parts.values())))]
    if "val" not in parts:
        is_held_out = torch.arange(len(parts["train"])) % HELD_OUT == 1
        parts["train"], parts["val"] = parts["train"][~is_held_out], parts["train"][is_held_out]
    return Split(**parts)


def _training_split(data: Data, count: int) -> Split:
    train, val = (_nodes(data, name, count) for name in ("train_mask", "val_mask"))
    test = _nodes(data, "test_mask", count) if "test_mask" in data else train[:0]
    return TrainingSplit(train, val, test)


def _tensor(data: Data, name: str) -> Tensor:
    if not isinstance(value := data.get(name), Tensor):
        raise SettingError(
            f"data.{name} is {'missing' if value is None else 'no tensor'}. fgnn needs x, "
            "edge_index, y, train_mask, val_mask and test_mask; PyG's RandomNodeSplit draws masks."
            + (f" {TASKS}" if name == "y" else "")
        )
    value = value.as_tensor() if isinstance(value, EdgeIndex) else value
    return value.detach().cpu().clone()


def _nodes(data: Data, name: str, count: int) -> Tensor:
    """From a mask, or from a list of nodes."""
    mask = _tensor(data, name)
    if mask.dim() == 1 and mask.dtype == torch.long and (len(mask) != count or mask.max() > 1):
        return mask
    if mask.shape != (count,):
        raise SettingError(
            f"data.{name} has shape {list(mask.shape)}: give one value for each of the {count:,} "
            f"nodes. Of several splits, choose one with data.{name} = data.{name}[:, 0]."
        )
    return mask.nonzero().flatten()


def _as_published(dataset: Dataset, name: object) -> Dataset:
    """Masks lose the order of a published split, on which a model's random draws depend.

    So data from `to_data` that is unchanged becomes the original again, published attacks and all.
    """
    if not isinstance(name, str):
        return dataset
    original = published.load(name)
    in_order = Split(*(getattr(original.split, part).sort().values for part in PARTS))
    plain = replace(dataset, graph=replace(dataset.graph, attributes=None))
    if replace(original, split=in_order, fixed_split=True).fingerprints != plain.fingerprints:
        return dataset
    return replace(original, graph=original.graph.like(dataset.graph))
