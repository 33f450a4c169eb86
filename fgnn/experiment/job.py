"""A checked run, and the steps from which a protocol is made."""

import copy
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from fgnn import seeds
from fgnn.attacks.modification.cache import cached_flips
from fgnn.attacks.modification.flips import FlipAttack, Flips, apply_flips
from fgnn.attacks.target import Target
from fgnn.console import progress
from fgnn.data.dataset import Dataset, fingerprint, graph_tensors
from fgnn.defenses import GraphFilter
from fgnn.errors import NotApplicableError
from fgnn.experiment import parts, runtime, settings
from fgnn.experiment.settings import Config
from fgnn.graph import Graph
from fgnn.models import ContinuousModel, GraphModel
from fgnn.models.base import uses_edge_weights
from fgnn.training.loop import Epoch, Examples, predict, train
from fgnn.training.settings import Training

TIMED_INFERENCES = 5


@dataclass(frozen=True)
class Job:
    """A run that has passed every check.

    Attributes:
        config: With null for each setting that has no effect on this run.
        dataset: The clean data.
        attack: None for `attack=none`.
        defense: None for `defense=none`.
        not_applicable: Why the run makes no sense on this data, if it does not.
    """

    config: Config
    dataset: Dataset
    attack: FlipAttack | None
    defense: GraphFilter | None
    not_applicable: str | None

    @staticmethod
    def prepare(config: Config) -> "Job":
        """Load the data and build every part once, so that a bad setting fails before training."""
        settings.check(config)
        runtime.choose_device(config["device"])
        config = copy.deepcopy(config)
        attack, defense = parts.build_attack(config), parts.build("defense", config["defense"])
        dataset = parts.build_dataset(config)
        model = parts.build_model(config, dataset)
        parts.build_protocol(config)
        if attack is not None:
            config["attack"].update(_settled(attack, config["attack"], dataset))
        if isinstance(model, GraphModel):
            config["model"].update(dict.fromkeys(model.unused_settings()))
        if config["solver"]["T"] is None:
            config["solver"]["name"] = None
        try:
            if defense is not None:
                _check_defense(defense, model, dataset.graph)
        except NotApplicableError as error:
            return Job(config, dataset, attack, defense, str(error))
        return Job(config, dataset, attack, defense, None)

    @property
    def id(self) -> str:
        return settings.run_id(self.config, self.dataset.fingerprints)


def _settled(attack: FlipAttack, part: Config, dataset: Dataset) -> Config:
    """The attack's settings that the data decides. Without a budget, none has an effect."""
    settled = attack.settle(Target.of(dataset, attack.sees_test_labels())) if attack.rate else {}
    if attack.budget(dataset.graph) == 0:
        return dict.fromkeys(part.keys() - {"name", "_target_", "rate"})
    return settled


def _check_defense(defense: GraphFilter, model: nn.Module, graph: Graph) -> None:
    defense.check(graph)
    own = isinstance(model, GraphModel)
    if defense.gives_weights and not own and not uses_edge_weights(model, graph.num_features):
        raise NotApplicableError(
            f"This defense weighs the edges, and {type(model).__name__} ignores edge weights. "
            "Use a model that takes them, or defense=jaccard."
        )


@dataclass
class Steps:
    """The steps of one run. Each notes what it measured; the protocol puts them in order."""

    job: Job
    device: torch.device
    on_epoch: Callable[[Epoch], None]
    metrics: dict[str, Any] = field(default_factory=dict)
    curves: dict[str, list[float]] = field(default_factory=dict)
    perturbation: dict[str, Any] = field(default_factory=dict)

    def attack(self) -> Graph:
        """The attacked graph, checked against the budget."""
        attack, dataset = self.job.attack, self.job.dataset
        budget = 0 if attack is None else attack.budget(dataset.graph)
        flips, start = Flips(torch.empty(2, 0, dtype=torch.long), "none"), time.perf_counter()
        if attack is not None and budget > 0:
            target = Target.of(dataset, attack.sees_test_labels())
            flips = cached_flips(attack, target, self.job.config["attack"]["seed"] or 0)
        graph = apply_flips(dataset.graph, flips, budget)
        self.metrics["attack_seconds"] = time.perf_counter() - start
        self.perturbation.update(
            budget=budget,
            spent=flips.pairs.shape[1],
            source=flips.source,
            fingerprint=fingerprint(*graph_tensors(graph)),
        )
        return graph

    def defend(self, graph: Graph) -> Graph:
        """The graph as the victim gets it."""
        if self.job.defense is None:
            return graph
        start = time.perf_counter()
        graph = self.job.defense(graph)
        self.metrics["defense_seconds"] = time.perf_counter() - start
        return graph

    def train(self, graph: Graph) -> nn.Module:
        """A fresh victim, trained on `graph`."""
        config, dataset, graph = self.job.config, self.job.dataset, graph.to(self.device)
        torch.manual_seed(seeds.derive("victim", config["seed"]))
        model = parts.build_model(config, dataset).to(self.device)
        split, options = dataset.split, Training(**config["train"])
        training, validation = (
            Examples.select(graph, x, dataset.labels) for x in (split.train, split.val)
        )
        with progress(settings.describe(config), options.epochs) as advance:

            def on_epoch(epoch: Epoch) -> None:
                advance(epoch.number, f"epoch {epoch.number}, validation {epoch.val_acc:.1%}")
                self.on_epoch(epoch)

            history = train(model, training, validation, options, on_epoch)
        seconds = statistics.median(epoch.seconds for epoch in history.epochs)
        self.metrics.update(
            val_acc=history.best.val_acc,
            epochs=len(history.epochs),
            best_epoch=history.best.number,
            epoch_seconds=seconds,
            # From the median, as the first epoch of a process also loads the kernels.
            train_seconds=len(history.epochs) * seconds + self.metrics.get("defense_seconds", 0),
        )
        for name in history.best.diagnostics:
            self.curves[name] = [epoch.diagnostics[name] for epoch in history.epochs]
        return model

    def test(self, model: nn.Module, graph: Graph) -> None:
        """The final evaluation: the test accuracy, the time of an inference, and the growth."""
        model, graph, seconds = self._afresh(model), graph.to(self.device), []
        for _ in range(TIMED_INFERENCES):
            start = time.perf_counter()
            predict(model, graph)
            seconds.append(time.perf_counter() - start)
        self.metrics["inference_seconds"] = statistics.median(seconds)
        self.metrics["growth"] = model.growth(graph) if isinstance(model, ContinuousModel) else None
        self.metrics["test_acc"] = self.accuracy(model, graph, self.job.dataset.split.test)

    def accuracy(self, model: nn.Module, graph: Graph, nodes: Tensor) -> float:
        predicted = predict(self._afresh(model), graph.to(self.device))
        return int((predicted[nodes] == self.job.dataset.labels[nodes]).sum()) / len(nodes)

    def _afresh(self, model: nn.Module) -> nn.Module:
        """A user's module may keep the first graph that it sees, as `GCNConv(cached=True)` does.

        It would then look perfectly robust. So each evaluation takes a new one with its weights.
        """
        if isinstance(model, GraphModel):
            return model
        fresh = parts.build_model(self.job.config, self.job.dataset).to(self.device)
        fresh.load_state_dict(model.state_dict())
        return fresh
