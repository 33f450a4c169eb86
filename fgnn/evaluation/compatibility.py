"""Whether a model, an attack and a defence can work together, and give a number to trust."""

import re
from collections.abc import Iterator
from dataclasses import replace

import torch
from torch import nn

from fgnn.attacks.base import ModelAttack
from fgnn.attacks.targeted.base import is_targeted
from fgnn.data.dataset import UNLABELLED, Dataset
from fgnn.defenses.gnnguard import GNNGuard, Guarded
from fgnn.defenses.smoothing import Smoothed, smoothed_part
from fgnn.errors import FgnnError, ModelError, NotApplicableError, SettingError
from fgnn.evaluation import stored
from fgnn.evaluation.scenario import Scenario
from fgnn.foreign import copy_of, seeded
from fgnn.graph import Graph
from fgnn.graph.attributes import Attributes
from fgnn.limits import require_memory
from fgnn.models import MLP, GraphModel, probes
from fgnn.models.adapter import Adapter, unwrapped
from fgnn.models.base import CONTRACT, device_of, has_foreign_parts, has_loss_hook, logits_of
from fgnn.models.calling import takes_weights
from fgnn.models.prepared import unprepared
from fgnn.threats.injection import Injection, inject
from fgnn.training.victim import Victim

UNUSUAL_SEED = 7_349_105_113
DENSE_COPIES = 4  # of the features, that are held at once while a user's module is tried
_PROBABILITY = (
    "returns one probability for each node, which fgnn would take for a logit. Let it return the "
    "logit, before the sigmoid."
)
_AFTER_SIGMOID = re.compile(
    "ConstantPad|View|Reshape|Squeeze|Unsqueeze|Select|Slice|Clone|ToCopy|Alias|Clamp|Log[B1]"
)


def check(job: Scenario, model: nn.Module) -> None:
    """Raise a `SettingError`, before any training, if the run's number would mean nothing.

    Args:
        job: The run.
        model: Its model as it is built, before the defence wraps it.
    """
    defense, name = job.recipe.defense, name_of(model)
    graph = job.dataset.graph.to(device_of(model))
    if job.recipe.training and job.recipe.training.monitored == "auc":
        _check_binary(job.dataset)
    defense.check(job.dataset.graph)
    _check_direction(job)
    _check_new_weight(job)
    _check_self_training(job)
    if has_foreign_parts(model):
        _check_dense_features(name, graph)
        _check_output(model, graph, job.dataset.num_classes)
        _check_labels_unread(model, job)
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
    if job.has_budget or smoothed_part(victim):
        review(model, job)
    if defense.has_foreign_members and defense.has("wrap"):
        _check_wrapper(model, victim, graph)
    if job.has_budget and "edges" in job.threat.changes:
        _check_weights(victim, graph, name)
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
    if injects and graph.directed:
        _check_injection_reaches(victim, graph, name)
    if job.attack_sees_victim and isinstance(job.attack, ModelAttack):
        for wanted in job.attack.differentiates:
            searched = Victim(victim, defense).differentiable().unmasked()
            is_usable = wanted == "features" or searched.takes_fractions(graph)
            if not (is_usable and probes.has_gradient(searched, graph, wanted)):
                culprit = f"{name} with its defence" if defense.defenses else name
                raise NotApplicableError(
                    f"This white-box attack needs a gradient for the {wanted}, and {culprit} gives "
                    "none, or counts an edge of weight 0 as a whole one. WorstCase() attacks the "
                    "edges without one. With white_box=False, a GCN is attacked in its place, "
                    "which shows no robustness."
                )


def check_trained(model: nn.Module, graph: Graph, job: Scenario) -> Iterator[str]:
    """Warnings about a user's trained `model` on the `graph` that it is tested on in `job`."""
    if not isinstance(model, Adapter):
        return
    module, name = unprepared(_undefended(model)), name_of(model)
    if job.dataset.num_classes == 2:
        _check_trained_output(model, graph)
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
    is_smoothed = smoothed_part(model) is not None
    if job.has_budget or is_smoothed:
        yield from review(model, job)
    if not reads_edges and (is_smoothed or (job.has_budget and "edges" in job.threat.changes)):
        yield f"The output of {name} does not depend on the edges that it is given."


def review(model: nn.Module, job: Scenario) -> list[str]:
    """`stored.review` of a user's `model` on the clean graph, within any defence of fgnn's."""
    if not has_foreign_parts(module := _undefended(model)):
        return []
    graph = job.dataset.graph.to(device_of(module))
    return stored.review(Adapter(copy_of(module)), graph, name_of(model))


def name_of(model: nn.Module) -> str:
    """That of the user's own class, whatever fgnn has put around it."""
    return type(unprepared(_undefended(model))).__name__


