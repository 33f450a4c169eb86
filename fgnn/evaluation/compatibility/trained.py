"""Reasons to doubt the score of a user's trained model."""

from collections.abc import Iterator

import torch
from torch import nn

from fgnn.defenses.smoothing import smoothed_part
from fgnn.evaluation.compatibility import graphs
from fgnn.evaluation.compatibility.contract import check_trained_output
from fgnn.evaluation.compatibility.naming import name_of, undefended
from fgnn.evaluation.compatibility.stored import review
from fgnn.evaluation.scenario import Scenario
from fgnn.foreign import seeded
from fgnn.graph import Graph, Graphs
from fgnn.models import GraphModel, probes
from fgnn.models.adapter import Adapter
from fgnn.models.base import has_loss_hook
from fgnn.models.prepared import unprepared

UNUSUAL_SEED = 7_349_105_113


def check_trained(model: nn.Module, graph: Graph, job: Scenario) -> Iterator[str]:
    """Warnings about a user's trained `model` on the `graph` that it is tested on in `job`."""
    if not isinstance(model, Adapter):
        return
    module, name = unprepared(undefended(model)), name_of(model)
    if job.dataset.num_classes == 2 and not job.dataset.has_graphs:
        check_trained_output(model, graph)
    if (
        job.recipe.training
        and not job.recipe.defense.has("fit")
        and (owner := _unused_loss(module))
    ):
        yield (
            f"Training did not use {owner}.loss. Give {name} loss(self, graph, nodes, labels) to "
            "replace the cross-entropy, or auxiliary_loss(self) to add a term to it."
        )
    if job.recipe.training and sets_own_seed(job):
        yield (
            f"{name} sets PyTorch's seed when it is built, so every seed trains the same model, "
            "and the spread over seeds is too small. Remove its call of torch.manual_seed."
        )
    if isinstance(graph, Graphs):
        yield from graphs.check_trained(model, graph, job)
        return
    reads_edges = probes.tells_apart(model, graph, probes.rewired(graph))
    if reads_edges and graph.is_weighted and not probes.uses_edge_weights(model, graph):
        yield f"The graph has edge weights, and {name} ignores them."
    is_smoothed = smoothed_part(model) is not None
    if job.has_budget or is_smoothed:
        yield from review(model, job)
    if not reads_edges and (is_smoothed or (job.has_budget and "edges" in job.threat.changes)):
        yield f"The output of {name} does not depend on the edges that it is given."


def sets_own_seed(job: Scenario) -> bool:
    """Whether building the model seeds PyTorch anew, as those of PyG's tutorials do."""
    with seeded(UNUSUAL_SEED):
        job.recipe.build()
        return torch.initial_seed() != UNUSUAL_SEED


def _unused_loss(module: nn.Module) -> str | None:
    """The class of `module`, or of a part of it, whose own `loss` training does not call."""
    owners = [x for x in module.modules() if getattr(x, "loss", None) is not None]
    owners = [x for x in owners if getattr(type(x), "loss", None) is not GraphModel.loss]
    is_used = module in owners and (isinstance(module, GraphModel) or has_loss_hook(module))
    return None if is_used or not owners else type(owners[0]).__name__
