"""DICE (Waniek et al., 2018): delete internally, connect externally."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from fgnn.attacks.modification.flips import FlipAttack
from fgnn.attacks.target import Target
from fgnn.data.dataset import UNLABELLED
from fgnn.graph.pairs import draw_pairs, pair_keys
from fgnn.threats.edges import Flips


class DICE(FlipAttack):
    """DICE (Waniek et al., 2018): delete edges inside classes, and connect nodes between them.

    Of Δ flips, Binomial(Δ, ½) are random deletions, and the rest random additions. By its
    definition it reads every label, those of the test nodes too. It leaves unlabelled nodes alone,
    as their edges are neither inside a class nor between two.
    """

    needs_symmetry = True

    def sees_test_labels(self) -> bool:
        return True

    def resolve_settings(self, target: Target) -> dict[str, Any]:
        inside, _, absent = _edges_by_class(target)
        self.check_budget(inside.shape[1] + absent, target.graph)
        return {}

    def __call__(self, target: Target, rng: np.random.Generator) -> Flips:
        budget, n = self.budget(target.graph), target.graph.num_nodes
        inside, between, absent = _edges_by_class(target)
        # Where one kind of pair runs out, the other makes up the budget.
        deletions = int(np.clip(rng.binomial(budget, 0.5), budget - absent, inside.shape[1]))
        deleted = inside[:, rng.choice(inside.shape[1], deletions, replace=False)]
        additions = budget - deletions
        drawn = draw_pairs(target.labels.numpy(), additions + between.shape[1], False, rng)
        added = drawn[:, ~torch.isin(pair_keys(drawn, n), pair_keys(between, n))]
        return Flips(torch.cat([deleted, added[:, :additions]], dim=1))


def _edges_by_class(target: Target) -> tuple[Tensor, Tensor, int]:
    """The edges inside classes, those between them, and the count of absent pairs between them."""
    labelled, pairs = target.labels != UNLABELLED, target.graph.pairs
    pairs, sizes = pairs[:, labelled[pairs].all(0)], target.labels[labelled].bincount()
    same = target.labels[pairs[0]] == target.labels[pairs[1]]
    possible = int(sizes.sum() ** 2 - (sizes**2).sum()) // 2
    return pairs[:, same], pairs[:, ~same], possible - int((~same).sum())
