"""The protocol that measures Theorems 1 and 2 of Kang et al. (2024) on a trained model."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from fgnn import seeds
from fgnn.console import say
from fgnn.errors import NotApplicableError, SettingError, check_number
from fgnn.evaluation.outcome import Findings, Outcome
from fgnn.evaluation.protocols import Poisoning
from fgnn.evaluation.scenario import Scenario
from fgnn.graph import Graph
from fgnn.graph.pairs import draw_pairs
from fgnn.models import ContinuousModel
from fgnn.models.adapter import unwrapped
from fgnn.papers.sensitivity import Solution, at_order, norm, random_direction
from fgnn.solvers.grid import ORDINARY_METHODS
from fgnn.threats.edges import Flips, apply_flips
from fgnn.training.recipe import OnEpoch

Row = dict[str, float]


@dataclass(frozen=True)
class Bound(Poisoning):
    """Train and test as `Poisoning` does, and then perturb that graph by growing amounts.

    Each kind of perturbation leaves a table in the curves, one `bound/KIND/COLUMN` a column. The
    kinds are `steepest`, `noise` and `edges`. A row has the `beta` of its solve, its `size`,
    `epsilon` and `lipschitz`; the `discrepancy` ‖X(T) − X̃(T)‖, also as `relative_discrepancy`;
    the share of `changed_predictions`; `log10_envelope` and `log10_bound`; and the `growth`.

    Attributes:
        sizes: The changes of the encoded features X₀, as shares of ‖X₀‖.
        rates: The random edge flips, as shares of the edges.
        orders: Further orders at which the trained field is solved and measured.
    """

    sizes: Sequence[float] = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3)
    rates: Sequence[float] = (0.01, 0.025, 0.05, 0.1, 0.25)
    orders: Sequence[float] = (0.2, 0.4, 0.6, 0.8, 1.0)

    def __post_init__(self) -> None:
        for key, values in vars(self).items():
            if not isinstance(values, list | tuple):
                raise SettingError(f"{key}={values} must be a list, such as {key}=[0.1,0.5].")
            for value in values:
                check_number(key, value, 0, 1, above=True)

    def check(self, job: Scenario) -> None:
        if job.attack is not None and not job.attack.can_poison:
            raise NotApplicableError(
                f"{type(job.attack).__name__}() attacks only a trained model, and the bound's "
                "protocol trains on the attacked graph. Leave the attack out."
            )
        _continuous(job.recipe.new_model())

    def __call__(self, job: Scenario, on_epoch: OnEpoch = lambda epoch: None) -> Outcome:
        outcome = super().__call__(job, on_epoch)
        with torch.no_grad():
            graph = outcome.victim.defend(outcome.attacked.graph).to(job.recipe.device).clone()
        model, curves = _continuous(outcome.victim.model), defaultdict(list)
        own = float(model.solver.beta if model.order is None else model.order.value.detach())
        others = [] if model.solver.method in ORDINARY_METHODS else self.orders
        for beta in sorted({own, *map(float, others)}):
            # Every order meets the same random perturbations.
            rng = seeds.generator("bound", job.recipe.seed)
            rows = list(_measure(at_order(model, beta), graph, self.sizes, self.rates, rng))
            if not all(math.isfinite(row["discrepancy"] + row["epsilon"]) for _, row in rows):
                say(
                    f"warning: order {beta:g} is left out of the bound, as its solve is not finite."
                )
                continue
            for kind, row in rows:
                for column, value in {"beta": beta, **row}.items():
                    curves[f"bound/{kind}/{column}"].append(value)
        return outcome.with_findings(Findings({"beta": own}, dict(curves)))


@torch.no_grad()
def _measure(
    model: ContinuousModel,
    graph: Graph,
    sizes: Sequence[float],
    rates: Sequence[float],
    rng: np.random.Generator,
) -> Iterator[tuple[str, Row]]:
    x0, adjacency = model.encode(graph.x), graph.adjacency
    clean = Solution(model, x0, adjacency)
    flipped, noise = _flipped(graph, rates, rng), random_direction(x0, rng)
    lipschitz = clean.lipschitz(rng)
    shared = {"lipschitz": lipschitz, "growth": norm(clean.output) / norm(x0)}
    for kind, direction in {"steepest": clean.steepest_direction(rng), "noise": noise}.items():
        for size in sorted(set(sizes)):
            moved = Solution(model, x0 + size * norm(x0) * direction, adjacency)
            yield kind, {"size": size, **shared, **clean.compare(moved, lipschitz)}
    for rate, other in flipped.items():
        moved = Solution(model, x0, other.adjacency)
        yield "edges", {"size": rate, **shared, **clean.compare(moved, lipschitz)}


def _flipped(graph: Graph, rates: Sequence[float], rng: np.random.Generator) -> dict[float, Graph]:
    """For each rate, the graph with at least one flip. A higher rate keeps the lower one's."""
    edges = max(1, graph.pairs.shape[1])
    pairs = draw_pairs(np.zeros(graph.num_nodes, int), edges, True, rng)
    return {
        rate: apply_flips(graph, Flips(pairs[:, : max(1, round(rate * edges))]), edges)
        for rate in sorted(rates)
    }


def _continuous(model: torch.nn.Module) -> ContinuousModel:
    if not isinstance(model := unwrapped(model), ContinuousModel):
        raise NotApplicableError(
            f"The bound cannot be measured on a {type(model).__name__}. Choose a continuous "
            "model, such as F-GRAND, without GNNGuard()."
        )
    return model
