"""A graph from named arrays, under the names that PyG, DeepRobust and gnn-benchmark give them."""

import math
import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
import torch

from fgnn.data.files.formats import parsing
from fgnn.data.files.raw import Edges, Locations, RawGraph, check_limit
from fgnn.data.matrices import CSR_PARTS
from fgnn.errors import DataError

LABELS = ("y", "labels", "label", "node_labels", "node_label", "group", "gnd")
FEATURES = ("x", "features", "attr", "attr_matrix", "node_features", "node_feat", "feat")
EDGES = ("edge_index", "edges", "adj", "adj_matrix", "adjacency", "adj_t", "a", "network")
WEIGHTS = ("edge_weight", "edge_weights", "weight", "weights")
_PART_NAMES = {"train": ("train",), "val": ("val", "valid"), "test": ("test",)}
_PART_KEYS = ("{}_mask", "{}_masks", "mask_{}", "idx_{}", "{}_idx", "{}_index", "{}_indices", "{}")
_REMEDY = (
    "Save it as an array of numbers, or labels as one of str. Python objects could run code, and "
    "are not read: save a sparse matrix as its _data, _indices, _indptr and _shape."
)


class Arrays:
    """Hands out a file's arrays by any of their names.

    Args:
        content: The arrays or tensors, by their names.
        file: What messages call them.

    Attributes:
        unread: The names of those that have not been read.
        lowest_node: The lowest node number in any list of nodes so far.
    """

    def __init__(self, content: Mapping[str, Any], file: str) -> None:
        self._content, self._keys = content, {_plain(key): key for key in content}
        self.file, self.is_matlab = file, file.lower().endswith(".mat")
        self.unread, self.lowest_node = [key for key in content if key != "num_nodes"], math.inf

    def find(self, names: Iterable[str]) -> str | None:
        """The first of `names` that is there, as one array or as the four of a CSR matrix."""
        return next((x for x in map(_plain, names) if {x, f"{x}_indptr"} & self._keys.keys()), None)

    def require(self, names: Iterable[str], what: str, remedy: str) -> str:
        """As `find`, with an error that gives the `remedy` for a file without `what`."""
        if not (key := self.find(names)):
            present = ", ".join(self._content) or "nothing"
            raise DataError(f"{self.file}: no {what} found among {present}. {remedy}")
        return key

    def read(self, key: str, kinds: str = "biuf") -> Any:
        """The dense or sparse array that `find` has named. Its type has one of NumPy's `kinds`."""
        with parsing(f"{self.file}: {key}", "an array", _REMEDY):
            if key in self._keys:
                array = self._stored(key, kinds)
            else:
                *parts, shape = (self._stored(f"{key}_{part}", "biuf") for part in CSR_PARTS)
                array = sp.csr_array(tuple(parts), tuple(shape), np.float32)
            if getattr(array, "format", None) in ("csr", "csc"):
                array.check_format(full_check=True)  # SciPy's routines trust the indices
        return array

    def dense(self, key: str, kinds: str = "biuf") -> np.ndarray:
        """As `read`, but never sparse."""
        array = self.read(key, kinds)
        check_limit(self.file, math.prod(array.shape) * array.dtype.itemsize, "bytes of arrays")
        return np.asarray(array.toarray() if sp.issparse(array) else array)

    def misshapen(self, key: str, array: Any, wanted: str) -> DataError:
        """An error that gives the shape of the `array` named `key`, and what is `wanted`."""
        return DataError(f"{self.file}: {key} has shape {list(array.shape)}. Give {wanted}.")

    def _stored(self, key: str, kinds: str) -> Any:
        if key not in self._keys:
            raise ValueError(f"{key} is missing")
        self.unread = [name for name in self.unread if name != self._keys[key]]
        value = self._content[self._keys[key]]
        value = self._from_tensor(value.detach().cpu()) if torch.is_tensor(value) else value
        array = value if sp.issparse(value) else np.asarray(value)
        if array.dtype.kind not in kinds or array.ndim == 0:
            raise TypeError(f"{key} is {array.dtype} of shape {list(array.shape)}")
        return array

    def _from_tensor(self, tensor: torch.Tensor) -> Any:
        if tensor.layout == torch.strided:  # a view may be far larger than its file
            check_limit(self.file, tensor.nbytes, "bytes of arrays")
            return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy()
        entries = tensor.to_sparse_coo().coalesce().float()
        return sp.coo_array((entries.values().numpy(), entries.indices().numpy()), tensor.shape)


def from_arrays(
    content: Mapping[str, Any], name: str, label: object = None, edge_array: str | None = None
) -> RawGraph:
    """Find the graph among named arrays or tensors.

    Args:
        content: The arrays, by their names.
        name: What messages call them.
        label: The labels' array, or `array:column` with a number from 1. None takes a usual name.
        edge_array: The list of pairs or the adjacency matrix. None takes a usual name.
    """
    arrays = Arrays(content, name)
    labels = _labels(arrays, label)
    n = len(labels)
    edges = read_edges(arrays, n, edge_array)
    masks, x = _masks(arrays, n), _features(arrays, n, label)
    raw = RawGraph(name, Locations(name, "node", range(n)), labels, edges, masks, x, arrays.unread)
    if arrays.is_matlab and 0 < arrays.lowest_node < n:
        raw.notes.append("warning: nodes are numbered from 0, but none is 0. MATLAB's start at 1")
    return raw


def _plain(name: str) -> str:
    """Spell `Train Mask`, `train.mask` and `trainMask` as `train_mask`."""
    return re.sub(r"[\s.-]+|(?<=[a-z])(?=[A-Z])", "_", name.strip()).lower()


