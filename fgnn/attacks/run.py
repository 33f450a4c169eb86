"""Carry out any attack: take it from the cache or compute it, check it, and apply it."""

from dataclasses import dataclass
from functools import singledispatch
from typing import Any

import torch

from fgnn.attacks.base import Attack, ModelAttack, ThreatModelError, cache_entry, call_checked
from fgnn.attacks.features import FeatureAttack, apply_shift, largest_shift
from fgnn.attacks.injection.attack import InjectionAttack
from fgnn.attacks.injection.nodes import Injection, apply_injection
from fgnn.attacks.masking import feature_gradient_flags
from fgnn.attacks.modification.cache import cached_flips
from fgnn.attacks.modification.flips import FlipAttack, Flips, apply_flips, no_pairs
from fgnn.attacks.target import Target
from fgnn.attacks.targeted.base import TargetedAttack, is_targeted
from fgnn.attacks.targeted.budget import TargetedFlips
from fgnn.cache import Arrays
from fgnn.graph import Graph
from fgnn.graph.features import feature_box


@dataclass(frozen=True)
class Attacked:
    """The attacked graph, what the result records of it, and a targeted attack's flips."""

    graph: Graph
    record: dict[str, Any]
    targeted: TargetedFlips | None = None


def run_attack(attack: Attack | None, target: Target, seed: int) -> Attacked:
    if is_targeted(attack):
        return _aim(attack, target, seed)
    budget = 0 if attack is None else attack.budget(target.graph)
    if budget == 0:
        return Attacked(target.graph, {"budget": 0, "spent": 0, "source": "none"})
    attacked = _perturb(attack, target, seed)
    record: dict[str, Any] = {"budget": budget, "source": "computed"}
    if attack is not None and attack.sees_test_labels():
        record["sees_test_labels"] = True
    return Attacked(attacked.graph, record | attacked.record)


def _aim(attack: TargetedAttack, target: Target, seed: int) -> Attacked:
    """Targets without a budget are still targets, whose clean accuracy is wanted."""
    chosen = target.chosen_nodes()
    budget = int(chosen.budgets.sum())
    flips = cached_flips(attack, target, seed) if budget else Flips(no_pairs(), "none")
    checked = TargetedFlips(target.graph, chosen, flips.pairs.cpu())
    record: dict[str, Any] = {"budget": budget, "spent": flips.pairs.shape[1]}
    record |= {"source": flips.source, "targets": len(chosen.nodes)}
    if attack.sees_test_labels() and (budget or attack.target_nodes == "margin"):
        record["sees_test_labels"] = True
    return Attacked(checked.together(), flips.notes | record, checked)


@singledispatch
def _perturb(attack: object, target: Target, seed: int) -> Attacked:
    raise ThreatModelError(f"{type(attack).__name__} belongs to no family of attacks.")


@_perturb.register
def _flip(attack: FlipAttack, target: Target, seed: int) -> Attacked:
    flips = cached_flips(attack, target, seed)
    graph = apply_flips(target.graph, flips, attack.budget(target.graph))
    return Attacked(graph, {"spent": flips.pairs.shape[1], "source": flips.source} | flips.notes)


@_perturb.register
def _inject(attack: InjectionAttack, target: Target, seed: int) -> Attacked:
    limits = attack.threat_model(target)

    def compute() -> Arrays:
        injection = call_checked(attack, target, seed)
        apply_injection(target.graph, injection, limits)  # what it refuses is not kept
        return {key: x.detach().numpy() for key, x in vars(injection).items()}

    arrays = cache_entry(attack, target, seed).get(compute)
    injection = Injection(**{key: torch.from_numpy(x) for key, x in arrays.items()})
    record = {
        "spent": injection.edges.shape[1],
        "nodes": len(injection.features),
        "most_edges": int(injection.edges[0].bincount(minlength=1).max()),
        "feature_range": feature_box(injection.features) if len(injection.features) else None,
    }
    graph = apply_injection(target.graph, injection, limits)
    return Attacked(graph, record | _flags(attack, target))


@_perturb.register
def _shift(attack: FeatureAttack, target: Target, seed: int) -> Attacked:
    """It is quick, and its outcome is as large as the dense features, so it is not cached."""
    shift = call_checked(attack, target, seed)
    graph = apply_shift(target.graph, shift, attack.epsilon, attack.norm)
    return Attacked(graph, {"spent": largest_shift(shift, attack.norm)} | _flags(attack, target))


def _flags(attack: ModelAttack, target: Target) -> dict[str, Any]:
    return feature_gradient_flags(attack, target) if "features" in attack.differentiates else {}
