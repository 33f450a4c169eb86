"""The protocol that measures Theorems 1 and 2 of Kang et al. (2024) on a trained model."""

import math
from collections.abc import Iterator

import numpy as np
import torch

from fgnn import seeds
from fgnn.attacks.modification.flips import Flips, apply_flips
from fgnn.console import say
from fgnn.data.pairs import draw_pairs
from fgnn.errors import NotApplicableError, SettingError, check_number
from fgnn.evaluation.scenario import Scenario
from fgnn.evaluation.steps import Steps
from fgnn.graph import Graph
from fgnn.models import ContinuousModel
from fgnn.models.adapter import unwrapped
from fgnn.models.sensitivity import Solution, at_order, norm, random_direction
from fgnn.solvers.grid import ORDINARY_METHODS

Row = dict[str, float]


def bound(steps: Steps, sizes: list[float], rates: list[float], orders: list[float]) -> None:
    """Train and test as `poisoning` does, and then perturb that graph by growing amounts.

    Each kind of perturbation leaves a table in the curves, one `bound/KIND/COLUMN` a column.

    Args:
        steps: The run.
        sizes: The changes of the encoded features X₀, as shares of ‖X₀‖.
        rates: The random edge flips, as shares of the edges.
        orders: Further orders at which the trained field is solved and measured.
    """
    job = steps.job
    graph = steps.defend(steps.poison())
    trained = steps.train(graph)
    steps.test(trained, graph)

    model, graph = _continuous(trained), graph.to(steps.device).clone()
    own = float(model.solver.beta if model.order is None else model.order.value.detach())
    others = [] if model.solver.method in ORDINARY_METHODS else orders
    for beta in sorted({own, *map(float, others)}):
        # Every order meets the same random perturbations.
        rng = seeds.generator("bound", job.seed)
        rows = list(_measure(at_order(model, beta), graph, sizes, rates, rng))
        if not all(math.isfinite(row["discrepancy"] + row["epsilon"]) for _, row in rows):
            say(f"warning: order {beta:g} is left out of the bound, as its solve is not finite.")
            continue
        for kind, row in rows:
            for column, value in {"beta": beta, **row}.items():
                steps.curves.setdefault(f"bound/{kind}/{column}", []).append(value)
    steps.metrics["beta"] = own


def check(job: Scenario, sizes: object, rates: object, orders: object) -> None:
    """Raise a `SettingError`, before any training, if `bound` cannot run on `job` with these."""
    for key, values in {"sizes": sizes, "rates": rates, "orders": orders}.items():
        _check_shares(key, values)
    if job.attack is not None and not job.attack.can_poison:
        raise NotApplicableError(
            f"{type(job.attack).__name__}() attacks only a trained model, and the bound's "
            "protocol trains on the attacked graph. Leave the attack out."
        )
    _continuous(job.new_model())


@torch.no_grad()
def _measure(
    model: ContinuousModel,
    graph: Graph,
    sizes: list[float],
    rates: list[float],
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


def _flipped(graph: Graph, rates: list[float], rng: np.random.Generator) -> dict[float, Graph]:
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


def _check_shares(key: str, values: object) -> None:
    if not isinstance(values, list):
        raise SettingError(f"{key}={values} must be a list, such as {key}=[0.1,0.5].")
    for value in values:
        check_number(key, value, 0, 1, above=True)
