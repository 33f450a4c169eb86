"""All that decides one run, as objects."""

from dataclasses import dataclass, replace
from functools import cached_property

from fgnn.attacks import Attack
from fgnn.attacks.base import threat_of
from fgnn.attacks.target import Target
from fgnn.data.dataset import Dataset
from fgnn.threats import ThreatModel
from fgnn.training.recipe import Recipe


@dataclass(frozen=True, kw_only=True)
class Scenario:
    """What a protocol runs on.

    Attributes:
        dataset: The clean data.
        recipe: How the victim comes to be.
        attack: None leaves the graph clean.
        stage: That of the protocol: `evasion` or `poisoning`.
        attack_seed: Of the attack and its surrogate.
        attack_code: Stands for the code of a user's attack, in the cache's keys.
    """

    dataset: Dataset
    recipe: Recipe
    attack: Attack | None = None
    stage: str = "evasion"
    attack_seed: int = 0
    attack_code: str = ""

    def __post_init__(self) -> None:
        if self.attack is not None and self.dataset.has_graphs:
            object.__setattr__(self, "attack", self.attack.for_graphs())

    @property
    def target(self) -> Target:
        """What the attacker knows, but for the victim."""
        sees_labels = self.attack is not None and self.attack.sees_test_labels()
        target = Target.of(self.dataset, sees_labels, device=self.recipe.device)
        return replace(target, stage=self.stage, task=self.recipe.task, code=self.attack_code)

    @cached_property
    def threat(self) -> ThreatModel:
        return threat_of(self.attack, self.target)

    @property
    def has_budget(self) -> bool:
        return self.threat.budget > 0

    @property
    def attack_sees_victim(self) -> bool:
        return self.has_budget and self.attack is not None and self.attack.sees_victim()
