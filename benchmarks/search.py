"""The ensemble and its queries, in processor time on one thread."""

import json
import os
import sys
import tempfile
import time
from collections.abc import Callable
from statistics import median
from typing import Any

import torch

import fgnn
from benchmarks.annealer import anneal
from benchmarks.memory import peak_megabytes
from fgnn.attacks import WorstCase
from fgnn.attacks.modification.candidates import Candidates
from fgnn.data.convert import from_data, to_data
from fgnn.data.inductive import prepare_gosch
from fgnn.models import GCN
from fgnn.models.changes import Edges
from fgnn.models.queries import Queries
from fgnn.tasks import NODES
from fgnn.tasks.examples import examples_of
from fgnn.threats.edges import Flips, apply_flips
from fgnn.training.loop import train
from fgnn.training.settings import Training
from fgnn.training.victim import Victim

MOVES_PER_FLIP, MOVES = 8000, (200_000, 2_000_000)  # of the annealer


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    start = time.process_time()
    return work(), time.process_time() - start


@torch.no_grad()
def query_seconds(kind: type[torch.nn.Module], rounds: int) -> tuple[float, float]:
    """For a graph with 150 flips on Cora: building it for a whole pass, and `Queries`."""
    torch.set_num_threads(1)
    data = from_data(fgnn.load_dataset("cora"))
    model: Any = kind(data.graph.num_features, data.num_classes).eval()
    candidates, nodes = Candidates(data.graph), data.split.test
    keys = [candidates.uniform(150).unique()[1:] for _ in range(50)]
    pairs, edges = [candidates.pairs(x).numpy() for x in keys], Edges.of(data.graph, 1.0)
    queries = Queries(model, data.graph)
    sides = (
        lambda: [model.logits(candidates.flipped(x), nodes) for x in keys],
        lambda: list(queries.after(edges, pairs, nodes)),
    )
    seconds = [[timed(side)[1] / len(keys) for side in sides] for _ in range(1 + 3 * rounds)]
    whole, cheap = map(median, zip(*seconds[1:], strict=True))
    return whole, cheap


def against_annealer(name: str, rates: list[float]) -> list[tuple[int, float, float, float, int]]:
    """For each rate on a GCN: the flips, the clean accuracy, and what the annealer and the ensemble
    leave, with the annealer's moves."""
    torch.set_num_threads(1)
    data = fgnn.load_dataset(name)
    dataset, rows = from_data(data), []
    model: Any = fgnn.train(GCN, data)
    nodes, labels = dataset.split.test, dataset.labels[dataset.split.test]
    for rate in rates:
        result = fgnn.attack(model, data, WorstCase(rate))
        flips = result.perturbation["budget"]
        moves = min(max(MOVES_PER_FLIP * flips, MOVES[0]), MOVES[1])
        pairs = anneal(model, dataset.graph, nodes, labels, flips, moves)
        outputs = Victim(model).outputs(apply_flips(dataset.graph, Flips(pairs), flips))
        left = NODES.score(outputs[nodes], labels)
        rows.append((flips, result.clean_accuracy, left, result.accuracy, moves))
    return rows


def on_evas_split(
    seed: int, cases: list[tuple[float, int | None]]
) -> list[tuple[float, float, int]]:
    """For each rate of the edges at the hidden test nodes of Cora-ML, and each effort: a GCN's
    clean accuracy, what the ensemble leaves, and its queries."""
    torch.set_num_threads(1)
    torch.manual_seed(seed)
    dataset = prepare_gosch(from_data(fgnn.load_dataset("cora_ml")), seed)
    model = GCN(dataset.graph.num_features, dataset.num_classes, hidden=64)
    examples = examples_of(dataset.graph, dataset.split, dataset.labels, inductive=True)
    train(model, *examples, Training(monitor="val_loss"))
    data = to_data(dataset, dataset.graph)
    attacks = [WorstCase(rate, relative_to="targets", effort=effort) for rate, effort in cases]
    results = [fgnn.attack(model.eval(), data, attack) for attack in attacks]
    return [(x.clean_accuracy, x.accuracy, x.perturbation["queries"]) for x in results]


def large() -> dict[str, float]:
    """The ensemble at 1% of 1.2 million edges, on a GCN, with an empty cache."""
    torch.set_num_threads(1)
    data = fgnn.load_dataset("synthetic", nodes=170_000, edges=1_200_000, homophily=0.6)
    model = fgnn.train(GCN, data, epochs=50)
    with tempfile.TemporaryDirectory() as os.environ["FGNN_CACHE"]:
        result, seconds = timed(lambda: fgnn.attack(model, data, WorstCase(0.01)))
    found = {"clean": result.clean_accuracy, "accuracy": result.accuracy, "seconds": seconds}
    return found | {"spent": result.perturbation["spent"], "peak": peak_megabytes()}


if __name__ == "__main__":
    json.dump(large(), sys.stdout)
