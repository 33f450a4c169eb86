"""What all attacks share, whatever they may change."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from torch import Tensor

from fgnn import seeds
from fgnn.attacks.surrogate import shared_gcn
from fgnn.attacks.target import Target
from fgnn.attacks.victim import Victim
from fgnn.cache import Entry
from fgnn.errors import SettingError, check_choice, check_integer
from fgnn.foreign import digest, is_foreign, seeded
from fgnn.graph import Graph
from fgnn.released import RenamedMembers

# Raise this when a built-in attack comes to give another outcome, so that old ones are not reused.
REVISION = 1


class ThreatModelError(RuntimeError):
    """An attack did something that its threat model forbids."""


class Attack(RenamedMembers):
    """One call, `attack(target, rng)`, returns a perturbation, which `run_attack` checks."""

    former_names: ClassVar[dict[str, str]] = {
        "check_room": "check_budget",
        "opponent": "attacked_model",
        "settle": "resolve_settings",
        "unkeyed": "cache_ignore",
    }

    can_poison: ClassVar[bool] = True
    cache_ignore: ClassVar[tuple[str, ...]] = ()  # settings that do not decide its outcome
    later_settings: ClassVar[tuple[str, ...]] = ()  # while None, they leave its cache keys alone
    uses_pipeline: ClassVar[bool] = False  # if so, its outcome depends on `Victim.pipeline` too
    caches_parts: ClassVar[bool] = False  # if so, only those are kept, and not its whole outcome
    memory_advice: ClassVar[str] = "Attack a smaller graph"  # for when the GPU's runs out

    def budget(self, graph: Graph) -> float:
        """How much the attack may change `graph`. With a budget of 0 it is not called."""
        raise NotImplementedError

    def sees_test_labels(self) -> bool:
        """Whether its threat model gives the attacker the labels of all nodes."""
        return False

    def sees_victim(self) -> bool:
        """Whether its threat model gives the attacker the trained model: a white-box attack."""
        return False

    def resolve_settings(self, target: Target) -> dict[str, Any]:
        """Raise a `SettingError`, before any long work, if the attack cannot run on `target`.

        Return the settings that `target` decides, with None for one that then has no effect.
        """
        return {}


@dataclass(frozen=True, kw_only=True)
class LabelAttack(Attack):
    """An attack whose loss needs a class for each attacked node.

    Attributes:
        knows_labels: Whether the attacker is given their true labels, as in most of the literature
            on adaptive attacks. If not, it takes a model's clean predictions for them.
    """

    knows_labels: bool | None = None

    def __post_init__(self) -> None:
        check_choice("knows_labels", self.knows_labels, (True, False, None))

    def sees_test_labels(self) -> bool:
        return bool(self.knows_labels)

    def resolve_settings(self, target: Target) -> dict[str, Any]:
        return {} if self.knows_labels else {"knows_labels": None}


@dataclass(frozen=True, kw_only=True)
class ModelAttack(LabelAttack):
    """An attack on a trained model. It also takes `knows_labels`.

    Attributes:
        white_box: Whether the model is the victim itself, or else the attacker's own GCN.
        target: The nodes that are attacked: `test`, or `val` when settings are being chosen.
        surrogate_hidden: The width of the attacker's GCN.
    """

    differentiates: ClassVar[tuple[str, ...]] = ("features",)  # or "edge weights", or both
    surrogate_layers: ClassVar[int] = 2

    white_box: bool = False
    target: str = "test"
    surrogate_hidden: int = 64

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("white_box", self.white_box, (True, False))
        check_choice("target", self.target, ("test", "val"))
        check_integer("surrogate_hidden", self.surrogate_hidden, 1)

    def sees_victim(self) -> bool:
        return self.white_box

    def sees_test_labels(self) -> bool:
        return super().sees_test_labels() and self.target == "test"

    def resolve_settings(self, target: Target) -> dict[str, Any]:
        unused = {"surrogate_hidden": None} if self.white_box else {}
        return super().resolve_settings(target) | unused

    def targets(self, target: Target) -> Tensor:
        """The nodes whose predictions the attack tries to change."""
        return target.split.test if self.target == "test" else target.split.val

    def known_labels(self, target: Target) -> Tensor | None:
        """The true labels of `targets`, or None if the attacker does not know them."""
        return target.labels[self.targets(target)] if self.knows_labels else None

    def attacked_model(self, target: Target, rng: np.random.Generator) -> Victim:
        """The model whose gradients the attack takes: the victim, or else a surrogate GCN."""
        if not self.white_box:
            return Victim(shared_gcn(target, rng, self.surrogate_hidden, self.surrogate_layers))
        if target.victim is None:
            raise SettingError("white_box=True needs a trained victim, and the target has none.")
        return target.victim


@contextmanager
def sandbox(
    attack: Attack, target: Target, seed: int
) -> Iterator[tuple[Target, np.random.Generator]]:
    """The arguments for calling `attack`. A foreign one gets a copy, and seeded global streams."""
    rng = seeds.generator("attack", seed)
    if not is_foreign(type(attack)):
        yield target, rng
        return
    copied = target.clone()
    with seeded(seeds.derive("attack", seed)):
        yield copied, rng
    if copied.fingerprint != target.fingerprint:
        raise ThreatModelError("The attack changed the original graph in place: let it copy first.")


def call_checked(attack: Any, target: Target, seed: int) -> Any:
    """The perturbation that `attack` finds for `target` with that `seed`, within its sandbox."""
    with sandbox(attack, target, seed) as arguments:
        return attack(*arguments)


def cache_entry(attack: Attack, target: Target, seed: int, *part: str) -> Entry:
    """Where the outcome of `attack` on `target` with that `seed`, or a `part` of it, is kept."""
    kind, state = type(attack), object.__getstate__(attack)
    in_dict, in_slots = state if isinstance(state, tuple) else (state, None)
    settings = {
        key: float(x) if type(x) is int else x  # a rate of 1 and one of 1.0 are the same
        for key, x in ((in_dict or {}) | (in_slots or {})).items()
        if key not in attack.cache_ignore and (key != "knows_labels" or x)
        if key not in attack.later_settings or x is not None
    }
    # A user's setting may be an array or a function, whose repr does not tell it from another.
    described = digest([kind, settings]) if is_foreign(kind) else settings
    victim = target.victim
    recipe = [victim.pipeline.key] if victim and victim.pipeline and attack.uses_pipeline else []
    if described is None or (victim and not victim.key) or None in recipe:
        return Entry("attacks", None)
    if attack.caches_parts and not part:
        return Entry("attacks", None)
    key = [kind.__qualname__, REVISION, described, target.fingerprint, seed, *recipe, *part]
    return Entry("attacks", key)
