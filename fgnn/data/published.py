"""The published graphs, and the splits and attacked graphs of Pro-GNN (Jin et al., 2020)."""

import json
import shutil
import tempfile
from functools import cache

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from fgnn.data import sources
from fgnn.data.dataset import Dataset
from fgnn.data.matrices import largest_component, stored_matrix, to_graph, undirected_pairs
from fgnn.data.splits import PARTS, Split, mujkanovic_split, stratified_split
from fgnn.errors import SettingError, check_choice
from fgnn.graph import Graph
from fgnn.graph.fingerprint import fingerprint

Arrays = tuple[sp.csr_array, sp.csr_array, np.ndarray]  # adjacency, features, labels

# Pro-GNN's Nettack graphs of these have its usual split. Those of Pubmed have another.
_NETTACKED = ("cora", "citeseer", "polblogs")
_PUBMED_NODES = 19_717
_PUBMED_UNDER_NETTACK = "52714fa77aaae6ad"  # the fingerprint of its edges and that split


def load(source: str, split_seed: int | None = None, split_method: str | None = None) -> Dataset:
    """The largest component of a published graph.

    Without `split_seed` it has Pro-GNN's stored split, the only one for which the published
    attacks were made. A seed draws another stratified 10/10/80 split, by the recipe of Mujkanovic
    et al. (2022) if `split_method` is `mujkanovic`. With `nettack`, Pubmed has the split of its
    published Nettack graphs.
    """
    check_choice("source", source, sources.catalogue())
    check_choice("split_method", split_method, (None, "mujkanovic", "nettack"))
    if split_method == "nettack":
        return _with_nettack_split(source, split_seed)
    if split_method and split_seed is None:
        raise SettingError(
            "split_method=mujkanovic draws a split: give split_seed=1234 or another."
        )
    graph, labels = _connected_graph(source)
    if split_seed is not None:
        draw = mujkanovic_split if split_method else stratified_split
        return Dataset(graph, labels, draw(labels, split_seed))
    if sources.split_file(source) not in sources.checksums():
        raise SettingError(f"{source} has no stored split: give split_seed=0.")
    return Dataset(graph, labels, _stored_split(sources.split_file(source)), published=source)


def load_whole(source: str, split_seed: int = 0, split_method: None = None) -> Dataset:
    """All components of a published graph, in Planetoid's version where there is one."""
    check_choice("source", source, sources.catalogue())
    if split_method is not None:
        raise SettingError("`split_method` is for the largest component, not the whole graph.")
    adjacency, features, labels = _read(
        source, sources.planetoid_files(source) or sources.graph_files(source)
    )
    y = torch.from_numpy(labels).long()
    return Dataset(
        to_graph(features, undirected_pairs(adjacency)), y, stratified_split(y, split_seed)
    )


def metattack_pairs(source: str, rate: float) -> Tensor:
    """All edges [2, edges] of the graph that Pro-GNN published for Metattack at `rate`."""
    path = sources.fetch(sources.metattack_file(source, rate))
    return undirected_pairs(sp.csr_array(sp.load_npz(path)))


def nettack_source(published: str | None, graph: Graph, split: Split) -> str | None:
    """The name under which Pro-GNN published Nettack graphs for this `graph` and `split`, if any.

    `published` is the dataset's attribute of that name.
    """
    if graph.num_nodes == _PUBMED_NODES and not graph.is_weighted:
        parts = (getattr(split, part).sort().values for part in PARTS)
        return "pubmed" if fingerprint(graph.pairs, *parts) == _PUBMED_UNDER_NETTACK else None
    return published if published in _NETTACKED else None


def nettack_pairs(source: str, flips: int) -> Tensor:
    """All edges [2, edges] of the graph that Pro-GNN published for so many `flips` a target."""
    path = sources.fetch(sources.nettack_file(source, flips))
    return undirected_pairs(sp.csr_array(sp.load_npz(path)))


def nettack_targets(source: str) -> Tensor:
    """The targets of those graphs, in the order of their turns."""
    stored = json.loads(sources.fetch(sources.nettack_nodes_file(source)).read_text())
    return torch.tensor(stored["attacked_test_nodes"])


def _with_nettack_split(source: str, split_seed: int | None) -> Dataset:
    if source != "pubmed" or split_seed is not None:
        raise SettingError(
            "split_method=nettack is a stored split of pubmed. The other Nettack graphs have the "
            "usual split. Leave it out, or choose pubmed with split_seed=None."
        )
    split = _stored_split(sources.nettack_nodes_file(source))
    return Dataset(*_connected_graph(source), split, fixed_split=True)


def _stored_split(name: str) -> Split:
    stored = json.loads(sources.fetch(name).read_text())
    return Split(*(torch.tensor(stored[f"idx_{part}"]) for part in PARTS))


@cache
def _connected_graph(source: str) -> tuple[Graph, Tensor]:
    adjacency, features, labels = _read(source, sources.graph_files(source))
    kept = largest_component(adjacency)
    graph = to_graph(features[kept], undirected_pairs(adjacency[kept][:, kept]))
    return graph, torch.from_numpy(labels[kept]).long()


def _read(source: str, files: list[str]) -> Arrays:
    return _read_npz(files[0]) if files[0].endswith(".npz") else _read_planetoid(source, files)


def _read_npz(name: str) -> Arrays:
    with np.load(sources.fetch(name)) as arrays:
        labels = arrays["labels"]
        # Polblogs has no attributes. Its identity has a column for every node of the whole graph.
        identity = sp.eye_array(len(labels), format="csr")
        features = stored_matrix(arrays, "attr") if "attr_data" in arrays else identity
        return stored_matrix(arrays, "adj"), features, labels


def _read_planetoid(source: str, files: list[str]) -> Arrays:
    # These are pickles: `fetch` checks their hashes before PyG opens them. PyG wants one folder,
    # and they may lie partly in FGNN_DATA and partly in the cache.
    with tempfile.TemporaryDirectory() as folder:
        for name in files:
            shutil.copy(sources.fetch(name), folder)
        from torch_geometric.io import read_planetoid_data

        data = read_planetoid_data(folder, source)
    edges = np.ones(data.num_edges), tuple(data.edge_index.numpy())
    adjacency = sp.csr_array(edges, shape=(data.num_nodes, data.num_nodes))
    return adjacency, sp.csr_array(data.x.numpy()), data.y.numpy()
