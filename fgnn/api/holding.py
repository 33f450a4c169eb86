"""`fgnn.holdout`."""

import copy
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric import EdgeIndex
from torch_geometric.data import Data
from torch_geometric.utils import subgraph

from fgnn.api.graphs import held_out
from fgnn.data.collection import is_collection
from fgnn.data.convert import from_data
from fgnn.data.dataset import UNLABELLED
from fgnn.data.holdout import hold_out
from fgnn.data.splits import PARTS, HeldOutSplit


def holdout(data: Any, seed: int = 0) -> tuple[Any, ...]:
    """Hide the nodes that will be attacked, so that a model cannot learn its answers for them.

        training, data = fgnn.holdout(data)
        model = fgnn.train(build, training)  # or your own loop
        fgnn.attack(model, data, WorstCase(0.1, relative_to="targets"))

    These *targets* are drawn from the test nodes by class, and are at most a tenth of the graph.
    Of a set of graphs, it returns those for training and the test tenth of `split_seed=seed`.

    Args:
        data: As for `fgnn.attack`, with all three masks, and before anything is derived from it.
        seed: Of the draw. `protocol="holdout"` has the same targets with the same seed.

    Returns:
        The graph to train on, which lacks the targets and their edges. Its `n_id` has each node's
        row in `data`, unless `data` has an `n_id` of its own. It has no test nodes, and the label
        −1 outside the training and validation nodes.

        A copy of `data` in which only the targets are test nodes.
    """
    if is_collection(data):
        return held_out(data, seed)
    split = hold_out(from_data(data), seed).split
    assert isinstance(split, HeldOutSplit)
    whole, nodes = data.clone(), torch.arange(len(data.x))
    for part in PARTS:
        whole[f"{part}_mask"] = torch.isin(nodes, getattr(split, part)).to(data.x.device)
    whole.published = None  # attacks are published for its own test nodes
    training = _induced(whole, split.kept(len(nodes)).to(data.x.device))
    is_known = training.train_mask | training.val_mask
    training.y = training.y if training.y.dtype.is_signed else training.y.long()
    training.y[~is_known] = UNLABELLED
    return training, whole


def _induced(data: Data, kept: Tensor) -> Data:
    """`data` among the `kept` nodes. PyG's `subgraph` would spoil `adj_t` and other edge lists."""
    nodes = len(data.x)
    fields: dict[str, Any] = {"n_id": kept}
    is_kept = torch.isin(torch.arange(nodes, device=kept.device), kept)
    edge_index = data.get("edge_index")
    edges = (
        None if edge_index is None else is_kept[_plain(edge_index).long()].all(0).nonzero()[:, 0]
    )
    for name, value in data.to_dict().items():
        rows = _count_rows(value)
        is_on_edges = edges is not None and rows == edge_index.shape[1]
        if name == "num_nodes":
            fields[name] = len(kept)
        elif _lists_pairs(name, value):
            pairs = subgraph(kept, _plain(value).long(), relabel_nodes=True, num_nodes=nodes)[0]
            fields[name] = pairs.to(value.dtype)
        elif "adj" in name and getattr(value, "shape", ())[:2] == (nodes, nodes):
            fields[name] = _select(value, kept, dims=(0, 1))
        elif edges is not None and is_on_edges and (rows != nodes or "edge" in name):
            fields[name] = _select(value, edges)
        else:
            fields[name] = _select(value, kept) if rows == nodes else copy.deepcopy(value)
    part = copy.copy(data)  # of the user's own class
    part.update(fields)
    return part


def _plain(pairs: Tensor) -> Tensor:
    return pairs.as_tensor() if isinstance(pairs, EdgeIndex) else pairs


def _count_rows(value: object) -> int | None:
    if isinstance(value, Tensor | np.ndarray):
        return value.shape[0] if value.ndim else None
    return len(value) if isinstance(value, list | tuple) else None


def _lists_pairs(name: str, value: object) -> bool:
    """By PyG's convention, whole numbers [2, pairs] with `index` in their name are nodes."""
    if not isinstance(value, Tensor) or value.is_floating_point():
        return False
    return "index" in name and value.dim() == 2 and len(value) == 2


def _select(value: Any, rows: Tensor, dims: tuple[int, ...] = (0,)) -> Any:
    """Some `rows` of a list, an array or a tensor of any layout, along each of `dims`."""
    if isinstance(value, list | tuple):
        return type(value)(copy.deepcopy(value[row]) for row in rows.tolist())
    if not isinstance(value, Tensor):
        numbers = rows.cpu().numpy()
        return value[numbers] if len(dims) == 1 else value[numbers][:, numbers]
    is_dense = value.layout == torch.strided
    chosen = value if is_dense else value.to_sparse_coo()
    for dim in dims:
        chosen = chosen.index_select(dim, rows.to(value.device))
    return chosen if is_dense else chosen.coalesce().to_sparse(layout=value.layout)
