"""What of a model the attacks do not reach, so that it could seem more robust than it is."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parameter import is_lazy

from fgnn.defenses.base import IN_TRAINING
from fgnn.errors import DivergedError
from fgnn.evaluation import compatibility
from fgnn.evaluation.scenario import Scenario
from fgnn.graph import Graph, Graphs
from fgnn.graph.attributes import LABELS
from fgnn.graph.fingerprint import isomorphism_hashes
from fgnn.models import probes
from fgnn.models.base import device_of, has_foreign_loss, has_foreign_parts
from fgnn.training.teaching import taught_part
from fgnn.training.victim import Victim

FRESH_MODELS = 3  # one may answer well by chance
REPEATS = 0.1  # the share of the listed edges that may repeat another, and likewise of test graphs


def exposures(job: Scenario, victim: Victim, clean: Tensor, is_unseen: bool) -> Iterator[str]:
    """The code of each, which `fgnn.analysis.reasons` explains.

    Args:
        job: The run.
        victim: Its trained model.
        clean: That one's outputs on the clean graph.
        is_unseen: Whether all that came trained is known not to have seen the targets.
    """
    graph, recipe = job.dataset.graph, job.recipe
    if isinstance(graph, Graphs):
        yield from _of_graphs(job, victim.model, graph)
    elif job.stage == "poisoning":
        has_teacher = taught_part(victim.model) is not None
        if has_teacher or has_foreign_loss(victim.model) or recipe.defense.has(*IN_TRAINING):
            yield "own_training"
    elif not job.dataset.inductive or compatibility.has_node_parameters(victim.model, graph):
        yield "per_node"
    if not is_unseen and recipe.training is None:
        yield "trained"
    elif not is_unseen and (_has_fixed_weights(job) or _answers_untrained(job, clean)):
        yield "pretrained"
    if victim.is_random(graph):
        yield "random"
    if graph.attributes is not None:
        yield from _of_attributes(victim.model, graph.to(victim.device))


def _of_graphs(job: Scenario, model: nn.Module, graphs: Graphs) -> Iterator[str]:
    hashes, split = isomorphism_hashes(graphs), job.dataset.split
    known = hashes[torch.cat([split.train, split.val])]
    if torch.isin(hashes[split.test], known).double().mean() > REPEATS:
        yield "copies"
    if graphs.new_edges:
        yield "new_edges"
    real = int((graphs.edge_index[0] != graphs.edge_index[1]).sum())
    if graphs.links.shape[1] * (1 if graphs.directed else 2) < (1 - REPEATS) * real:
        yield "repeated_edges"
    if not has_foreign_parts(model):
        return
    tried = compatibility.sample(graphs).to(device_of(model))
    for group in ("on_nodes", "on_graphs"):
        for name, x in getattr(tried, group).items():
            other: dict[str, Any] = {group: getattr(tried, group) | {name: x.roll(1, 0)}}
            if name != "x" and probes.tells_apart(model, tried, replace(tried, **other)):
                yield "attribute"


def _of_attributes(model: nn.Module, graph: Graph) -> Iterator[str]:
    """fgnn's controls read only the features and the weights, and each pair of nodes once."""
    own = graph.attributes
    assert own is not None
    if own.states_weight:
        yield "new_edges"
    if not has_foreign_parts(model):
        return
    tensors = {k: x for k, x in (own.nodes | own.others).items() if isinstance(x, Tensor)}
    others = (k for k, x in tensors.items() if k not in (*LABELS, "x") and _varies(x))
    if any(probes.reads(model, graph, own.without(name)) for name in others):
        yield "attribute"
    if own.edge_index is None:
        return
    is_real = own.edge_index[0] != own.edge_index[1]
    stated = (x for x in own.edge_features if x not in own.unstated)
    limiting = (x for x in stated if (own.edges[x][is_real] != own.new_edges[x]).any())
    if any(probes.reads(model, graph, own.without(name)) for name in limiting):
        yield "new_edges"
    if graph.edge_index.shape[1] < (1 - REPEATS) * int(is_real.sum()):
        yield "repeated_edges"


def _varies(x: Tensor) -> bool:
    """Whether it tells one row from another, as the `batch` of a single graph does not."""
    return x.layout != torch.strided or (x.dim() > 0 and bool((x != x[:1]).any()))


def _has_fixed_weights(job: Scenario) -> bool:
    """Whether two seeds build the same matrix, and that is more than a mask or the identity."""
    first, second = (replace(job.recipe, seed=seed).new_model() for seed in (0, 1))
    held = ([*model.parameters(), *model.buffers()] for model in (first, second))
    return has_foreign_parts(first) and any(
        x.dim() > 1 and x.layout == torch.strided and x.equal(y) and len(x.unique()) > 2
        for x, y in zip(*held, strict=False)
        if not is_lazy(x)
    )


def _answers_untrained(job: Scenario, clean: Tensor) -> bool:
    """Whether fresh models get over half of the way from a constant answer to the trained one."""
    nodes, task = job.dataset.split.test, job.recipe.task
    labels, outputs = job.dataset.labels[nodes], clean[nodes]
    constant = torch.zeros_like(outputs).index_fill(1, labels.mode().values, 1)
    low, high = task.score(constant, labels), task.score(outputs, labels)
    with suppress(DivergedError):
        recipes = (replace(job.recipe, seed=seed) for seed in range(FRESH_MODELS))
        fresh = (x.victim(x.new_model().to(x.device)).outputs(job.dataset.graph) for x in recipes)
        return high > low and all(task.score(x[nodes], labels) > (low + high) / 2 for x in fresh)
    return False
