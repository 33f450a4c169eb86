"""Nettack against DeepRobust's. As a command, with a dataset: fgnn's alone, and its memory."""

import json
import sys
import time
from types import SimpleNamespace

import numpy as np

from benchmarks.memory import peak_megabytes
from benchmarks.structure import one_thread_on
from fgnn.attacks.modification import deeprobust
from fgnn.attacks.target import Target
from fgnn.attacks.targeted.base import Turn
from fgnn.attacks.targeted.linear import WIDTH, LinearSurrogate, trained_surrogate
from fgnn.attacks.targeted.nettack import greedy_flips
from fgnn.data import published
from fgnn.graph.pairs import no_pairs

FLIPS = 3

Timed = tuple[float, list[list[int]]]  # processor seconds a flip, and each target's partners


def ours(target: Target, model: LinearSurrogate, labels: dict[int, int]) -> Timed:
    start, found = time.process_time(), []
    own_logits = model.own_logits(target.graph)
    for node, label in labels.items():
        found.append(greedy_flips(Turn(target.graph, node, FLIPS, no_pairs()), own_logits, label))
    return (time.process_time() - start) / FLIPS / len(labels), [x.tolist() for x in found]


def theirs(target: Target, model: LinearSurrogate, labels: dict[int, int]) -> Timed:
    """Its first call compiles, and is not timed."""
    kind, data = deeprobust.load("targeted_attack").Nettack, deeprobust.Arrays.of(target)
    sizes = {"nclass": data.classes, "nfeat": data.features.shape[1], "hidden_sizes": [WIDTH]}
    surrogate = SimpleNamespace(gc1=model.first, gc2=model.second, **sizes)

    def partners(node: int, flips: int) -> list[int]:
        attack = kind(surrogate, nnodes=target.graph.num_nodes)
        with deeprobust.quiet():
            attack.attack(data.features, data.adjacency, labels, node, flips, verbose=False)
        return [int(partner) for _, partner in attack.structure_perturbations]

    partners(next(iter(labels)), 1)
    start = time.process_time()
    found = [partners(node, FLIPS) for node in labels]
    return (time.process_time() - start) / FLIPS / len(labels), found


def inputs(name: str, count: int) -> tuple[Target, LinearSurrogate, dict[int, int]]:
    """The graph, one surrogate for both sides, and so many test nodes with their labels."""
    target, labels = one_thread_on(name), published.load(name).labels
    model = trained_surrogate(target, np.random.default_rng(0))
    return target, model, {node: int(labels[node]) for node in target.split.test[:count].tolist()}


if __name__ == "__main__":
    given = inputs(sys.argv[1], 20)
    before = peak_megabytes()
    seconds, _ = ours(*given)
    print(json.dumps({"seconds": seconds, "before": before, "peak": peak_megabytes()}))
