"""Whether each kind of change reaches a user's model, and a poison its loss.

Renumbered nodes make a graph new to any cache, wherever that is kept and whatever its key. So a
model that derives all from its arguments answers alike on a changed graph and on a renumbered copy.
"""

import torch
from torch import Tensor, nn

from fgnn.errors import NotApplicableError
from fgnn.foreign import copy_of, seeded
from fgnn.graph import Graph
from fgnn.limits import raise_if_device_fault
from fgnn.models import probes
from fgnn.models.base import auxiliary_losses, loss_of
from fgnn.threats.injection import Injection, inject

MISSED = 0.05  # the share of an effect that may depend on the numbering, as through ties
NOISE = 3  # times the difference between two numberings that are both new
NEW_NODES = 8
# The seeds of two numberings for each trial. A cache must have met them in no other.
_SEEDS = {"features": (100, 101), "edges": (102, 103)}


def check_forgets(model: nn.Module, graph: Graph, name: str) -> None:
    """A cache outside the `model` may be keyed by the edges alone, or by the features alone."""
    other_features = graph.with_features(graph.dense_x.roll(1, 0))
    for part, changed in (("features", other_features), ("edges", probes.rewired(graph))):
        if _misses(model, graph, changed, _SEEDS[part]):
            raise NotApplicableError(
                f"When only the {part} change, {name} still uses what it has made of the earlier "
                "ones, so it would seem more robust than it is. Remove the cache from its class, "
                "module or disk, or give the code that fills it as `transform`."
            )


def check_hears_new_nodes(model: nn.Module, graph: Graph, name: str) -> None:
    """Injected nodes are numbered last, which a real attacker's need not be."""
    if not _ignores_order(model := copy_of(model), graph):
        return
    old, *donors = (probes.node_order(graph, seed)[:NEW_NODES] for seed in range(3))
    edges = torch.stack([torch.arange(len(old), device=graph.device), old])
    larger = [inject(graph, Injection(graph.dense_x[x], edges)) for x in donors]
    last = [probes.trial_output(model, x)[old] for x in larger]
    anywhere = [_renumbered_output(model, x, 0)[old] for x in larger]
    heard, expected = ((first - second).norm() for first, second in (last, anywhere))
    if heard < expected / 2 and not probes.is_same(*anywhere):
        raise NotApplicableError(
            f"{name} treats the nodes after the first {graph.num_nodes:,} unlike the others, so "
            "injected ones would seem harmless. Let its forward take the number of nodes from x."
        )


def check_loss_forgets(
    model: nn.Module, graph: Graph, nodes: Tensor, labels: Tensor, name: str
) -> None:
    """A loss may read pseudo-labels or edges of the clean graph, where `forward` reads none.

    Args:
        model: The model, with its own loss.
        graph: The clean graph.
        nodes: The training nodes.
        labels: Their classes.
        name: That of the model, for the message.
    """
    if not _ignores_order(model := copy_of(model), graph):
        return
    order = probes.node_order(graph, 0)
    try:
        first, again = (_loss_gradient(model, graph, nodes, labels, seed) for seed in (0, 1))
        other = _loss_gradient(model, graph.subgraph(order), order.argsort()[nodes], labels, 0)
    except Exception as error:  # as when it needs what only the training mode computes
        raise_if_device_fault(error)
        return
    if (other - first).norm() > max(MISSED * first.norm(), NOISE * (again - first).norm()):
        raise NotApplicableError(
            f"The loss of {name} reads stored values for each node or edge, such as pseudo-labels "
            "of the clean graph, which no poison reaches. So it would seem more robust than it "
            "is. Let it derive them from the graph that it is given."
        )


def _misses(model: nn.Module, graph: Graph, changed: Graph, seeds: tuple[int, int]) -> bool:
    """Whether the answer on the `changed` graph, just after `graph`, is not that on a new copy."""
    before, after = (probes.trial_output(model, x) for x in (graph, changed))
    fresh = _renumbered_output(model, changed, seeds[0])
    if probes.is_same(after, fresh):
        return False
    noise = (_renumbered_output(model, changed, seeds[1]) - fresh).norm()
    return bool((after - fresh).norm() > max(MISSED * (fresh - before).norm(), NOISE * noise))


def _ignores_order(model: nn.Module, graph: Graph) -> bool:
    return probes.is_same(probes.trial_output(model, graph), _renumbered_output(model, graph, 0))


def _renumbered_output(model: nn.Module, graph: Graph, seed: int) -> Tensor:
    """[nodes, classes] on a renumbered copy, in the order of `graph`."""
    order = probes.node_order(graph, seed)
    return probes.trial_output(model, graph.subgraph(order))[order.argsort()]


def _loss_gradient(
    model: nn.Module, graph: Graph, nodes: Tensor, labels: Tensor, seed: int
) -> Tensor:
    """For all weights, without dropout. The loss itself says little before the training."""
    model = copy_of(model).eval()
    weights = [x for x in model.parameters() if x.requires_grad]
    with seeded(seed), torch.enable_grad():
        loss = loss_of(model, graph, nodes, labels)
        loss = sum((term() for term in auxiliary_losses(model)), loss)
        return torch.cat(
            [x.flatten() for x in torch.autograd.grad(loss, weights, materialize_grads=True)]
        )
