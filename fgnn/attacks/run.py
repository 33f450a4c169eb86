"""Carry out any attack: take it from the cache or compute it, check it, and apply it."""

from dataclasses import dataclass
from typing import Any

from fgnn.attacks.base import Attack, ModelAttack, threat_of
from fgnn.attacks.cache import cached_perturbation
from fgnn.attacks.masking import feature_gradient_flags
from fgnn.attacks.new_edges import with_chosen_values
from fgnn.attacks.target import Target
from fgnn.graph import Graph
from fgnn.graph.fingerprint import fingerprint, graph_tensors
from fgnn.graph.pairs import no_pairs
from fgnn.threats import FlipsAtTargets
from fgnn.threats.edges import Flips
from fgnn.threats.graphs import GraphChanges
from fgnn.threats.targets import TargetedFlips


@dataclass(frozen=True)
class Attacked:
    """The attacked graph, what the result records of it, and the changes to targets or graphs."""

    graph: Graph
    record: dict[str, Any]
    targeted: TargetedFlips | None = None
    of_graphs: GraphChanges | None = None


def run_attack(attack: Attack | None, target: Target, seed: int) -> Attacked:
    """Attack `target` with that `seed`, within the threat model of `attack`."""
    threat, graph, perturbation = threat_of(attack, target), target.graph, Flips(no_pairs())
    record: dict[str, Any] = {"budget": threat.budget, "spent": 0, "source": "none"}
    if attack is not None and threat.budget > 0:
        if "edges" in threat.changes:
            target = with_chosen_values(target, seed)
            graph = target.graph
            if graph.attributes and (values := graph.attributes.new_edges):
                record["new_edges"] = {name: x.tolist() for name, x in values.items()}
        perturbation = cached_perturbation(attack, target, seed)
        graph = threat.apply(graph, perturbation).like(graph)
        record |= {"spent": threat.spent(perturbation), "source": "computed"}
        record |= threat.notes(perturbation)
        if isinstance(attack, ModelAttack) and "features" in attack.differentiates:
            record |= feature_gradient_flags(attack, target)
    if threat.knows_labels:
        record["sees_test_labels"] = True
    record["fingerprint"] = fingerprint(*graph_tensors(graph))
    if not isinstance(threat, FlipsAtTargets):
        of_graphs = perturbation if isinstance(perturbation, GraphChanges) else None
        return Attacked(graph, record, of_graphs=of_graphs)
    # Targets without a budget are still targets, whose clean score is wanted.
    targeted = threat.checked(target.graph, perturbation)
    return Attacked(graph, record | {"targets": len(targeted.targets.nodes)}, targeted)
