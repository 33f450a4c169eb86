"""A graph from named arrays, under the names that PyG, DeepRobust and gnn-benchmark give them."""

import math
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse as sp
import torch

from fgnn.data.files.raw import Locations, RawGraph, check_limit
from fgnn.data.matrices import CSR_PARTS
from fgnn.data.splits import PARTS
from fgnn.errors import DataError

LABELS = ("y", "labels", "label", "node_labels", "node_label", "group", "gnd")
FEATURES = ("x", "features", "attr", "attr_matrix", "node_features", "node_feat", "feat")
EDGES = ("edge_index", "edges")
MATRICES = ("adj", "adj_matrix", "adjacency", "adj_t", "a", "network")
WEIGHTS = ("edge_weight", "edge_weights", "weight", "weights")
_PART_NAMES = {"train": ("train",), "val": ("val", "valid"), "test": ("test",)}
_PART_KEYS = ("{}_mask", "{}_masks", "mask_{}", "idx_{}", "{}_idx", "{}_index", "{}_indices", "{}")

Array: TypeAlias = np.ndarray | sp.csr_array


def from_arrays(content: Mapping[str, Any], name: str, label: object = None) -> RawGraph:
    """Find the graph among named arrays or tensors.

    Args:
        content: The arrays, by their names.
        name: What messages call them.
        label: The name of the labels' array. None takes the usual ones.
    """
    arrays = _Arrays(content, name)
    labels = _labels(arrays, LABELS if label is None else (_plain(str(label)),))
    n = len(labels)
    edges, weights, counts_links = _edges(arrays, n)
    raw = RawGraph(
        name=name,
        node_locations=Locations(name, "node", range(n)),
        edge_locations=Locations(name, "edge", range(edges.shape[1])),
        labels=labels,
        features=_features(arrays, n),
        edges=edges,
        weights=weights,
        masks=_masks(arrays, n),
        counts_links=counts_links,
    )
    raw.left_out += arrays.unread()
    if arrays.is_matlab and 0 < arrays.lowest_node < n:
        raw.notes.append(
            "warning: node numbers are read from 0, and none is 0. MATLAB's start at 1"
        )
    return raw


def _plain(name: str) -> str:
    return name.lower().replace(".", "_")


class _Arrays:
    """Finds an array by any of its names, in any letter case."""

    def __init__(self, content: Mapping[str, Any], name: str) -> None:
        self._content, self.name = content, name
        self._keys = {_plain(key): key for key in content}
        self._read = {"num_nodes"}
        self.is_matlab, self.lowest_node = name.lower().endswith(".mat"), math.inf

    def error(self, message: str) -> DataError:
        return DataError(f"{self.name}: {message}")

    def lacks(self, what: str, names: str) -> DataError:
        present = ", ".join(self._keys.values()) or "nothing"
        return self.error(f"no {what} found among {present}. Save them as {names}.")

    def unread(self) -> list[str]:
        return [given for key, given in self._keys.items() if key not in self._read]

    def discard(self, key: str) -> None:
        self._read.discard(key.lower())

    def find(self, names: tuple[str, ...], kinds: str = "biuf") -> tuple[str, Array] | None:
        """The first of `names` that is there, as one array or as the four of a CSR matrix."""
        for key in names:
            if key in self._keys:
                return self._keys[key], self._array(key, kinds)
            if f"{key}_indptr" in self._keys:
                return key, self._csr(key)
        return None

    def _array(self, key: str, kinds: str) -> Array:
        if key not in self._keys:
            raise self.error(f"{key} is missing. A sparse matrix needs _{', _'.join(CSR_PARTS)}.")
        self._read.add(key)
        try:
            value = self._content[self._keys[key]]
        except Exception as error:  # a damaged npz file raises errors of many kinds
            if "allow_pickle" not in str(error):
                raise self.error(f"{key} is damaged ({error}). Save it again.") from error
            raise self.error(
                f"{key} holds Python objects, which could run code when read. Save it as an array "
                "of numbers or of str, and a sparse matrix as its _data, _indices, _indptr, _shape."
            ) from error
        try:
            array = self._from_tensor(value) if torch.is_tensor(value) else value
            array = array if sp.issparse(array) else np.asarray(array)
        except (ValueError, TypeError, RuntimeError) as error:
            raise self.error(f"{key} is no array ({error}). Save it as one.") from error
        if array.dtype.kind not in kinds or array.ndim == 0:
            raise self.error(
                f"{key} is {array.dtype} of shape {list(array.shape)}. Give an array of numbers."
            )
        return array

    def _from_tensor(self, tensor: torch.Tensor) -> Array:
        tensor = tensor.detach().cpu()
        if tensor.layout == torch.strided:  # a view may be far larger than its file
            check_limit(self.name, tensor.numel() * tensor.element_size(), "bytes of arrays")
            return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy()
        check_limit(self.name, len(tensor), "nodes")
        entries = tensor.to_sparse_coo().coalesce()
        values, indices = entries.values().float().numpy(), tuple(entries.indices().numpy())
        return sp.csr_array((values, indices), shape=tuple(tensor.shape))

    def _csr(self, key: str) -> sp.csr_array:
        data, indices, indptr, shape = (self._array(f"{key}_{part}", "biuf") for part in CSR_PARTS)
        try:
            matrix = sp.csr_array((_as_float32(data), indices, indptr), shape=tuple(shape))
            matrix.check_format(full_check=True)  # SciPy's routines trust the indices
        except (ValueError, TypeError, OverflowError) as error:
            raise self.error(f"{key} is no CSR matrix ({error}). Save it again.") from error
        return matrix


