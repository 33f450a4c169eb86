"""Flips that were made for other models, kept in a file and tried on this one."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fgnn.attacks.modification.ensemble.flags import SPENT
from fgnn.attacks.modification.flips import FlipAttack
from fgnn.attacks.target import Target
from fgnn.errors import DataError, NotApplicableError
from fgnn.graph import Graph
from fgnn.graph.fingerprint import fingerprint
from fgnn.storage import ROOT, is_intact, write_atomically
from fgnn.threats.edges import Flips, apply_flips

PUBLISHED = ROOT / "docs/results/leaderboard_flips.npz"


@dataclass(frozen=True)
class Transfer(FlipAttack):
    """The most harmful of the stored flips for this graph and its test nodes.

    Each source, which is usually another model, offers its largest set within the budget. Each set
    is scored on the victim with the test labels, and `members` in the result has what it left.

    Attributes:
        file: One that `fgnn flips` has written. By default the flips that the ensemble of fgnn 0.1
            made for 23 models, on Mujkanovic's splits of Cora and Citeseer and on Chameleon.
    """

    needs_symmetry = True

    protocol, differentiates = "evasion", ()
    caches_parts = True  # it has none: scoring is as quick as the cache

    file: str | None = None

    @property
    def path(self) -> Path:
        return PUBLISHED if self.file is None else Path(str(self.file)).expanduser()

    def sees_test_labels(self) -> bool:
        return True

    def sees_victim(self) -> bool:
        return True

    def is_made_for_victim(self) -> bool:
        return False

    def resolve_settings(self, target: Target) -> dict[str, Any]:
        if not (offers := self._offers(target)):
            raise NotApplicableError(
                f"{self.path.name} has no flips for this graph and split within rate={self.rate}. "
                "Store some with `fgnn flips`, and name that `file`."
            )
        # Of the offers alone, so that flips for other graphs can join the file without a rerun.
        return {"flips_hash": fingerprint(*offers.values())}

    def __call__(self, target: Target, rng: np.random.Generator) -> Flips:
        offers, nodes, left = self._offers(target), target.split.test, {}
        for source, pairs in offers.items():
            graph = apply_flips(target.graph, Flips(pairs), pairs.shape[1])
            outputs = target.outputs(graph)[nodes]
            left[source] = round(target.task.score(outputs, target.labels[nodes]), 6)
        worst = min(left, key=left.__getitem__)
        notes: dict[str, Any] = {"member": worst, "members": left}
        most, budget = max(x.shape[1] for x in offers.values()), self.budget(target.graph)
        if most < SPENT * budget:
            notes["flags"] = {
                "budget_unspent": f"The largest set in {self.path.name} that fits has only "
                f"{most:,} of {budget:,} flips, so the accuracy is that of a lower rate."
            }
        return Flips(offers[worst], "stored", notes)

    def _offers(self, target: Target) -> dict[str, Tensor]:
        budget, offers = self.budget(target.graph), {}
        stored = read_flips(self.path, setting_of(target.graph, target.split.test))
        for (_, made_for, source), pairs in sorted(stored.items()):
            if made_for <= budget:
                offers[source] = pairs
        return offers


# The graph and its test nodes, the budget for which the flips were made, and their source.
Key = tuple[str, int, str]


def setting_of(graph: Graph, test_nodes: Tensor) -> str:
    return fingerprint(graph.pairs, test_nodes.sort().values)


def read_flips(path: Path, setting: str = "") -> dict[Key, Tensor]:
    """The pairs [2, flips] in a file: all, or those of one `setting`."""
    remedy = "Give a file that `fgnn flips` has written."
    if not is_intact(path):
        raise DataError(f"{path} is missing or damaged. {remedy}")
    try:
        with np.load(path) as arrays:
            names = {name: name.split(" ", 2) for name in arrays if name.startswith(setting)}
            return {
                (own, int(budget), source): torch.from_numpy(arrays[name].astype(np.int64))
                for name, (own, budget, source) in names.items()
            }
    except ValueError as error:
        raise DataError(f"{path} holds other arrays than flips. {remedy}") from error


def add_flips(path: Path, flips: Iterable[tuple[Key, Tensor]]) -> None:
    """Add to the file, or begin it. A set with a known key takes the place of the earlier one."""
    stored = (read_flips(path) if path.exists() else {}) | dict(flips)
    arrays: dict[str, Any] = {
        " ".join(map(str, key)): pairs.numpy().astype(
            np.min_scalar_type(pairs.numpy().max(initial=0))
        )
        for key, pairs in sorted(stored.items())
    }
    with write_atomically(path) as file:
        np.savez_compressed(file, **arrays)
