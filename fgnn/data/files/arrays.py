"""A graph from named arrays, under the names that PyG, DeepRobust and gnn-benchmark give them."""

import math
import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
import torch

from fgnn.data.files.formats import parsing
from fgnn.data.files.raw import Edges, Locations, Nodes, RawGraph, check_limit
from fgnn.data.matrices import CSR_PARTS
from fgnn.errors import DataError

LABELS = ("y", "labels", "label", "node_labels", "node_label", "group", "gnd")
FEATURES = ("x", "features", "attr", "attr_matrix", "node_features", "node_feat", "feat")
EDGES = ("edge_index", "edges")
MATRICES = ("adj", "adj_matrix", "adjacency", "adj_t", "a", "network")
WEIGHTS = ("edge_weight", "edge_weights", "weight", "weights")
_PART_NAMES = {"train": ("train",), "val": ("val", "valid"), "test": ("test",)}
_PART_KEYS = ("{}_mask", "{}_masks", "mask_{}", "idx_{}", "{}_idx", "{}_index", "{}_indices", "{}")
_REMEDY = (
    "Save it as an array of numbers, or labels as one of str. Python objects could run code, and "
    "are not read: save a sparse matrix as its _data, _indices, _indptr and _shape."
)


class Array(NamedTuple):
    """A dense or sparse array, with its file and its name there, for messages."""

    file: str
    name: str
    values: Any

    def error(self, fault: str) -> DataError:
        """An error in which the `fault` follows the array's name."""
        return DataError(f"{self.file}: {self.name} {fault}")

    def misshapen(self, wanted: str) -> DataError:
        """An error that gives the array's shape, and what is `wanted` instead."""
        return self.error(f"has shape {list(self.values.shape)}. Give {wanted}.")

    def dense(self) -> np.ndarray:
        """The values as a NumPy array, unless that is too large."""
        values = self.values
        check_limit(self.file, math.prod(values.shape) * values.dtype.itemsize, "bytes of arrays")
        return np.asarray(values.toarray() if sp.issparse(values) else values)


class Arrays:
    """Hands out a file's arrays by any of their names.

    Args:
        content: The arrays or tensors, by their names.
        file: What messages call them.

    Attributes:
        unread: The names of those that have not been taken.
        lowest_node: The lowest node number in any list of nodes so far.
    """

    def __init__(self, content: Mapping[str, Any], file: str) -> None:
        self._content, self._keys = content, {_plain(key): key for key in content}
        self.file, self.is_matlab = file, file.lower().endswith(".mat")
        self.unread, self.lowest_node = [key for key in content if key != "num_nodes"], math.inf

    def take(self, names: Iterable[str], kinds: str = "biuf") -> Array | None:
        """The first of `names` that is there, as one array or as the four of a CSR matrix.

        Args:
            names: In lower case, with underscores between words.
            kinds: The kinds of NumPy's types that the array may have.
        """
        for key in (x for x in names if x in self._keys or f"{x}_indptr" in self._keys):
            name = self._keys.get(key, key)
            with parsing(f"{self.file}: {name}", "an array", _REMEDY):
                values = self._read(key, kinds) if key in self._keys else self._read_csr(key)
                if getattr(values, "format", None) in ("csr", "csc"):
                    values.check_format(full_check=True)  # SciPy's routines trust the indices
            return Array(self.file, name, values)
        return None

    def lacks(self, what: str, names: str) -> DataError:
        """The error for a file without `what`, which says under which `names` to save it."""
        present = ", ".join(self._content) or "nothing"
        return DataError(f"{self.file}: no {what} found among {present}. Save them as {names}.")

    def _read(self, key: str, kinds: str = "biuf") -> Any:
        if key not in self._keys:
            raise ValueError(f"{key} is missing")
        self.unread = [name for name in self.unread if name != self._keys[key]]
        value = self._content[self._keys[key]]
        value = self._from_tensor(value.detach().cpu()) if torch.is_tensor(value) else value
        array = value if sp.issparse(value) else np.asarray(value)
        if array.dtype.kind not in kinds or array.ndim == 0:
            raise TypeError(f"{key} is {array.dtype} of shape {list(array.shape)}")
        return array

    def _read_csr(self, key: str) -> sp.csr_array:
        data, indices, indptr, shape = (self._read(f"{key}_{part}") for part in CSR_PARTS)
        return sp.csr_array((_as_float32(data), indices, indptr), shape=tuple(shape))

    def _from_tensor(self, tensor: torch.Tensor) -> Any:
        if tensor.layout == torch.strided:  # a view may be far larger than its file
            check_limit(self.file, tensor.numel() * tensor.element_size(), "bytes of arrays")
            return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy()
        entries = tensor.to_sparse_coo().coalesce()
        values, indices = entries.values().float().numpy(), tuple(entries.indices().numpy())
        return sp.coo_array((values, indices), shape=tuple(tensor.shape))


