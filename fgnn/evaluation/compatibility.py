"""Whether a model, an attack and a defence can work together, and give a number to trust."""

from collections.abc import Iterator

import torch
from torch import nn

from fgnn.attacks.base import ModelAttack
from fgnn.data.dataset import Dataset
from fgnn.defenses.gnnguard import Guarded
from fgnn.defenses.smoothing import Smoothed, smoothed_part
from fgnn.errors import FgnnError, ModelError, NotApplicableError, SettingError
from fgnn.evaluation.scenario import Scenario
from fgnn.foreign import attributes_of, copy_of, seeded
from fgnn.graph import Graph
from fgnn.limits import require_memory
from fgnn.models import MLP, GraphModel, probes
from fgnn.models.adapter import Adapter, has_foreign_parts, unwrapped
from fgnn.models.base import CONTRACT, device_of, has_loss_hook
from fgnn.models.calling import takes_weights
from fgnn.training.victim import Victim

UNUSUAL_SEED = 7_349_105_113
DENSE_COPIES = 4  # of the features, that are held at once while a user's module is tried


def check(job: Scenario, model: nn.Module) -> None:
    """Raise a `SettingError`, before any training, if the run's number would mean nothing.

    Args:
        job: The run.
        model: Its model as it is built, before the defence wraps it.
    """
    defense, name = job.recipe.defense, type(model).__name__
    graph = job.dataset.graph.to(device_of(model))
    if job.recipe.training and job.recipe.training.monitored == "auc":
        _check_binary(job.dataset)
    defense.check(job.dataset.graph)
    _check_self_training(job)
    if has_foreign_parts(model):
        _check_dense_features(name, graph)
        _check_output(model, graph, job.dataset.num_classes)
    defense.check_model(model, graph, len(job.dataset.split.train))
    if job.attack_sees_victim and getattr(job.attack, "differentiates", True):
        defense.stand_in()
    if not (has_foreign_parts(model) or defense.has_foreign_members) or isinstance(model, MLP):
        return
    if graph.is_weighted and not isinstance(model, GraphModel) and not takes_weights(model):
        raise NotApplicableError(
            f"The graph has edge weights, and {name} takes none. Give its forward a third "
            "argument, edge_weight, or load the graph with weights=ignore."
        )
    victim = job.recipe.new_model()
    if defense.gives_weights and not probes.uses_edge_weights(victim, graph):
        raise NotApplicableError(
            f"This defense weighs the edges, and {name} ignores edge weights. "
            "Use a model that takes them, or Jaccard()."
        )
    injects = "nodes" in job.threat.changes and job.has_budget
    if injects and not probes.takes_more_nodes(victim, graph):
        raise NotApplicableError(
            f"{name} runs only on its {graph.num_nodes:,} nodes, so none can be injected."
        )
    if job.attack_sees_victim and isinstance(job.attack, ModelAttack):
        for wanted in job.attack.differentiates:
            if not probes.has_gradient(
                Victim(victim, defense).differentiable().unmasked(), graph, wanted
            ):
                culprit = f"{name} with its defence" if defense.defenses else name
                raise NotApplicableError(
                    f"This white-box attack needs a gradient for the {wanted}, and {culprit} gives "
                    "none. WorstCase() attacks the edges without one. With white_box=False, a GCN "
                    "is attacked in its place, which shows no robustness."
                )


def check_trained(model: nn.Module, graph: Graph, job: Scenario) -> Iterator[str]:
    """Warnings about a user's trained `model` on the `graph` that it is tested on in `job`."""
    if not isinstance(model, Adapter):
        return
    module = unwrapped(model)
    while isinstance(module, Guarded | Smoothed):
        module = unwrapped(module.model)
    name = type(module).__name__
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
    reads_edges = probes.tells_apart(model, graph, probes.rewired(graph))
    if reads_edges and graph.is_weighted and not probes.uses_edge_weights(model, graph):
        yield f"The graph has edge weights, and {name} ignores them."
    attacks_edges = job.has_budget and "edges" in job.threat.changes
    if not attacks_edges and smoothed_part(model) is None:
        return
    if stored := _stored_graph(module, job.dataset.graph.num_nodes, any_rows=not reads_edges):
        message = (
            f"{name} holds a graph of its own in {stored}, which no attack reaches, so it seems "
            "more robust than it is. Let its forward derive everything from its arguments."
        )
        if not reads_edges:
            raise NotApplicableError(message)
        yield message
    elif not reads_edges:
        yield f"The output of {name} does not depend on the edges that it is given."


def _check_self_training(job: Scenario) -> None:
    self_trains = any(
        getattr(x, "self_training", None) is True for x in job.recipe.defense.defenses
    )
    if self_trains and not (job.dataset.inductive or job.stage == "poisoning"):
        raise SettingError(
            "self_training=True is not allowed under transductive evasion: the model would learn "
            "its own answers for the test nodes on the clean graph, and could seem robust by "
            "memorising them. Set self_training=False, or use the protocol gosch or poisoning."
        )


def _check_binary(dataset: Dataset) -> None:
    found = len(dataset.labels[dataset.split.val].unique())
    if not dataset.num_classes == found == 2:
        raise SettingError(
            f"monitor=val_auc needs two classes, and the data has {dataset.num_classes}, of which "
            f"{found} among the validation nodes. Use monitor=val_loss."
        )


def _check_dense_features(name: str, graph: Graph) -> None:
    """A user's module gets dense copies, which for the identity are nodes × nodes."""
    if graph.device.type == "cpu" and not isinstance(graph.x, torch.Tensor):
        nodes, features = graph.x.shape
        what = f"{name}, which gets all {nodes:,} × {features:,} features as a dense tensor,"
        require_memory(DENSE_COPIES * 4 * nodes * features, what, "one of fgnn's own models")


def _check_output(model: nn.Module, graph: Graph, classes: int) -> None:
    name = type(model).__name__
    try:
        width = probes.trial_output(copy_of(model), graph).shape[1]
    except FgnnError:
        raise
    except Exception as error:
        raise ModelError(
            f"{name} fails on the clean graph, of {graph.num_nodes:,} nodes and "
            f"{graph.num_features:,} features: {type(error).__name__}: {error}. {CONTRACT}"
        ) from error
    if width != classes:
        raise SettingError(f"{name} returns {width} logits for {classes} classes. {CONTRACT}")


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


def _stored_graph(module: nn.Module, nodes: int, any_rows: bool) -> str | None:
    """The name of an attribute that is an adjacency, or with `any_rows` has a row for each node."""
    for layer in module.modules():
        for name, value in attributes_of(layer).items():
            for x in probes.arrays_in(value):
                is_edge_index = len(x.shape) == 2 == x.shape[0] and x.dtype == torch.long
                if is_edge_index or x.shape == (nodes, nodes) or (any_rows and nodes in x.shape):
                    return name
    return None