def _labels(arrays: Arrays, label: object) -> pd.Series:
    """Each node's label, from numbers, text, one-hot rows or a column of a matrix."""
    name, _, column = str(label).partition(":")
    remedy = "Name their array in `label_column`, or its second column as NAME:2."
    key = arrays.require(LABELS if label is None else [name], "labels", remedy)
    y = arrays.dense(key, "biufUS")
    if y.ndim == 2 and column.isdecimal() and 0 < int(column) <= y.shape[1]:
        y = y[:, int(column) - 1]
    elif column:
        raise arrays.misshapen(key, y, f"the number of one of its columns, from 1, for {column!r}")
    y = y.ravel() if y.ndim == 2 and 1 in y.shape else y
    if y.ndim == 2 and np.isin(y, (0, 1)).all() and (y.sum(1) <= 1).all() and y.size:  # one-hot
        y = np.where(y.any(1), y.argmax(1), -1)
    if y.ndim != 1:
        raise arrays.misshapen(key, y, f"each node one class, or set label_column='{key}:1'")
    if y.dtype.kind in "US":
        return pd.Series(np.char.decode(y, errors="backslashreplace") if y.dtype.kind == "S" else y)
    if (odd := np.isinf(y) | (y > np.floor(y))).any():
        found = f"{arrays.file}: {key} is {y[odd][0]:g} at node {odd.argmax()}"
        raise DataError(f"{found}. Give classes, as whole numbers.")
    return pd.Series(y, dtype=float).astype("Int64")


def _features(arrays: Arrays, n: int, label: object) -> Any:
    """The features [nodes, features], if any, without the column that `label` may name."""
    if not (key := arrays.find((*FEATURES, "attributes", "fea") if arrays.is_matlab else FEATURES)):
        return None
    x = arrays.read(key)
    x = x.reshape(n, 1) if x.shape in ((n,), (1, n)) else x
    if x.ndim != 2 or x.shape[0] != n:
        raise arrays.misshapen(key, x, f"a row for each of the {n:,} labels; -1 means no label")
    name, _, column = str(label).partition(":")
    if column and _plain(name) == key:
        return sp.csr_array(x.astype(float))[:, np.arange(x.shape[1]) != int(column) - 1]
    return x


def read_edges(arrays: Arrays, n: int, name: str | None = None) -> Edges:
    """The edges among `n` nodes in a list of pairs or a matrix, by this `name` or a usual one."""
    remedy = "Name their list of pairs or their matrix in `edge_array`."
    key = arrays.require(EDGES if name is None else [str(name)], "edges", remedy)
    given = arrays.read(key)
    if given.shape == (n, n):
        matrix = sp.coo_array(given.astype(float))
        # gnn-benchmark's Polblogs has a 2 where one blog links twice to another.
        are_whole = bool((matrix.data == np.floor(matrix.data)).all())
        places = Locations(arrays.file, "edge", range(matrix.nnz))
        return Edges(places, np.stack(matrix.coords).astype(np.int64), matrix.data, are_whole)
    if given.ndim != 2 or 2 not in given.shape or key in EDGES[2:] or sp.issparse(given):
        square = f"a row and a column for each of the {n:,} nodes, labelled or not"
        raise arrays.misshapen(key, given, f"edge_index as [2, edges], or a matrix with {square}")
    pairs = given.T if len(given) == 2 and (given.shape, key) != ((2, 2), "edges") else given
    ends, weights = _node_numbers(arrays, key, pairs, n).T, None
    if weight_key := arrays.find(WEIGHTS if key in EDGES else [f"{key}_weight"]):
        weights = arrays.dense(weight_key).ravel()
        if len(weights) != len(pairs):
            wanted = f"one weight for each of the {len(pairs):,} edges"
            raise arrays.misshapen(weight_key, weights, wanted)
    return Edges(Locations(arrays.file, "edge", range(len(pairs))), ends, weights)


def _node_numbers(arrays: Arrays, key: str, numbers: np.ndarray, n: int) -> np.ndarray:
    """The `numbers` from the array `key` as integers. Each must be one of `n` nodes."""
    if (odd := (numbers < 0) | (numbers >= n) | (numbers != np.floor(numbers))).any():
        raise DataError(
            f"{arrays.file}: {key} names the node {numbers[odd][0]} in its entry "
            f"{odd.nonzero()[0][0]}, and there are {n:,} labels. Number them from 0 to {n - 1}."
        )
    arrays.lowest_node = min(arrays.lowest_node, numbers.min(initial=numbers.max(initial=1)))
    return numbers.astype(np.int64)


def _masks(arrays: Arrays, n: int) -> dict[str, np.ndarray]:
    """For each stored part of the split, masks [splits, nodes]."""
    keys = {}
    for part, names in _PART_NAMES.items():
        if key := arrays.find(form.format(name) for form in _PART_KEYS for name in names):
            keys[part] = key
    if list(keys) == ["train"]:  # as in KarateClub; it is no split, and a whole one is drawn
        return {}
    return {part: _mask(arrays, key, n) for part, key in keys.items()}


def _mask(arrays: Arrays, key: str, n: int) -> np.ndarray:
    """One part of a split as masks [splits, nodes], from masks or from a list of nodes."""
    given = arrays.dense(key)
    if given.size and given.ndim <= 2 and n in given.shape and np.isin(given, (0, 1)).all():
        return (given.T if len(given) == n else given).reshape(-1, n).astype(bool)
    if given.dtype == bool or given.squeeze().ndim > 1:
        raise arrays.misshapen(key, given, f"a mask of {n:,} nodes, or their numbers")
    return np.isin(np.arange(n), _node_numbers(arrays, key, given.ravel(), n))[None]
