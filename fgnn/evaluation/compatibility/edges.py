"""Whether changed edges reach the model as its owner would hand them over."""

import torch
from torch import nn

from fgnn.attacks.targeted.base import is_targeted
from fgnn.defenses.gnnguard import GNNGuard
from fgnn.errors import NotApplicableError
from fgnn.evaluation.compatibility import stored
from fgnn.evaluation.scenario import Scenario
from fgnn.foreign import copy_of
from fgnn.graph import Graph
from fgnn.graph.attributes import Attributes
from fgnn.models import probes
from fgnn.threats.injection import Injection, inject


def check_direction(job: Scenario) -> None:
    if job.has_budget and job.attack and (job.attack.needs_symmetry or is_targeted(job.attack)):
        who = (
            "An attack on targets" if is_targeted(job.attack) else f"{type(job.attack).__name__}()"
        )
        job.dataset.graph.require_undirected(who, "Use WorstCase() or PRBCD() with a `rate`")


def check_weights(model: nn.Module, graph: Graph, name: str) -> None:
    """After a flip, the owner would normalise the weights anew."""
    if _reads_normalised_weights(model, graph) or _reads_normalised_attribute(model, graph):
        raise NotApplicableError(
            f"The edge weights are normalised by the degrees, which an attack changes, so {name} "
            "would get weights that its owner never gives it. Give the plain graph, and the "
            "normalisation as `transform`, such as T.GCNNorm(). If they are not, say in "
            "`new_edges` what an added edge weighs."
        )


def _reads_normalised_weights(model: nn.Module, graph: Graph) -> bool:
    is_stated = graph.attributes and graph.attributes.new_edges.get("edge_weight", 1) != 1
    if is_stated or not graph.is_weighted:
        return False
    is_normalised = stored.is_normalised(graph.whole.edge_index, graph.whole.adjacency.values)
    return is_normalised and probes.uses_edge_weights(model, graph)


def _reads_normalised_attribute(model: nn.Module, graph: Graph) -> bool:
    if (own := graph.attributes) is None or own.edge_index is None:
        return False
    normalised = (x for x in own.unstated if stored.is_normalised(own.edge_index, own.edges[x]))
    return any(probes.reads(model, graph, own.without(x)) for x in normalised)


def check_new_weight(job: Scenario) -> None:
    """An added edge gets its stated weight as it reaches the model, which is after a defence."""
    own = job.dataset.graph.attributes or Attributes()
    weighs = any(x.gives_weights or isinstance(x, GNNGuard) for x in job.recipe.defense.defenses)
    if weighs and own.new_edges.get("edge_weight", 1) != 1:
        raise NotApplicableError(
            "This defense weighs the edges itself, and would take an added edge to weigh 1. "
            "Divide data.edge_weight by the weight in `new_edges`, and leave that out."
        )


def check_injection_reaches(model: nn.Module, graph: Graph, name: str) -> None:
    """An injected node sends along its edges, and a model may pass messages against them."""
    n = graph.num_nodes
    old = torch.arange(n, device=graph.device)
    edges, features = torch.stack([torch.zeros_like(old), old]), graph.dense_x[:1]
    alone, linked = (inject(graph, Injection(features, x)) for x in (edges[:, :0], edges))
    before, after = (probes.trial_output(copy_of(model), x)[:n] for x in (alone, linked))
    if probes.is_same(before, after) and probes.tells_apart(model, graph, probes.rewired(graph)):
        raise NotApplicableError(
            f"An injected node's edges point at its targets, and {name} passes no message that "
            "way. Reverse data.edge_index, and reverse it back in `transform`."
        )
