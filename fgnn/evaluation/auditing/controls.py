"""The audit's GCN. Nothing that the user has set for their own model reaches it."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from fgnn.attacks import Attack
from fgnn.cache import Entry
from fgnn.data.dataset import Dataset
from fgnn.data.holdout import hold_out
from fgnn.defenses import Compose
from fgnn.errors import DivergedError, NotApplicableError
from fgnn.evaluation import steps
from fgnn.evaluation.auditing import plan
from fgnn.evaluation.filtering import Filter
from fgnn.evaluation.outcome import Findings
from fgnn.evaluation.protocols import Poisoning, evade
from fgnn.evaluation.scenario import Scenario
from fgnn.graph import Graph, Graphs
from fgnn.graph.features import feature_tensors
from fgnn.graph.fingerprint import fingerprint, graph_tensors
from fgnn.graph.graphs import as_rows
from fgnn.models import GCN, GraphModel
from fgnn.models.pooled import WIDTH, Pooled
from fgnn.training.recipe import Recipe
from fgnn.training.settings import Training

TRAINING = Training(epochs=300, patience=50, monitor="val_loss")
USUAL_SCALE = 0.1, 10  # of the largest feature, for which a GCN's first weights are made


@dataclass(frozen=True)
class Setting:
    hidden: int
    dropout: float
    weight_decay: float
    reads_weights: bool = True
    layers: int = 2

    def __str__(self) -> str:
        text = f"width {self.hidden}, dropout {self.dropout}, decay {self.weight_decay:g}"
        text += f", {self.layers} layers" * (self.layers != 2)
        return text if self.reads_weights else f"{text}, no edge weights"


# Kipf and Welling's, a wider one with less decay and with more, and that of Mujkanovic et al.
GRID = (
    Setting(16, 0.5, 5e-4),
    Setting(64, 0.5, 5e-5),
    Setting(64, 0.5, 5e-3),
    Setting(64, 0.9, 1e-3),
)
# For a set of graphs it is pooled. A strong decay would win under attack by ignoring the edges.
GRAPH_GRID = (
    Setting(32, 0.0, 0.0, layers=4),
    Setting(32, 0.2, 5e-5, layers=3),
    Setting(64, 0.0, 5e-4),
)
GRAPH_TRAINING = Training(epochs=60)


class ScaledGCN(GCN):
    """A GCN for features and edge weights in any unit, which it takes from the `clean` graph.

    Features of an unusual scale are standardised. The median edge weighs as much as a self-loop, or
    every edge does if the `setting` reads no weights.
    """

    mean: Tensor | None
    spread: Tensor | None

    def __init__(self, clean: Graph, out_channels: int, setting: Setting) -> None:
        super().__init__(
            clean.num_features, out_channels, setting.hidden, setting.layers, setting.dropout
        )
        spread = mean = None
        if not _has_usual_features(clean):
            spread, mean = torch.std_mean(clean.dense_x, dim=0)
            spread = spread.where(spread > 0, 1)
        self.register_buffer("mean", mean)
        self.register_buffer("spread", spread)
        weights = clean.adjacency.values[clean.adjacency.values > 0]
        unit = torch.median if setting.reads_weights else torch.min
        self.unit = float(unit(weights)) if len(weights) else 1.0
        self.heaviest = math.inf if setting.reads_weights else 1.0

    def logits(self, graph: Graph, nodes: Tensor | None = None) -> Tensor:
        if self.mean is not None and self.spread is not None:
            graph = graph.with_features((graph.dense_x - self.mean) / self.spread)
        weights = (graph.adjacency.values / self.unit).clamp(max=self.heaviest)
        return super().logits(graph.with_weights(weights), nodes)


class BondGCN(GraphModel):
    """A `ScaledGCN` for the `clean` graphs, whose nodes also get the sums of their edges' values.

    So whatever the edges' attributes tell the audited model, they tell its control too.
    """

    def __init__(self, clean: Graphs, out_channels: int, setting: Setting) -> None:
        super().__init__()
        self.edge_channels = _edge_values(clean).shape[1]
        self.gcn = ScaledGCN(_with_bond_sums(clean), out_channels, setting)

    def logits(self, graph: Graph, nodes: Tensor | None = None) -> Tensor:
        assert isinstance(graph, Graphs)
        return self.gcn.logits(_with_bond_sums(graph), nodes)


def _edge_values(graphs: Graphs) -> Tensor:
    return torch.cat([as_rows(x).to(graphs.x.dtype) for _, x in sorted(graphs.on_edges.items())], 1)


def _with_bond_sums(graphs: Graphs) -> Graph:
    sums = graphs.adjacency.pattern.sum_rows(_edge_values(graphs))
    return Graph(torch.cat([graphs.dense_x, sums], 1), graphs.adjacency, directed=graphs.directed)


def tuned_gcn(job: Scenario) -> tuple[str, Scenario]:
    """`job` with the GCN of the `GRID` that does best under its threat, and that one's settings.

    The plan's own attack of that threat chooses, at validation nodes. No test label is read.
    """
    threat = "poisoning" if job.stage == "poisoning" else job.threat.kind
    grid = list(GRAPH_GRID if job.dataset.has_graphs else GRID)
    try:
        dataset = replace(hold_out(job.dataset, 0, "val"), inductive=threat != "poisoning")
    except NotApplicableError:  # a single validation node
        return str(grid[0]), replace(job, recipe=recipe_of(grid[0], job.dataset, job.recipe))
    attack = plan.default_attacks(threat if threat in plan.THREATS else "edges", dataset)[0]
    trial = Scenario(dataset=dataset, recipe=replace(job.recipe, seed=0), stage=job.stage)
    seen = fingerprint(*graph_tensors(dataset.graph), dataset.labels, *vars(dataset.split).values())
    if len(dataset.graph.adjacency.values.unique()) > 1:  # a GCN may do better without them
        grid += [replace(x, reads_weights=False) for x in grid]
    key = [seen, job.recipe.task.describe(), attack, grid, TRAINING]
    entry = Entry("models/controls", key)
    scores = entry.get(lambda: {"scores": np.array([_score(x, trial, attack) for x in grid])})
    best = grid[int(scores["scores"].argmax())]
    return str(best), replace(job, recipe=recipe_of(best, job.dataset, job.recipe))


def _score(setting: Setting, job: Scenario, attack: Attack) -> float:
    """Under `attack`, or without one where that does not apply."""
    job = replace(job, recipe=recipe_of(setting, job.dataset, job.recipe))
    attacked = replace(job, attack=attack)
    with suppress(DivergedError):
        with suppress(NotApplicableError):
            if attacked.has_budget and attacked.attack:
                attacked.attack.resolve_settings(attacked.target)
                job = attacked
        if job.stage == "poisoning":
            outcome = Poisoning()(job)
        else:
            defend = Filter(job.recipe)
            outcome = evade(job, steps.train(job, defend)[0], defend, Findings())
        return float(outcome.findings.metrics[f"test_{job.recipe.task.metric}"])
    return -np.inf


def recipe_of(setting: Setting, dataset: Dataset, like: Recipe) -> Recipe:
    """It takes only the seed, the device and the task from `like`."""
    graph, classes = dataset.graph, dataset.num_classes
    width, training = (WIDTH, GRAPH_TRAINING) if dataset.has_graphs else (classes, TRAINING)
    build: Callable[[], GraphModel] = partial(ScaledGCN, graph, width, setting)
    if isinstance(graph, Graphs) and graph.on_edges:
        build = partial(BondGCN, graph, width, setting)
    elif _has_usual_features(graph) and not graph.is_weighted:
        sizes = graph.num_features, width, setting.hidden, setting.layers
        build = partial(GCN, *sizes, setting.dropout)
    return Recipe(
        build=lambda: (Pooled(build(), classes) if dataset.has_graphs else build()).to(
            graph.x.dtype
        ),
        training=replace(training, weight_decay=setting.weight_decay),
        defense=Compose(),
        split=dataset.split,
        labels=dataset.known_labels,
        seed=like.seed,
        device=like.device,
        task=like.task,
        title="Training a control",
    )


def _has_usual_features(graph: Graph) -> bool:
    values = [x for x in feature_tensors(graph.x) if x.is_floating_point() and x.numel()]
    largest = max((float(x.abs().max()) for x in values), default=1)
    return USUAL_SCALE[0] <= largest <= USUAL_SCALE[1]