def from_arrays(content: Mapping[str, Any], name: str, label: object = None) -> RawGraph:
    """Find the graph among named arrays or tensors.

    Args:
        content: The arrays, by their names.
        name: What messages call them.
        label: The name of the labels' array. None takes the usual ones.
    """
    arrays = Arrays(content, name)
    labels = _labels(arrays, LABELS if label is None else [_plain(str(label))])
    n = len(labels)
    edges = _listed_edges(arrays, n) or matrix_edges(arrays, n)
    masks, features = _masks(arrays, n), _features(arrays, n)
    nodes = Nodes(Locations(name, "node", range(n)), labels, masks, features)
    raw = RawGraph(name, nodes, edges, arrays.unread)
    if arrays.is_matlab and 0 < arrays.lowest_node < n:
        raw.notes.append("warning: nodes are numbered from 0, but none is 0. MATLAB's start at 1")
    return raw


def _plain(name: str) -> str:
    """Spell `Train Mask`, `train.mask` and `trainMask` as `train_mask`."""
    return re.sub(r"[\s.-]+|(?<=[a-z])(?=[A-Z])", "_", name.strip()).lower()


def _as_float32(array: Any) -> Any:
    with np.errstate(over="ignore"):  # what is not finite is refused later, with its place
        return array.astype(np.float32)


def _labels(arrays: Arrays, names: Iterable[str]) -> np.ndarray:
    """Each node's label as text [nodes], from numbers, text or one-hot rows."""
    if not (found := arrays.take(names, "biufUS")):
        raise arrays.lacks("labels", "y, or name their array in `label_column`")
    y = found.dense()
    y = y.ravel() if y.ndim == 2 and 1 in y.shape else y
    check_limit(arrays.file, len(y), "nodes")
    if y.ndim == 2 and np.isin(y, (0, 1)).all() and (y.sum(1) <= 1).all() and y.size:  # one-hot
        y = np.where(y.any(1), y.argmax(1), -1)
    if y.ndim != 1:
        raise found.misshapen("each node one class")
    if y.dtype.kind in "US":
        texts = np.char.decode(y, errors="backslashreplace") if y.dtype.kind == "S" else y
        return np.char.strip(texts).astype(object)
    for at in np.flatnonzero(np.isinf(y) | (y > np.floor(y)))[:1]:
        raise found.error(f"is {y[at]:g} at node {at}. Give classes, as whole numbers.")
    return np.where(np.isnan(y), "", np.nan_to_num(y).astype(np.int64).astype(str)).astype(object)


def _features(arrays: Arrays, n: int) -> sp.csr_array | None:
    if not (found := arrays.take(FEATURES + ("attributes", "fea") * arrays.is_matlab)):
        return None
    x = found.values.reshape(n, 1) if found.values.shape in ((n,), (1, n)) else found.values
    if x.ndim != 2 or x.shape[0] != n:
        raise found.misshapen(f"a row for each of the {n:,} labels; -1 means no label")
    check_limit(arrays.file, x.shape[1], "features")
    return sp.csr_array(_as_float32(x)) if x.shape[1] else None