def _as_float32(array: Array) -> Array:
    with np.errstate(over="ignore"):  # what is not finite is refused later, with its place
        return array.astype(np.float32)


def _dense(arrays: _Arrays, array: Array) -> np.ndarray:
    check_limit(arrays.name, math.prod(array.shape) * array.dtype.itemsize, "bytes of arrays")
    return array if isinstance(array, np.ndarray) else np.asarray(array.toarray())


def _labels(arrays: _Arrays, names: tuple[str, ...]) -> np.ndarray:
    """Each node's label as text [nodes], from numbers, text or one-hot rows."""
    if not (found := arrays.find(names, "biufUS")):
        raise arrays.lacks("labels", "y, or name their array in `label_column`")
    key, y = found[0], _dense(arrays, found[1])
    y = y.ravel() if y.ndim == 2 and 1 in y.shape else y
    check_limit(arrays.name, len(y), "nodes")
    if y.ndim == 2 and np.isin(y, (0, 1)).all() and (y.sum(1) <= 1).all() and y.size:  # one-hot
        y = np.where(y.any(1), y.argmax(1), -1)
    if y.ndim != 1:
        raise arrays.error(f"{key} has shape {list(y.shape)}. Give each node one class.")
    if y.dtype.kind in "US":
        texts = np.char.decode(y, errors="backslashreplace") if y.dtype.kind == "S" else y
        return np.char.strip(texts).astype(object)
    if y.dtype.kind == "f":
        for at in np.flatnonzero(np.isinf(y) | (y > np.floor(y)))[:1]:
            raise arrays.error(f"{key} is {y[at]:g} at node {at}. Give classes, as whole numbers.")
        y = np.where(np.isnan(y), -1, y)
    return y.astype(np.int64).astype(str).astype(object)


def _features(arrays: _Arrays, n: int) -> sp.csr_array | None:
    if not (found := arrays.find(FEATURES + ("attributes", "fea") * arrays.is_matlab)):
        return None
    key, x = found
    x = x.reshape(-1, 1) if x.ndim == 1 else x
    if x.ndim != 2 or x.shape[0] != n:
        raise arrays.error(
            f"{key} has shape {list(x.shape)}, and there are {n:,} labels. "
            "Give each node one row of features and one label, which is -1 for none."
        )
    check_limit(arrays.name, x.shape[1], "features")
    return sp.csr_array(_as_float32(x)) if x.shape[1] else None


