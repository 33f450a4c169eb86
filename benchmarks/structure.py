"""Structure attacks and defences against DeepRobust. As a command: Metattack on Pubmed."""

import json
import statistics
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from unittest.mock import patch

import numpy as np
import torch

from benchmarks.epoch import median_seconds, prepare
from benchmarks.memory import peak_megabytes
from fgnn.attacks import surrogate
from fgnn.attacks.modification import deeprobust
from fgnn.attacks.modification.metattack import Metattack
from fgnn.attacks.modification.topology import PGD, MinMax
from fgnn.attacks.target import Target
from fgnn.data import published
from fgnn.evaluation import steps
from fgnn.evaluation.filtering import Filter
from fgnn.evaluation.runtime import keep_freed_memory
from fgnn.graph.pairs import no_pairs

RATE = 0.05
Timer = Callable[[Target], float]


class Enough(Exception):
    """Ends one of DeepRobust's loops early."""


def their_iteration(method: str, module: str, count: int) -> Timer:
    """The median of the first iterations, timed where the loop reports its progress."""

    def timer(target: Target) -> float:
        seconds = []

        def timed(steps: Iterable[int], **_: object) -> Iterator[int]:
            for step in islice(steps, count):
                start = time.perf_counter()
                yield step
                seconds.append(time.perf_counter() - start)
            raise Enough

        with (
            patch.object(deeprobust.load(f"global_attack.{module}"), "tqdm", timed),
            suppress(Enough),
        ):
            deeprobust.DeepRobustAttack(RATE, method)(target, np.random.default_rng(0))
        return statistics.median(seconds)

    return timer


def our_flip(target: Target, flips: int = 20) -> float:
    steps = Metattack(RATE).extend(target, np.random.default_rng(0), no_pairs())
    return median_seconds(lambda: next(steps), flips)


def our_iteration(kind: type[PGD]) -> Timer:
    """The mean over a whole attack, its final sampling included."""

    def timer(target: Target) -> float:
        attack, model = kind(RATE), surrogate.trained_gcn(target)
        inputs = target.graph, attack.nodes(target), surrogate.pseudo_labels(model, target)
        return median_seconds(lambda: attack.against(model, *inputs), 1, 0) / attack.iterations

    return timer


def their_training(name: str) -> Timer:
    def timer(target: Target) -> float:
        data, defense = deeprobust.Arrays.of(target), deeprobust.load("defense")
        nodes, features = data.features.shape
        if name == "rgcn":
            model = defense.RGCN(nodes, features, 32, data.classes)
        else:
            model = defense.GCNSVD(features, 16, data.classes)
        inputs = data.features, data.adjacency, data.labels, data.train, data.val
        with deeprobust.quiet():
            return median_seconds(lambda: model.fit(*inputs, verbose=False), 1, 0)

    return timer


def our_training(*overrides: str) -> Timer:
    def timer(target: Target) -> float:
        job, graph = prepare(["dataset=cora", "device=cpu", *overrides])

        def run() -> None:
            # A new filter each time, as one keeps the graphs that it has filtered.
            steps.train(job, Filter(job.recipe), graph)

        return median_seconds(run, 1)

    return timer


COMPARISONS = {
    "Metattack, a flip": (their_iteration("Metattack", "mettack", 2), our_flip),
    "PGD, an iteration": (their_iteration("PGDAttack", "topology_attack", 3), our_iteration(PGD)),
    "Min-Max, an iteration": (
        their_iteration("MinMax", "topology_attack", 3),
        our_iteration(MinMax),
    ),
    "RGCN, 200 epochs": (their_training("rgcn"), our_training("model=rgcn")),
    "GCN-SVD, 200 epochs": (their_training("svd"), our_training("model=gcn", "defense=svd")),
}


def compare(name: str, rounds: int) -> list[float]:
    """DeepRobust's median seconds, then fgnn's. They share a process, and so its allocator."""
    target = one_thread_on("cora")
    times = [[timer(target) for timer in COMPARISONS[name]] for _ in range(rounds)]
    return [statistics.median(side) for side in zip(*times, strict=True)]


def one_thread_on(dataset: str) -> Target:
    keep_freed_memory()
    torch.set_num_threads(1)
    return Target.of(published.load(dataset))


if __name__ == "__main__":
    print(json.dumps({"seconds": our_flip(one_thread_on("pubmed"), 3), "peak": peak_megabytes()}))
