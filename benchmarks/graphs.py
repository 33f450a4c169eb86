"""The attack on graph classifiers: against PyG's PR-BCD, against trying everything, and its memory.

All times are processor time on one thread, without the cache.
"""

import json
import os
import time
from collections.abc import Iterator
from itertools import combinations
from tempfile import TemporaryDirectory
from unittest.mock import patch

import torch
from torch import Tensor, nn
from torch_geometric.contrib.nn import PRBCDAttack
from torch_geometric.data import Data
from torch_geometric.nn import GCNConv, global_add_pool

import fgnn
from benchmarks.memory import peak_megabytes
from fgnn.attacks import WorstCase
from fgnn.models import GIN

COMPARED = 60  # test graphs, as PR-BCD takes about a second on each
SMALL = 22  # nodes, which have 26,565 sets of two flips


class PooledGCN(nn.Module):
    """In plain PyG, and with the edge weights that PR-BCD needs."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(GCNConv(width, 32) for width in (in_channels, 32, 32))
        self.head = nn.Sequential(nn.Linear(32, 32), nn.ReLU(), nn.Linear(32, out_channels))

    def forward(
        self,
        x: Tensor,
        edge_index: Tensor,
        edge_weight: Tensor | None = None,
        batch: Tensor | None = None,
    ) -> Tensor:
        for layer in self.layers:
            x = layer(x, edge_index, edge_weight).relu()
        logits: Tensor = self.head(global_add_pool(x, batch))
        return logits


def timed(
    model: nn.Module, graphs: list[Data], flips: int, metric: str = "accuracy"
) -> tuple[float, fgnn.api.AttackResult]:
    with TemporaryDirectory() as empty, patch.dict(os.environ, FGNN_CACHE=empty):
        start = time.process_time()
        result = fgnn.attack(model, graphs, WorstCase(flips=flips), metric=metric)
        return time.process_time() - start, result


def against_prbcd(budgets: list[int]) -> Iterator[tuple[int, float, float, float, float, float]]:
    """For each budget: the clean accuracy, and PyG's and fgnn's seconds and accuracy."""
    torch.set_num_threads(1)
    training, test = fgnn.holdout(fgnn.load_dataset("nci1"))
    model, graphs = fgnn.train(PooledGCN, training, epochs=30), test[:: len(test) // COMPARED]
    for flips in budgets:
        start = time.process_time()
        theirs = sum(_survives_prbcd(model, graph, flips) for graph in graphs) / len(graphs)
        their_seconds = time.process_time() - start
        seconds, ours = timed(model, graphs, flips)
        yield flips, ours.clean_accuracy, their_seconds, seconds, theirs, ours.accuracy


def _survives_prbcd(model: nn.Module, graph: Data, flips: int) -> bool:
    """With PyG's defaults and all pairs in the block. It too spares a graph that is wrong."""
    if model(graph.x, graph.edge_index).argmax() != graph.y:
        return False
    torch.manual_seed(0)
    attack = PRBCDAttack(model, block_size=graph.num_nodes**2, log=False)
    edge_index, _ = attack.attack(graph.x, graph.edge_index, graph.y, flips, torch.tensor([0]))
    return bool(model(graph.x, edge_index).argmax() == graph.y)


def against_exhaustion() -> dict[str, float]:
    """GIN on NCI1: the test tenth at one flip, and its small graphs at two."""
    torch.set_num_threads(1)
    training, test = fgnn.holdout(fgnn.load_dataset("nci1"))
    model, small = fgnn.train(GIN, training), [x for x in test if x.num_nodes <= SMALL]
    seconds, whole = timed(model, test, 1)
    _, ours = timed(model, small, 2)
    assert whole.graphs is not None
    assert ours.graphs is not None
    kept = ours.graphs.graph[ours.graphs.prediction == ours.graphs.label]
    return {
        "seconds": seconds,
        "exact": whole.graphs.exact.mean(),
        "small": len(small),
        "search": ours.accuracy,
        "exhaustive": sum(survives_all(model, small[x], 2) for x in kept) / len(small),
    }


@torch.no_grad()
def survives_all(model: nn.Module, graph: Data, flips: int) -> bool:
    """Whether it is right under every set of up to so many flips, by dense matrices."""
    n = graph.num_nodes
    clean = torch.zeros(n, n, dtype=torch.bool).index_put(
        tuple(graph.edge_index), torch.tensor(True)
    )
    pairs = torch.triu_indices(n, n, 1).T
    for size in range(1, flips + 1):
        for sets in torch.tensor(list(combinations(range(len(pairs)), size))).split(400):
            changed = torch.zeros(len(sets), n, n, dtype=torch.bool)
            changed[torch.arange(len(sets))[:, None], pairs[sets, 0], pairs[sets, 1]] = True
            copy, source, target = (clean ^ changed ^ changed.mT).nonzero().T
            edge_index = torch.stack([source, target]) + copy * n
            batch = torch.arange(len(sets)).repeat_interleave(n)
            logits = model(graph.x.repeat(len(sets), 1), edge_index, batch=batch)
            if (logits.argmax(1) != graph.y).any():
                return False
    return True


def largest_protein() -> dict[str, float]:
    """Five flips by the AUC's search, which never stops early, beside a small graph."""
    graphs = fgnn.load_dataset("proteins")
    model = fgnn.train(GIN, graphs, epochs=3)
    largest = max(graphs, key=lambda x: x.num_nodes)
    other = min((x for x in graphs if x.y != largest.y), key=lambda x: x.num_nodes)
    before = peak_megabytes()
    seconds, _ = timed(model, [largest, other], 5, "auc")
    return {
        "nodes": largest.num_nodes,
        "seconds": seconds,
        "before": before,
        "peak": peak_megabytes(),
    }


if __name__ == "__main__":
    torch.set_num_threads(1)
    print(json.dumps(largest_protein()))
