"""The heterophilous graphs of Platonov et al. (2023, arXiv 2302.11640), with their ten splits."""

import numpy as np
import scipy.sparse as sp
import torch

from fgnn.data import sources
from fgnn.data.dataset import Dataset
from fgnn.data.matrices import to_graph, undirected_pairs
from fgnn.data.splits import PARTS, Split
from fgnn.errors import check_choice, check_integer

SPLITS = 10


def load(source: str, split_seed: int = 0) -> Dataset:
    """The whole graph, with the published split number `split_seed`, from 0 to 9."""
    check_choice("source", source, sources.HETEROPHILOUS)
    check_integer("split_seed", split_seed, 0, SPLITS - 1)
    with np.load(sources.fetch(sources.HETEROPHILOUS[source])) as arrays:
        features, labels, edges = (arrays[x] for x in ("node_features", "node_labels", "edges"))
        parts = [np.flatnonzero(arrays[f"{part}_masks"][split_seed]) for part in PARTS]
    adjacency = sp.csr_array((np.ones(len(edges)), tuple(edges.T)), shape=(len(labels),) * 2)
    return Dataset(
        to_graph(sp.csr_array(features), undirected_pairs(adjacency)),
        torch.from_numpy(labels),
        Split(*map(torch.from_numpy, parts)),
        generated=source == "minesweeper",
    )
