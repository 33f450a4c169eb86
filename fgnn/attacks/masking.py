"""Notice when a victim's gradient for the features is masked, so that an attack on them fails."""

import torch

from fgnn.attacks.base import ModelAttack
from fgnn.attacks.target import Target

MAX_ENTRIES = 10**8  # of the features, which the trial makes dense
NO_GRADIENT = (
    "The model's gradient for the features is zero at most of the attacked nodes, as after a "
    "saturated softmax or rounding. Let it return logits, or compare with the transferred attack."
)


def feature_gradient_flags(attack: ModelAttack, target: Target) -> dict[str, dict[str, str]]:
    """For the record of a white-box `attack`: the flag `no_gradient`, or nothing."""
    victim, graph = target.victim, target.graph
    if victim is None or not attack.white_box or graph.num_nodes * graph.num_features > MAX_ENTRIES:
        return {}
    victim = victim.differentiable()
    graph, nodes = graph.to(victim.device), attack.targets(target).to(victim.device)
    x = graph.dense_x.clone().requires_grad_()
    with victim.frozen():
        logits = victim.logits(graph.with_features(x), nodes)
        (gradient,) = torch.autograd.grad(
            target.task.margins(logits, target.task.predictions(logits)).sum() + 0 * x.sum(), x
        )
    is_reached = gradient[nodes].nan_to_num(0).any(1)
    return {} if 2 * is_reached.sum() >= len(nodes) else {"flags": {"no_gradient": NO_GRADIENT}}
