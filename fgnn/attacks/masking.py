"""A victim's gradient for the features, and whether it is masked, which fails an attack."""

from collections.abc import Callable

import torch
from torch import Tensor

from fgnn.attacks.base import ModelAttack
from fgnn.attacks.target import Target
from fgnn.graph import Graph
from fgnn.graph.rows import rows_of, with_rows
from fgnn.training.victim import Victim

MAX_ENTRIES = 10**8  # of the features, which the trial makes dense
NO_GRADIENT = (
    "The model's gradient for the features is zero at most of the attacked nodes, as after a "
    "saturated softmax or rounding. Let it return logits, or compare with the transferred attack."
)


def feature_gradient(
    victim: Victim, graph: Graph, nodes: Tensor, loss: Callable[[Tensor], Tensor]
) -> Tensor:
    """[nodes, features]: that of a `loss` of all logits. It is 0 where missing or not finite."""
    x = rows_of(graph.x, nodes).requires_grad_()
    value = loss(victim.logits(graph.with_features(with_rows(graph.x, nodes, x))))
    if not value.requires_grad:
        return torch.zeros_like(x)
    (gradient,) = torch.autograd.grad(value, x, materialize_grads=True)
    return gradient.nan_to_num(0, 0, 0)


def is_masked(victim: Victim, graph: Graph, nodes: Tensor) -> bool:
    """Whether the margins of a frozen `victim` at `nodes` have no gradient for most of them."""

    def total_margin(logits: Tensor) -> Tensor:
        return victim.task.margins(logits[nodes], victim.task.predictions(logits[nodes])).sum()

    return 2 * int(feature_gradient(victim, graph, nodes, total_margin).any(1).sum()) < len(nodes)


def feature_gradient_flags(attack: ModelAttack, target: Target) -> dict[str, dict[str, str]]:
    """For the record of a white-box `attack`: the flag `no_gradient`, or nothing."""
    victim, graph = target.victim, target.graph
    if victim is None or not attack.white_box or graph.num_nodes * graph.num_features > MAX_ENTRIES:
        return {}
    victim = victim.differentiable()
    graph, nodes = graph.to(victim.device), attack.targets(target).to(victim.device)
    with victim.frozen():
        return {"flags": {"no_gradient": NO_GRADIENT}} if is_masked(victim, graph, nodes) else {}
