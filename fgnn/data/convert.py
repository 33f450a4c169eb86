"""Between PyG's `Data` and fgnn's `Dataset`. Nodes and classes keep their numbers."""

import warnings
from dataclasses import replace

import torch
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.utils import coalesce, is_undirected

from fgnn.data import published
from fgnn.data.dataset import UNLABELLED, Dataset
from fgnn.data.matrices import to_graph, to_scipy
from fgnn.data.splits import PARTS, Split
from fgnn.errors import SettingError
from fgnn.graph import Graph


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


def from_data(data: Data) -> Dataset:
    """A copy of one undirected graph with `x`, `edge_index`, `y` and the three masks."""
    if not isinstance(data, Data):
        raise SettingError(
            f"data is a {type(data).__name__}. Give one graph as a torch_geometric.data.Data, "
            "such as dataset[0] or fgnn.load_dataset('cora')."
        )
    x, labels = _tensor(data, "x"), _tensor(data, "y").squeeze()
    if x.dim() != 2 or not (x.to_sparse_coo().coalesce().values().isfinite()).all():
        raise SettingError(f"data.x has shape {list(x.shape)}: give finite [nodes, features].")
    labels = labels.nan_to_num(UNLABELLED) if labels.is_floating_point() else labels
    if labels.shape != x.shape[:1] or (labels != labels.long()).any():
        raise SettingError(
            f"data.y is {labels.dtype} of shape {list(labels.shape)}: give each of the "
            f"{len(x):,} nodes one class, as a whole number, or −1 for none."
        )
    split = Split(*(_nodes(data, f"{part}_mask", len(x)) for part in PARTS))
    generated = data.get("generated") is True
    dataset = Dataset(_graph(data, x), labels.long(), split, generated, fixed_split=True)
    return _as_published(dataset, data.get("published"))


def _tensor(data: Data, name: str) -> Tensor:
    if not isinstance(value := data.get(name), Tensor):
        raise SettingError(
            f"data.{name} is {'missing' if value is None else 'no tensor'}. fgnn needs x, "
            "edge_index, y, train_mask, val_mask and test_mask; PyG's RandomNodeSplit draws masks."
        )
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


def _graph(data: Data, x: Tensor) -> Graph:
    weights = None if data.get("edge_weight") is None else _tensor(data, "edge_weight").flatten()
    given = Graph.from_edges(x.float(), _tensor(data, "edge_index"), weights)
    is_loop = given.edge_index[0] == given.edge_index[1]
    edges, weights = given.edge_index[:, ~is_loop].long(), given.adjacency.values[~is_loop]
    edges, weights = coalesce(edges, weights, len(x), reduce="max")
    if not is_undirected(edges, weights, len(x)):
        raise SettingError(
            "data.edge_index has edges in one direction only, or with two weights, and fgnn's "
            "attacks flip undirected edges. Apply torch_geometric.transforms.ToUndirected()."
        )
    if dropped := given.edge_index.shape[1] - edges.shape[1]:
        _warn(f"{dropped:,} self-loops and repeated edges of data.edge_index are left out.")
    if data.get("edge_attr") is not None:
        _warn("data.edge_attr is left out. The model gets data.edge_weight, if there is one.")
    once = edges[0] < edges[1]
    return to_graph(to_scipy(given.x), edges[:, once], weights[once])


def _as_published(dataset: Dataset, name: object) -> Dataset:
    """Masks lose the order of a published split, on which a model's random draws depend.

    So data from `to_data` that is unchanged becomes the original again, published attacks and all.
    """
    if not isinstance(name, str):
        return dataset
    original = published.load(name)
    in_order = Split(*(getattr(original.split, part).sort().values for part in PARTS))
    is_same = (
        replace(original, split=in_order, fixed_split=True).fingerprints == dataset.fingerprints
    )
    return original if is_same else dataset


def _warn(message: str) -> None:
    warnings.warn(message, stacklevel=2)
