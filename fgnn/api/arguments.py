"""The arguments that `train`, `attack` and `audit` share, as a checked `Scenario`."""

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields, is_dataclass, replace
from functools import partial
from typing import Any, TypeAlias, cast
from uuid import uuid4
from weakref import WeakSet

import torch
from torch import nn
from torch_geometric.data import Data

from fgnn.api.graphs import GivenGraphs
from fgnn.attacks import Attack
from fgnn.attacks.targeted.base import is_targeted
from fgnn.attacks.targeted.selection import check_targets
from fgnn.data.collection import is_collection
from fgnn.data.convert import from_data
from fgnn.data.dataset import Dataset
from fgnn.defenses.base import IN_TRAINING, Defense, resolved
from fgnn.defenses.compose import Compose
from fgnn.errors import SettingError, check_choice, check_integer
from fgnn.evaluation import certification, runtime
from fgnn.evaluation.scenario import Scenario
from fgnn.evaluation.scoring import task_for
from fgnn.foreign import copy_of, is_foreign, seeded
from fgnn.graph import Graphs
from fgnn.metrics import DEFAULT_METRIC
from fgnn.models.base import device_of, has_foreign_parts
from fgnn.models.pooled import encoder_of, graph_classifier, wants_edge_channels
from fgnn.models.prepared import (
    Preparation,
    Prepared,
    Transform,
    edge_width,
    input_width,
    is_same_transform,
    prepared,
)
from fgnn.tasks import NODES, Task
from fgnn.training.recipe import Recipe
from fgnn.training.settings import Training
from fgnn.training.victim import Victim

# A module, or a class or function that builds one from nothing or from (in_channels, out_channels).
Model = nn.Module | Callable[..., nn.Module]
# One graph with its masks. Or graphs: a sequence, a PyG dataset or a loader, or a tuple of those.
Given: TypeAlias = Data | Iterable[Any]
Defenses = Defense | Sequence[Defense] | None

# The modules that `fgnn.train` has trained behind a transform, and returned without it.
NEED_TRANSFORM: WeakSet[nn.Module] = WeakSet()


@dataclass(frozen=True)
class Setup:
    """What all runs of one call share: the data with its own `training`, and the call's choices."""

    dataset: Dataset
    device: torch.device
    training: dict[str, Any]
    preparation: Preparation | None = None
    task: Task = NODES
    graphs: GivenGraphs | None = None


@contextmanager
def session(
    model: Model,
    data: Any,
    device: str | torch.device | None,
    transform: Transform | None = None,
    new_edges: Mapping[str, Any] | None = None,
    is_trained: bool = False,
    metric: str | None = None,
    is_tested: bool = True,
    has_controls: bool = False,
) -> Iterator[Setup]:
    """Within the block, the global state is the command line's.

    The arguments are those of `fgnn.attack` and of `from_data`. If the call `has_controls`, some
    graphs are for their training even if the model is trained.
    """
    if new_edges is not None and not isinstance(new_edges, Mapping):
        raise SettingError("`new_edges` is a dictionary, such as {'edge_type': 0}.")
    if device is None:
        device = device_of(model) if isinstance(model, nn.Module) else "auto"
    with seeded(0), torch.inference_mode(False), torch.enable_grad():
        torch.set_default_dtype(torch.float32)
        if is_collection(data):
            use = "attack" if is_trained and not has_controls else "both" if is_tested else "train"
            graphs, notes = GivenGraphs.of(data, new_edges, use), {}
            dataset, transform = graphs.dataset, _one_transform(graphs.transform, transform)
        else:
            dataset, graphs = from_data(data, new_edges, is_trained, is_tested), None
            notes = {x: data[x] for x in ("metric", "monitor") if isinstance(data.get(x), str)}
        own = notes.pop("metric", DEFAULT_METRIC)
        task = task_for(own if metric is None else metric, dataset)
        settings = {"device": str(device), "threads": "auto", "kernels": "auto"}
        with runtime.configured(settings, dataset.graph.num_nodes) as chosen:
            yield Setup(dataset, chosen, notes, _preparation(model, transform), task, graphs)


def _one_transform(of_dataset: Transform | None, given: Transform | None) -> Transform | None:
    """A PyG dataset's own transform runs anew on each attacked graph, as `transform` does."""
    if of_dataset is None or given is None:
        return of_dataset or given
    if is_same_transform(of_dataset, given):
        return given
    raise SettingError(
        "The dataset has a transform, and `transform` is another. Give one of them; T.Compose "
        "joins several."
    )


def _preparation(model: Model, transform: Transform | None) -> Preparation | None:
    """None also for a module from `fgnn.train` that has the `transform` behind its defence."""
    parts = list(model.modules()) if isinstance(model, nn.Module) else []
    own = [x for x in parts if isinstance(x, Prepared)]
    if transform is None:
        if parts and model in NEED_TRANSFORM:
            raise SettingError("The model was trained with a `transform`. Give that here too.")
        return None
    if not own:
        return Preparation(transform)
    if not is_same_transform(own[0].preparation.transform, transform):
        raise SettingError("The model has its transform from fgnn.train. Leave `transform` out.")
    return None


def check_training(settings: dict[str, Any], needed: bool) -> dict[str, Any] | None:
    """The keyword arguments of a call as training settings, or None if none are `needed`."""
    for key in settings:
        check_choice("argument", key, [field.name for field in fields(Training)])
        if not needed:
            raise SettingError(
                f"{key}={settings[key]} would be ignored, as a module is taken as trained. Train "
                "it with fgnn.train, or give `model` as a function that builds it."
            )
    Training(**settings)
    return settings if needed else None


