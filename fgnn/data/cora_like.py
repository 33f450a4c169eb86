"""A generated graph with the statistics of Cora's largest component. It needs no download."""

import numpy as np
import scipy.sparse as sp
import torch
from scipy.special import ndtri
from torch import Tensor

from fgnn import seeds
from fgnn.data.dataset import Dataset
from fgnn.data.matrices import to_graph, undirected_pairs
from fgnn.data.splits import stratified_split
from fgnn.errors import check_integer

# All come from Cora's statistics, and none was adjusted to any model's accuracy.
CLASS_SIZES = (285, 406, 726, 379, 214, 131, 344)
MEAN_DEGREE, MEDIAN_DEGREE = 4.08, 3
HOMOPHILY = 0.804  # the share of edges inside a class
VOCABULARY = 1433
# With these a node has 18.3 distinct words. It shares 1.41 with a node of its class, and 1.01 with
# any other. The variances are those of the logarithms of a word's two factors.
DRAWS, WORD_VARIANCE, CLASS_VARIANCE = 19.2, 1.77, 0.45


def generate(nodes: int = 1000, graph_seed: int = 0, split_seed: int = 0) -> Dataset:
    """Generate a graph like Cora in its classes, degrees, homophily and sparse binary features.

    Args:
        nodes: The number of nodes. Cora has 2,485.
        graph_seed: Seeds the labels, edges and features.
        split_seed: Seeds the stratified 10/10/80 split.
    """
    check_integer("nodes", nodes, 100, 10**6)
    check_integer("graph_seed", graph_seed)
    rng = seeds.generator("graph", graph_seed)
    ends = np.cumsum(CLASS_SIZES) / sum(CLASS_SIZES)
    labels = np.searchsorted(ends, rng.permutation(nodes) / nodes, side="right")
    graph, y = to_graph(_draw_words(labels, rng), _draw_edges(labels, rng)), torch.tensor(labels)
    return Dataset(graph, y, stratified_split(y, split_seed), generated=True)


def _draw_edges(labels: np.ndarray, rng: np.random.Generator) -> Tensor:
    """A configuration model with log-normal degrees, which pairs most ends inside their class."""
    spread = _log_normal(len(labels), 2 * np.log(MEAN_DEGREE / MEDIAN_DEGREE), rng)
    degrees = np.maximum(1, np.rint(MEDIAN_DEGREE * spread)).astype(int)
    ends = rng.permutation(np.arange(len(labels)).repeat(degrees))
    # Ends that are paired at random also meet their own class by chance.
    chance = np.square(np.bincount(labels) / len(labels)).sum()
    in_class = rng.random(len(ends)) < (HOMOPHILY - chance) / (1 - chance)
    ends = ends[np.argsort(np.where(in_class, labels[ends], -1), kind="stable")]
    first, second = ends[: len(ends) // 2 * 2].reshape(-1, 2).T
    return undirected_pairs(_binary(first, second, (len(labels), len(labels))))


def _draw_words(labels: np.ndarray, rng: np.random.Generator) -> sp.csr_array:
    """A word's frequency in a class is a log-normal factor of its own times one of the class's."""
    common = _log_normal(VOCABULARY, WORD_VARIANCE, rng)
    rows = np.arange(len(labels)).repeat(np.maximum(1, rng.poisson(DRAWS, len(labels))))
    words = np.empty_like(rows)
    for label in range(len(CLASS_SIZES)):
        weights = common * _log_normal(VOCABULARY, CLASS_VARIANCE, rng)
        own = labels[rows] == label
        words[own] = rng.choice(VOCABULARY, own.sum(), p=weights / weights.sum())
    return _binary(rows, words, (len(labels), VOCABULARY))


def _log_normal(count: int, variance: float, rng: np.random.Generator) -> np.ndarray:
    """Its evenly spaced quantiles in random order, so that no seed draws an extreme tail."""
    return rng.permutation(np.exp(np.sqrt(variance) * ndtri((np.arange(count) + 0.5) / count)))


def _binary(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> sp.csr_array:
    return sp.csr_array((np.ones(len(rows), bool), (rows, columns)), shape=shape)