def _edges(arrays: _Arrays, n: int) -> tuple[np.ndarray, np.ndarray | None, bool]:
    """The edges [2, edges], their weights if any, and whether those seem to count links."""
    if not (found := arrays.find(EDGES)):
        return _edges_of_matrix(arrays, n)
    key, edges = found[0], _dense(arrays, found[1])
    if edges.ndim != 2 or 2 not in edges.shape:
        raise arrays.error(f"{key} has shape {list(edges.shape)}. Give [2, edges] or [edges, 2].")
    if len(edges) != 2 or (edges.shape == (2, 2) and key.lower() == "edges"):
        edges = edges.T
    check_limit(arrays.name, edges.shape[1], "edges")
    edges = _node_numbers(arrays, key, edges.T, n).T
    if not (found := arrays.find(WEIGHTS)):
        return edges, None, False
    weights = _dense(arrays, found[1])
    if weights.size != edges.shape[1]:
        raise arrays.error(
            f"{found[0]} has shape {list(weights.shape)}. "
            f"Give one weight for each of the {edges.shape[1]:,} edges."
        )
    return edges, _as_float32(weights.ravel()), False


def _edges_of_matrix(arrays: _Arrays, n: int) -> tuple[np.ndarray, np.ndarray, bool]:
    if not (found := arrays.find(MATRICES)):
        raise arrays.lacks("edges", "edge_index, or adj_data, adj_indices, adj_indptr, adj_shape")
    key, given = found
    if given.shape != (n, n):
        raise arrays.error(
            f"{key} has shape {list(given.shape)}, and there are {n:,} labels. "
            "Give each node one row, one column and one label, which is -1 for none."
        )
    matrix = sp.coo_array(_as_float32(given))
    check_limit(arrays.name, matrix.nnz, "edges")
    # gnn-benchmark's Polblogs has a 2 where one blog links twice to another.
    values, both_ways = matrix.data, matrix.multiply(matrix.T != 0)
    counts = (values == np.floor(values)).all() and (values >= 0).all() and (values > 1).any()
    directed = (both_ways != both_ways.T).nnz > 0
    return np.stack([matrix.row, matrix.col]).astype(np.int64), values, bool(counts and directed)


def _node_numbers(arrays: _Arrays, key: str, numbers: np.ndarray, n: int) -> np.ndarray:
    known = (numbers >= 0) & (numbers < n) & (numbers == np.floor(numbers))
    for at in np.argwhere(~known)[:1]:
        raise arrays.error(
            f"entry {at[0]} of {key} names the node {numbers[tuple(at)]}, and there are {n:,} "
            f"labels. Number the nodes from 0 to {n - 1}."
        )
    arrays.lowest_node = min(arrays.lowest_node, numbers.min(initial=numbers.max(initial=1)))
    return numbers.astype(np.int64)


def _masks(arrays: _Arrays, n: int) -> dict[str, np.ndarray]:
    masks, found_keys = {}, {}
    for part in PARTS:
        names = tuple(form.format(name) for form in _PART_KEYS for name in _PART_NAMES[part])
        if found := arrays.find(names):
            found_keys[part] = found[0]
            masks[part] = _mask(arrays, found[0], _dense(arrays, found[1]), n)
    if list(masks) == ["train"]:  # as in KarateClub; it is no split, and a whole one is drawn
        arrays.discard(found_keys["train"])
        return {}
    return masks


def _mask(arrays: _Arrays, key: str, given: np.ndarray, n: int) -> np.ndarray:
    """One part of a split as masks [splits, nodes], from masks or from a list of nodes."""
    if given.size and given.ndim <= 2 and n in given.shape and np.isin(given, (0, 1)).all():
        return (given.T if len(given) == n else given).reshape(-1, n).astype(bool)
    if given.dtype == bool or given.squeeze().ndim > 1:
        raise arrays.error(
            f"{key} has shape {list(given.shape)}. Give a mask of {n:,} nodes, or their numbers."
        )
    return np.isin(np.arange(n), _node_numbers(arrays, key, given.ravel(), n))[None]