def _undefended(model: nn.Module) -> nn.Module:
    module = unwrapped(model)
    while isinstance(module, Guarded | Smoothed):
        module = unwrapped(module.model)
    return module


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
    name = name_of(model)
    try:
        output = probes.trial_output(copy_of(model), graph)
    except FgnnError:
        raise
    except Exception as error:
        raise ModelError(
            f"{name} fails on the clean graph, of {graph.num_nodes:,} nodes and "
            f"{graph.num_features:,} features: {type(error).__name__}: {error}. {CONTRACT}"
        ) from error
    if output.shape[1] != classes:
        width = 1 if _is_single(output) else output.shape[1]
        raise SettingError(f"{name} returns {width} logits for {classes} classes. {CONTRACT}")
    if _is_single(output) and _ends_in_sigmoid(model, graph):
        raise SettingError(f"{name} {_PROBABILITY}")


def _is_single(output: torch.Tensor) -> bool:
    """Whether `output` [nodes, classes] is one number for each node, padded by `checked_logits`."""
    return output.shape[1] == 2 and not output[:, 0].any()


def _check_trained_output(model: nn.Module, graph: Graph) -> None:
    """A trained logit takes both signs, or at least leaves [0, 1]. A probability cannot."""
    output = probes.trial_output(copy_of(_undefended(model)), graph)
    if _is_single(output) and output.min() >= 0 and output.max() <= 1:
        raise SettingError(
            f"{name_of(model)} {_PROBABILITY} If its output z is a logit that happens to stay "
            "between 0 and 1, return the two columns −z/2 and z/2."
        )


def _ends_in_sigmoid(model: nn.Module, graph: Graph) -> bool:
    """Whether the output is a sigmoid, or a logarithm of one, perhaps reshaped or clamped."""
    with seeded(0), torch.enable_grad():
        step = logits_of(copy_of(_undefended(model)).eval().requires_grad_(), graph).grad_fn
    while step is not None and _AFTER_SIGMOID.match(step.name()):
        step = step.next_functions[0][0]
    return step is not None and "Sigmoid" in step.name()


def _check_labels_unread(model: nn.Module, job: Scenario) -> None:
    """A model may take the known labels as an input. It gets 0 for all others."""
    graph = job.dataset.graph.to(device_of(model))
    if (own := graph.attributes) is None or "y" not in own.nodes:
        return
    hidden = (job.dataset.known_labels == UNLABELLED).nonzero().flatten()
    y = own.nodes["y"].index_fill(0, hidden.to(graph.device), 1)
    if probes.reads(_undefended(model), graph, replace(own, nodes=own.nodes | {"y": y})):
        raise SettingError(
            f"The output of {name_of(model)} depends on the labels of the test nodes, or of nodes "
            "in no mask, which fgnn hides. Let it read only data.y[data.train_mask], and put "
            "every node whose label it may know into train_mask."
        )


def _check_wrapper(model: nn.Module, wrapped: nn.Module, graph: Graph) -> None:
    """A user's defence may wrap the model in a module that passes on only the edges."""
    if (own := graph.attributes) is None:
        return
    for name in [*own.edge_features, *(x for x in own.nodes if x != "x")]:
        lacking = own.without(name)
        if probes.reads(model, graph, lacking) and not probes.reads(wrapped, graph, lacking):
            raise NotApplicableError(
                f"{name_of(model)} reads data.{name}, and the defence's wrapper does not hand it "
                f"on. Give the wrapper's forward an argument {name}."
            )


def _check_direction(job: Scenario) -> None:
    if job.has_budget and job.attack and (job.attack.needs_symmetry or is_targeted(job.attack)):
        who = (
            "An attack on targets" if is_targeted(job.attack) else f"{type(job.attack).__name__}()"
        )
        job.dataset.graph.require_undirected(who, "Use WorstCase() or PRBCD() with a `rate`")


def _check_weights(model: nn.Module, graph: Graph, name: str) -> None:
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


def _check_new_weight(job: Scenario) -> None:
    """An added edge gets its stated weight as it reaches the model, which is after a defence."""
    own = job.dataset.graph.attributes or Attributes()
    weighs = any(x.gives_weights or isinstance(x, GNNGuard) for x in job.recipe.defense.defenses)
    if weighs and own.new_edges.get("edge_weight", 1) != 1:
        raise NotApplicableError(
            "This defense weighs the edges itself, and would take an added edge to weigh 1. "
            "Divide data.edge_weight by the weight in `new_edges`, and leave that out."
        )


def _check_injection_reaches(model: nn.Module, graph: Graph, name: str) -> None:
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
