"""The studies of docs/results/record.md, on Cora with hidden targets. Prints docs/speed/record.csv.

python -m benchmarks.record [STUDY ...]
"""

import csv
import sys
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any
from unittest.mock import patch

import torch
from torch_geometric.data import Data

import fgnn
from fgnn.attacks import PRBCD, BitFlips, WorstCase
from fgnn.data.convert import from_data
from fgnn.defenses import GPRGAE, AdversarialEdges, SelfTraining
from fgnn.defenses.gpr_gae import Purified
from fgnn.models import GCN, GPRGNN, RUNG, FallbackMLP, FractionalGNN, RobustAggregation, TaughtMLP

Rows = Iterator[tuple[str, int, str, float]]  # the victim, the split, the attack and the accuracy

ENSEMBLE = WorstCase(0.1, relative_to="targets")
BLOCK = PRBCD(0.1, relative_to="targets", block_size=10_000, iterations=100)
NARROW = GPRGAE(width=16)


def fractional_rung(in_channels: int, out_channels: int) -> FractionalGNN:
    return FractionalGNN(in_channels, out_channels, RobustAggregation(12.0), fgnn.Solver(0.6, 4, 1))


DESIGNS: dict[str, dict[str, Any]] = {
    "fallback_mlp": {"model": FallbackMLP},
    "self-trained rung": {"model": RUNG, "defense": SelfTraining()},
    "self-trained rung behind gpr_gae": {"model": RUNG, "defense": [NARROW, SelfTraining()]},
    "self-trained f_rung": {
        "model": fractional_rung,
        "defense": SelfTraining(),
        "weight_decay": 0.01,
    },
    "adversarially self-trained gprgnn": {
        "model": GPRGNN,
        "defense": AdversarialEdges(steps=5, block_size=5000, self_training=True),
    },
}


def hidden(split: int, part: str = "test") -> tuple[Data, Data]:
    """The graph to train on and the one to attack. With `val`, the targets are half of those."""
    data = fgnn.load_dataset("cora", split_seed=split)
    if part == "val":
        data.y[data.test_mask] = -1
        data.test_mask = data.val_mask & (data.val_mask.cumsum(0) % 2 == 0)
        data.val_mask &= ~data.test_mask
    return fgnn.holdout(data, split)


def accuracy(model: Any, data: Data) -> float:
    right = model(data.x, data.edge_index).argmax(1) == data.y
    return float(right[data.test_mask].float().mean())


def certified(model: Any, data: Data) -> float:
    """The share of the targets that a `FallbackMLP` gets right whatever the edges."""
    right = model(data.x, data.edge_index).argmax(1) == data.y
    return float((right & model.sure(from_data(data).graph))[data.test_mask].float().mean())


def focused(model: Any, data: Data, flips: int, seed: int) -> float:
    """What the ensemble leaves if it aims so many `flips` only at the targets that can be lost."""
    exposed, right = data.clone(), model(data.x, data.edge_index).argmax(1) == data.y
    exposed.test_mask = data.test_mask & right & ~model.sure(from_data(data).graph)
    attack = WorstCase((flips + 0.5) / (data.num_edges // 2))
    attacked = fgnn.attack(model, exposed, attack, seed=seed).data
    attacked.test_mask = data.test_mask
    return accuracy(model, attacked)


def designs() -> Rows:
    """Each design on validation nodes, of a split that the leaderboard does not use."""
    training, data = hidden(split := 100, "val")
    for name, design in DESIGNS.items():
        model = fgnn.train(data=training, seed=split, **design)
        yield name, split, "none", accuracy(model, data)
        yield name, split, "worst_case", fgnn.attack(model, data, ENSEMBLE, seed=split).accuracy


def winner() -> Rows:
    """The winner and two models that read no edge, on the leaderboard's splits."""
    victims = {
        "fallback_mlp": FallbackMLP,
        "fallback_mlp threshold=0": partial(FallbackMLP, threshold=0),
        "taught_mlp": TaughtMLP,
    }
    for split in range(5):
        training, data = hidden(split)
        for name, build in victims.items():
            model = fgnn.train(build, training, seed=split)
            attack = partial(fgnn.attack, model, data, seed=split)
            yield name, split, "none", accuracy(model, data)
            yield name, split, "bit_flips", attack(BitFlips(flips=3)).accuracy
            if build is FallbackMLP:
                ensemble = attack(ENSEMBLE)
                yield name, split, "worst_case", ensemble.accuracy
                flips = ensemble.perturbation["budget"]
                yield name, split, "focused", focused(model, data, flips, split)
                yield name, split, "certified", certified(model, data)


def more_splits() -> Rows:
    """The winner's clean accuracy and its certificate, which need no attack."""
    for split in range(5, 25):
        training, data = hidden(split)
        model = fgnn.train(FallbackMLP, training, seed=split)
        yield "fallback_mlp", split, "none", accuracy(model, data)
        yield "fallback_mlp", split, "certified", certified(model, data)


def as_the_authors(model: Any, data: Data, attack: PRBCD, seed: int) -> float:
    """What `attack` leaves if scores replace the weights. On whole edges that changes nothing."""
    model = deepcopy(model)
    model.replaces_weights = True  # or the cache would answer with the other attack's flips
    with patch.object(Purified, "reweigh", lambda _, given, scores: given.with_values(scores)):
        return fgnn.attack(model, data, attack, seed=seed).accuracy


def gpr_gae() -> Rows:
    """A GCN behind a narrow GPR-GAE, under the authors' kind of attack and under sound ones."""
    for split in range(3):
        training, data = hidden(split)
        model, name = fgnn.train(GCN, training, defense=NARROW, seed=split), "gcn behind gpr_gae"
        attack = partial(fgnn.attack, model, data, seed=split)
        yield name, split, "none", accuracy(model, data)
        for block in (BLOCK, replace(BLOCK, rate=0.5)):
            kind = f"prbcd at {block.rate:.0%}"
            yield name, split, f"{kind}, replacing", as_the_authors(model, data, block, split)
            yield name, split, f"{kind}, multiplying", attack(block).accuracy
        yield name, split, "worst_case", attack(ENSEMBLE).accuracy


def wide_gpr_gae() -> Rows:
    """The authors' width, with fewer epochs and a short attack, as a pass takes half a second."""
    (training, data), name = hidden(0), "gcn behind gpr_gae"
    model = fgnn.train(GCN, training, defense=GPRGAE(epochs=600))
    block = replace(BLOCK, rate=0.5, iterations=30)
    yield name, 0, "none", accuracy(model, data)
    yield name, 0, "prbcd at 50%, multiplying", fgnn.attack(model, data, block).accuracy
    yield name, 0, "prbcd at 50%, replacing", as_the_authors(model, data, block, 0)


STUDIES = {x.__name__: x for x in (designs, winner, more_splits, gpr_gae, wide_gpr_gae)}


def main(*names: str) -> None:
    if unknown := set(names) - set(STUDIES):
        raise SystemExit(f"Unknown study {unknown.pop()}: choose from {', '.join(STUDIES)}.")
    torch.set_num_threads(1)
    table = csv.writer(sys.stdout, lineterminator="\n")
    table.writerow(["study", "victim", "split", "attack", "accuracy"])
    for name in names or STUDIES:
        for *row, score in STUDIES[name]():
            table.writerow([name, *row, f"{100 * score:.2f}"])
            sys.stdout.flush()


if __name__ == "__main__":
    main(*sys.argv[1:])
