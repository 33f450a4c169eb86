"""Metattack (Zügner and Günnemann, 2019), from the graphs that Pro-GNN published."""

from dataclasses import dataclass

import numpy as np

from fgnn.attacks.modification.flips import FlipAttack, Flips, symmetric_difference
from fgnn.attacks.target import Target
from fgnn.data import published, sources
from fgnn.errors import SettingError, check_choice


@dataclass(frozen=True)
class Metattack(FlipAttack):
    """`source` is `published`, or `auto`, which takes the published graph where one fits."""

    source: str = "auto"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("attack.source", self.source, ("auto", "published"))

    def check(self, target: Target) -> None:
        if self.rate == 0:
            return
        if target.published is None:
            raise SettingError(
                f"attack.source={self.source}: no Metattack graph is published for this dataset "
                f"and dataset.split_seed. There are some for {', '.join(sources.catalogue())}, "
                "on the published split (dataset.split_seed=null)."
            )
        if self.rate not in sources.PUBLISHED_RATES:
            raise SettingError(
                f"attack.source={self.source}: no Metattack graph is published for "
                f"attack.rate={self.rate}. Choose from: 0, "
                f"{', '.join(map(str, sources.PUBLISHED_RATES))}."
            )
        sources.fetch(sources.metattack_file(target.published, self.rate))

    def ignores_seed(self, target: Target) -> str | None:
        return "a published graph has no seed"

    def __call__(self, target: Target, rng: np.random.Generator) -> Flips:
        assert target.published is not None
        attacked, graph = published.metattack_pairs(target.published, self.rate), target.graph
        return Flips(symmetric_difference(graph.pairs, attacked, graph.num_nodes), "published")
