"""What all attacks share, whatever they may change."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from torch import Tensor

from fgnn import seeds
from fgnn.attacks.surrogate import shared_gcn
from fgnn.attacks.target import Target
from fgnn.errors import SettingError, ThreatModelError, check_choice, check_integer
from fgnn.foreign import is_foreign, seeded
from fgnn.threats import NoThreat, ThreatModel
from fgnn.training.victim import Victim


class Attack:
    """A search. `attack(target, rng)` returns a perturbation, which its `threat_model` checks.

    Attributes:
        version: Of its outcome, which each result records.
        protocol: `poisoning` or `evasion`: what it runs under, unless told otherwise.
        can_poison: Whether it can run before the victim's training.
        retrains: Whether its white-box poison allows for that training.
        is_random: Whether it aims at nothing, and so is only a control.
        needs_symmetry: Whether it is defined only on undirected graphs.
    """

    version: ClassVar[int] = 1
    protocol: ClassVar[str] = "poisoning"
    can_poison: ClassVar[bool] = True
    retrains: ClassVar[bool] = False
    is_random: ClassVar[bool] = False
    needs_symmetry: ClassVar[bool] = False
    cache_ignore: ClassVar[tuple[str, ...]] = ()  # settings that do not decide its outcome
    caches_parts: ClassVar[bool] = False  # if so, only those are kept, and not its whole outcome
    memory_advice: ClassVar[str] = "Attack a smaller graph"  # for when the GPU's runs out

    def threat_model(self, target: Target) -> ThreatModel:
        """What it may change in `target`, and by how much."""
        raise NotImplementedError

    def for_graphs(self) -> "Attack":
        """What takes its place on a set of graphs. Its threat model must be one for graphs."""
        return self

    def stored(self, target: Target) -> Any:
        """A published perturbation that takes the place of computing one, or None."""
        return None

    def sees_test_labels(self) -> bool:
        """Whether the attacker is given the labels of all nodes."""
        return False

    def sees_victim(self) -> bool:
        """Whether the attacker is given the trained model."""
        return False

    def is_made_for_victim(self) -> bool:
        """Whether it is a white-box attack: one that searches on the victim that it sees."""
        return self.sees_victim()

    def resolve_settings(self, target: Target) -> dict[str, Any]:
        """Raise a `SettingError`, before any long work, if the attack cannot run on `target`.

        Return the settings that `target` decides, with None for one that then has no effect.
        """
        return {}


def threat_of(attack: Attack | None, target: Target) -> ThreatModel:
    """The `threat_model` of `attack`, with when it acts on `target` and what it knows."""
    if attack is None:
        return NoThreat(stage=target.stage)
    threat, is_white_box = attack.threat_model(target), attack.is_made_for_victim()
    # Even without a budget, the `margin` rule reads labels to choose its targets.
    reads_labels = threat.budget > 0 or getattr(attack, "target_nodes", None) == "margin"
    return replace(
        threat,
        stage=target.stage,
        access="white-box" if is_white_box else "random" if attack.is_random else "black-box",
        adaptive=is_white_box and (target.stage == "evasion" or attack.retrains),
        knows_labels=attack.sees_test_labels() and reads_labels,
    )


def default_protocol(attack: Attack | type[Attack]) -> str:
    return attack.protocol if attack.can_poison else "evasion"


@dataclass(frozen=True, kw_only=True)
class LabelAttack(Attack):
    """An attack whose loss needs a class for each attacked node.

    Attributes:
        knows_labels: Whether the attacker is given their true labels, as in most of the literature
            on adaptive attacks. If not, it takes a model's clean predictions for them.
    """

    knows_labels: bool = False

    def __post_init__(self) -> None:
        check_choice("knows_labels", self.knows_labels, (True, False, None))
        object.__setattr__(self, "knows_labels", bool(self.knows_labels))  # one spelling for no

    def sees_test_labels(self) -> bool:
        return bool(self.knows_labels)


@dataclass(frozen=True, kw_only=True)
class ModelAttack(LabelAttack):
    """An attack on a trained model. By default it sees the victim, and `knows_labels`.

    Attributes:
        white_box: Whether the model is the victim itself, or else the attacker's own GCN.
        target: The nodes that are attacked: `test`, or `val` when settings are being chosen.
        surrogate_hidden: The width of the attacker's GCN.
    """

    protocol = "evasion"
    differentiates: ClassVar[tuple[str, ...]] = ("features",)  # or "edge weights", or both
    surrogate_layers: ClassVar[int] = 2

    knows_labels: bool = True
    white_box: bool = True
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
        return {"surrogate_hidden": None} if self.white_box else {}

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
        return target.victim.differentiable()


@contextmanager
def sandbox(
    attack: Attack, target: Target, seed: int
) -> Iterator[tuple[Target, np.random.Generator]]:
    """The arguments for calling `attack`. A foreign one gets a copy, and seeded global streams."""
    target, rng = replace(target, seed=seed), seeds.generator("attack", seed)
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
