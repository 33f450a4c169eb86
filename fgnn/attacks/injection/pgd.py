"""PGD-GIA (Madry et al., 2018; Chen et al., 2022)."""

import numpy as np

from fgnn.attacks.injection.attack import (
    InjectionAttack,
    add_nodes,
    draw_features,
    draw_neighbours,
    no_injection,
)
from fgnn.attacks.injection.objective import Objective
from fgnn.threats.injection import Injection


class PGDInjection(InjectionAttack):
    """PGD-GIA (Madry et al., 2018; Chen et al., 2022): injection with random edges.

    Each new node links to random targets, and projected gradient ascent chooses its features. It
    takes `InjectionAttack`'s settings.
    """

    def against(
        self, objective: Objective, box: tuple[float, float], rng: np.random.Generator
    ) -> Injection:
        neighbours = draw_neighbours(objective.targets, self.nodes, self.edges, rng)
        features = draw_features(objective.clean, self.nodes, box[1] / 10, rng)
        start = add_nodes(no_injection(objective.clean), features, neighbours)
        return objective.ascend(start, box, self.steps, self.step_size)