def _listed_edges(arrays: Arrays, n: int) -> Edges | None:
    """The edges from a list of pairs among `n` nodes, if there is one."""
    if not (found := arrays.take(EDGES)):
        return None
    pairs = found.dense()
    if pairs.ndim != 2 or 2 not in pairs.shape:
        raise found.misshapen("[2, edges] or [edges, 2]")
    if len(pairs) == 2 and (pairs.shape != (2, 2) or _plain(found.name) != "edges"):
        pairs = pairs.T
    check_limit(arrays.file, len(pairs), "edges")
    ends, weights = _node_numbers(arrays, found, pairs, n).T, None
    if given := arrays.take(WEIGHTS):
        weights = _as_float32(given.dense().ravel())
        if len(weights) != len(pairs):
            raise given.misshapen(f"one weight for each of the {len(pairs):,} edges")
    return Edges(Locations(arrays.file, "edge", range(len(pairs))), ends, weights)


def matrix_edges(arrays: Arrays, n: int) -> Edges:
    """The edges from the adjacency matrix of `n` nodes."""
    if not (found := arrays.take(MATRICES)):
        raise arrays.lacks("edges", "edge_index, or adj_data, adj_indices, adj_indptr, adj_shape")
    if found.values.shape != (n, n):
        raise found.misshapen(f"a row and a column for each of the {n:,} nodes, labelled or not")
    matrix = sp.coo_array(_as_float32(found.values))
    check_limit(arrays.file, matrix.nnz, "edges")
    ends, weights = np.stack(matrix.coords).astype(np.int64), matrix.data
    # gnn-benchmark's Polblogs has a 2 where one blog links twice to another.
    are_whole = bool((weights == np.floor(weights)).all())
    return Edges(Locations(arrays.file, "edge", range(matrix.nnz)), ends, weights, are_whole)


def _node_numbers(arrays: Arrays, found: Array, numbers: np.ndarray, n: int) -> np.ndarray:
    """The `numbers` from the array `found` as integers. Each must be one of `n` nodes."""
    known = (numbers >= 0) & (numbers < n) & (numbers == np.floor(numbers))
    for at in np.argwhere(~known)[:1]:
        raise found.error(
            f"names the node {numbers[tuple(at)]} in its entry {at[0]}, and there are {n:,} "
            f"labels. Number the nodes from 0 to {n - 1}."
        )
    arrays.lowest_node = min(arrays.lowest_node, numbers.min(initial=numbers.max(initial=1)))
    return numbers.astype(np.int64)


def _masks(arrays: Arrays, n: int) -> dict[str, np.ndarray]:
    """For each stored part of the split, masks [splits, nodes]."""
    found = {}
    for part, names in _PART_NAMES.items():
        if given := arrays.take(form.format(name) for form in _PART_KEYS for name in names):
            found[part] = given
    if list(found) == ["train"]:  # as in KarateClub; it is no split, and a whole one is drawn
        arrays.unread.append(found.pop("train").name)
    return {part: _mask(arrays, given, n) for part, given in found.items()}


def _mask(arrays: Arrays, found: Array, n: int) -> np.ndarray:
    """One part of a split as masks [splits, nodes], from masks or from a list of nodes."""
    given = found.dense()
    if given.size and given.ndim <= 2 and n in given.shape and np.isin(given, (0, 1)).all():
        return (given.T if len(given) == n else given).reshape(-1, n).astype(bool)
    if given.dtype == bool or given.squeeze().ndim > 1:
        raise found.misshapen(f"a mask of {n:,} nodes, or their numbers")
    return np.isin(np.arange(n), _node_numbers(arrays, found, given.ravel(), n))[None]
