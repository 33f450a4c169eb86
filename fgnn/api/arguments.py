"""The arguments that `train`, `attack` and `audit` share, as a checked `Scenario`."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields, replace
from typing import Any

import torch
from torch import nn
from torch_geometric.data import Data

from fgnn.attacks import Attack
from fgnn.attacks.target import Target
from fgnn.attacks.targeted.base import is_targeted
from fgnn.attacks.targeted.selection import check_targets
from fgnn.data.convert import from_data
from fgnn.data.dataset import Dataset
from fgnn.defenses.base import Defense
from fgnn.defenses.compose import Compose, Defended
from fgnn.errors import SettingError, check_choice, check_integer
from fgnn.evaluation import certification, runtime
from fgnn.evaluation.scenario import Scenario
from fgnn.foreign import copy_of, is_foreign, seeded
from fgnn.models.adapter import has_foreign_parts
from fgnn.models.base import device_of
from fgnn.training.settings import Training

# A module, or a class or function that builds one from nothing or from (in_channels, out_channels).
Model = nn.Module | Callable[..., nn.Module]
Defenses = Defense | Sequence[Defense] | None


@contextmanager
def session(
    model: Model, data: Data, device: str | torch.device | None
) -> Iterator[tuple[Dataset, torch.device]]:
    """The dataset and the device of one call. Within it, the global state is the command line's."""
    if device is None:
        device = device_of(model) if isinstance(model, nn.Module) else "auto"
    with seeded(0), torch.inference_mode(False), torch.enable_grad():
        torch.set_default_dtype(torch.float32)
        dataset = from_data(data)
        settings = {"device": str(device), "threads": "auto", "kernels": "auto"}
        with runtime.configured(settings, dataset.graph.num_nodes) as chosen:
            yield dataset, chosen


def training_of(settings: dict[str, Any], needed: bool) -> Training | None:
    """The keyword arguments of a call as training settings, or None if none are `needed`."""
    for key in settings:
        check_choice("argument", key, [field.name for field in fields(Training)])
        if not needed:
            raise SettingError(
                f"{key}={settings[key]} would be ignored, as a module is taken as trained. Train "
                "it with fgnn.train, or give `model` as a function that builds it."
            )
    return Training(**settings) if needed else None


def scenario(
    model: Model, dataset: Dataset, defense: Defenses, training: Training | None, seed: int
) -> tuple[Scenario, nn.Module]:
    """The scenario without an attack, and a bare model on which to try it. Both hold only copies.

    Args:
        model: As for `fgnn.attack`.
        dataset: The clean data.
        defense: To add to any that `model` has from `fgnn.train`.
        training: None takes the model as trained.
        seed: Of the victim.
    """
    check_integer("seed", seed)
    given: Any = defense if isinstance(defense, list | tuple) else [defense] * (defense is not None)
    added = Compose(map(copy_of, Compose(given).defenses))
    if training is None and added.has("loss", "adversary", "fit"):
        raise SettingError(
            "`defense` acts in training, and a module is taken as trained. Give the defence to "
            "fgnn.train, or give `model` as a function that builds it."
        )
    whole = added
    if isinstance(model, Defended):  # its own defence has wrapped it already
        whole = Compose([added, *map(copy_of, model.defense.defenses)])
        model = model.model
    build = _builder(model, dataset)
    bare = build()
    is_ours = not (has_foreign_parts(bare) or whole.has_foreign_members)
    job = Scenario(
        dataset=dataset if is_ours else dataset.clone(),
        build=lambda: added.wrap(build()),
        training=training,
        defense=whole,
        seed=seed,
        rerun=not is_ours,  # in a live interpreter, no hash sees all that a user's code reads
    )
    certification.check(job, bare)
    return job, bare


def with_attack(job: Scenario, bare: nn.Module, attack: Attack, seed: int) -> Scenario:
    """`job` under a copy of `attack` with that `seed`, after a trial on the `bare` model."""
    check_attack(attack, "attack")
    attack, is_users = copy_of(attack), is_foreign(type(attack))
    dataset = job.dataset.clone() if is_users else job.dataset
    job = replace(
        job, attack=attack, attack_seed=seed, dataset=dataset, rerun=job.rerun or is_users
    )
    if is_targeted(attack):
        check_targets(attack, dataset)
    if job.has_budget:
        attack.resolve_settings(Target.of(dataset, attack.sees_test_labels()))
    certification.check(job, bare)
    return job


def check_attack(attack: object, argument: str) -> None:
    if not isinstance(attack, Attack):
        raise SettingError(
            f"{argument}={attack!r} is not allowed: give an instance of a class in fgnn.attacks, "
            "such as PRBCD(rate=0.05, white_box=True)."
        )


def _builder(model: Model, dataset: Dataset) -> Callable[[], nn.Module]:
    if isinstance(model, nn.Module):
        return lambda: copy_of(model)
    remedy = "Give a module, or a function that builds one from (in_channels, out_channels)."
    if not callable(model):
        raise SettingError(f"model is a {type(model).__name__}. {remedy}")
    signature, sizes = inspect.signature(model), (dataset.graph.num_features, dataset.num_classes)
    by_name = dict(zip(("in_channels", "out_channels"), sizes, strict=True))
    ways: list[tuple[tuple[int, ...], dict[str, int]]] = [((), by_name), ((), {}), (sizes, {})]
    if not (ways := [way for way in ways if _binds(signature, *way)]):
        raise SettingError(f"model needs other arguments: {signature}. {remedy}")

    def build() -> nn.Module:
        if not isinstance(built := model(*ways[0][0], **ways[0][1]), nn.Module):
            raise SettingError(f"model returns a {type(built).__name__}. {remedy}")
        return copy_of(built)  # it may hold layers of the caller's

    return build


def _binds(
    signature: inspect.Signature, positional: tuple[int, ...], named: dict[str, int]
) -> bool:
    try:
        signature.bind(*positional, **named)
    except TypeError:
        return False
    return True
