"""A seeded contextual block model: a generated graph of any size that needs no download."""

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from fgnn import seeds
from fgnn.data.dataset import Dataset
from fgnn.data.matrices import to_graph
from fgnn.data.splits import stratified_split
from fgnn.errors import SettingError, check_integer, check_number
from fgnn.graph.pairs import TooFewPairsError, draw_pairs
from fgnn.limits import require_memory

BYTES_PER_ENTRY = 50  # while it is drawn and sorted
MAX_ENTRIES = 10**8  # of edges, and of drawn words; beyond it memory runs out first


def generate(
    nodes: int = 1000,
    edges: int | None = None,
    features: int = 128,
    classes: int = 4,
    homophily: float = 0.9,
    words: int = 12,
    signal: float = 0.3,
    graph_seed: int = 0,
    split_seed: int = 0,
    noise: float = 0.0,
) -> Dataset:
    """Generate a graph whose nodes tend to link, and to share words, within their class.

    Args:
        nodes: The number of nodes.
        edges: The number of undirected edges; by default 2.5 times the nodes.
        features: The size of the vocabulary, of which each class owns an equal part.
        classes: The number of classes.
        homophily: The share of edges that lie inside a class.
        words: How many words each node draws, with replacement. Features are binary.
        signal: The chance that a draw is from the node's class and not from the whole vocabulary.
        graph_seed: Seeds the labels, edges and features.
        split_seed: Seeds the stratified 10/10/80 split.
        noise: The standard deviation of Gaussian noise, which makes the features real and dense.
    """
    check_integer("classes", classes, 2)
    check_integer("words", words, 1)
    check_integer("nodes", nodes, 3 * classes, MAX_ENTRIES // words)
    edges = 5 * nodes // 2 if edges is None else edges
    check_integer("edges", edges, 0, MAX_ENTRIES)
    check_integer("features", features, classes, 10**6)
    check_number("homophily", homophily, 0, 1)
    check_number("signal", signal, 0, 1)
    check_number("noise", noise)
    check_integer("graph_seed", graph_seed)

    what = f"A graph with nodes={nodes} and edges={edges}"
    require_memory(BYTES_PER_ENTRY * (nodes * words + 2 * edges), what, "fewer `words`")

    rng = seeds.generator("graph", graph_seed)
    labels = rng.permutation(nodes) % classes
    inside = round(homophily * edges)
    pairs = _draw_edges(labels, inside, True, rng), _draw_edges(labels, edges - inside, False, rng)
    x = _draw_words(labels, features, words, signal, rng)
    graph = to_graph(x, torch.cat(pairs, dim=1))
    if noise:
        drawn = torch.from_numpy(rng.standard_normal(x.shape, np.float32))
        graph = graph.with_features(graph.dense_x + noise * drawn)
    y = torch.from_numpy(labels)
    return Dataset(graph, y, stratified_split(y, split_seed), generated=True)


def _draw_edges(labels: np.ndarray, count: int, inside: bool, rng: np.random.Generator) -> Tensor:
    try:
        return draw_pairs(labels, count, inside, rng)
    except TooFewPairsError as error:
        raise SettingError(
            f"`edges` and `homophily` ask for {count:,} edges "
            f"{'inside' if inside else 'between'} the classes. {error} "
            "Lower `edges` or raise `nodes`."
        ) from error


def _draw_words(
    labels: np.ndarray, features: int, words: int, signal: float, rng: np.random.Generator
) -> sp.csr_array:
    row, owned = np.arange(len(labels)).repeat(words), features // (labels.max() + 1)
    topical = labels[row] * owned + rng.integers(owned, size=len(row))
    col = np.where(rng.random(len(row)) < signal, topical, rng.integers(features, size=len(row)))
    return sp.csr_array((np.ones(len(row), bool), (row, col)), shape=(len(labels), features))