def scenario(
    model: Model,
    setup: Setup,
    defense: Defenses,
    settings: dict[str, Any] | None,
    seed: int,
    stage: str = "evasion",
) -> tuple[Scenario, nn.Module]:
    """The scenario without an attack, and a bare model on which to try it. Both hold only copies.

    Args:
        model: As for `fgnn.attack`.
        setup: That of the call.
        defense: To add to any that `model` has from `fgnn.train`.
        settings: Of the training, over those of the data and of a model of fgnn's. None takes the
            model as trained.
        seed: Of the victim.
        stage: That of the protocol.
    """
    check_integer("seed", seed)
    given = [] if defense is None else defense if isinstance(defense, list | tuple) else [defense]
    members = Compose(cast(list[Defense], given)).defenses
    added = Compose(resolved(copy_of(x), setup.dataset.graph) for x in members)
    if settings is None and added.has(*IN_TRAINING):
        raise SettingError(
            "`defense` acts in training, and a module is taken as trained. Give the defence to "
            "fgnn.train, or give `model` as a function that builds it."
        )
    whole = added
    if isinstance(model, Victim) and model.defense:  # its own defence has wrapped it already
        whole, model = Compose([added, copy_of(model.defense)]), model.model
    preparation = setup.preparation
    build = _builder(model, setup.dataset, preparation)
    module = build()
    bare = prepared(module, preparation)
    is_ours = not (has_foreign_parts(bare) or whole.has_foreign_members)
    dataset = setup.dataset if is_ours else setup.dataset.clone()
    of_model = getattr(encoder_of(module), "train_settings", {})
    usual = setup.training | ({} if is_foreign(type(encoder_of(module))) else of_model)
    recipe = Recipe(
        build=lambda: added.wrap(prepared(build(), preparation)),
        training=None
        if settings is None
        else Training(**usual | settings).for_metric(setup.task.metric),
        defense=whole,
        split=dataset.split,
        labels=dataset.known_labels,
        seed=seed,
        device=setup.device,
        task=setup.task,
        code="" if is_ours else _live_code(),
    )
    job = Scenario(dataset=dataset, recipe=recipe, stage=stage)
    certification.check(job, bare)
    return job, bare


def with_attack(job: Scenario, bare: nn.Module, attack: Attack) -> Scenario:
    """`job` under a copy of `attack`, with the victim's seed, after a trial on the `bare` model."""
    attack, is_users = copy_of(attack), is_foreign(type(attack))
    job = replace(job, attack=attack, attack_seed=job.recipe.seed)
    if is_users:
        job = replace(job, dataset=job.dataset.clone(), attack_code=_live_code())
    if job.attack and job.threat.items == job.recipe.task.name:  # or else the checks refuse it
        if is_targeted(job.attack):
            check_targets(job.attack, job.dataset)
        if job.has_budget:
            job.attack.resolve_settings(job.target)
    certification.check(job, bare)
    return job


def with_node_rows(attack: Attack, data: Data) -> Attack:
    """A node that is a text is one of `data.node_ids`, even if it looks like a row's number."""
    if is_collection(data) or data.get("node_ids") is None or not is_dataclass(attack):
        return attack
    rows, changes = {str(name): row for row, name in enumerate(data.node_ids)}, {}
    for setting in ("target_nodes", "controlled_nodes"):
        if not isinstance(nodes := getattr(attack, setting, None), tuple):
            continue
        if unknown := [x for x in nodes if isinstance(x, str) and x not in rows]:
            raise SettingError(
                f"`{setting}` names {unknown[0]!r}, which is not among data.node_ids. Give one of "
                "those as a text, or a row of the data as a number."
            )
        if any(isinstance(x, str) for x in nodes):
            changes[setting] = [rows.get(x, x) for x in nodes]
    return replace(attack, **changes) if changes else attack


def check_attack(attack: object, argument: str) -> None:
    if not isinstance(attack, Attack):
        raise SettingError(
            f"{argument}={attack!r} is not allowed: give an instance of a class in fgnn.attacks, "
            "such as PRBCD(rate=0.05)."
        )


def _live_code() -> str:
    """A token for one call, as in a live interpreter no hash sees all of a user's code."""
    return uuid4().hex


def _builder(
    model: Model, dataset: Dataset, preparation: Preparation | None
) -> Callable[[], nn.Module]:
    features, classes = input_width(dataset.graph, preparation), dataset.num_classes
    if isinstance(model, nn.Module):
        return partial(copy_of, model)
    remedy = "Give a module, or a function that builds one from (in_channels, out_channels)."
    if not callable(model):
        raise SettingError(f"model is a {type(model).__name__}. {remedy}")
    if isinstance(dataset.graph, Graphs) and wants_edge_channels(model):
        model = partial(model, edge_channels=edge_width(dataset.graph, preparation))
    signature = inspect.signature(model)

    def ways(width: int) -> list[tuple[tuple[int, ...], dict[str, int]]]:
        by_name = {"in_channels": features, "out_channels": width}
        tried = [((), by_name), ((), {}), ((features, width), {})]
        return [way for way in tried if _binds(signature, *way)]

    if not ways(classes):
        raise SettingError(f"model needs other arguments: {signature}. {remedy}")

    def build(width: int) -> nn.Module:
        positional, named = ways(width)[0]
        if not isinstance(built := model(*positional, **named), nn.Module):
            raise SettingError(f"model returns a {type(built).__name__}. {remedy}")
        return copy_of(built)  # it may hold layers of the caller's

    if dataset.has_graphs and any(ways(classes)[0]):
        return partial(graph_classifier, build, classes)
    return partial(build, classes)


def _binds(
    signature: inspect.Signature, positional: tuple[int, ...], named: dict[str, int]
) -> bool:
    try:
        signature.bind(*positional, **named)
    except TypeError:
        return False
    return True
