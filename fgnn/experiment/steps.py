"""The steps from which a protocol is made."""

import math
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from fgnn import seeds
from fgnn.attacks.modification.cache import cached_flips
from fgnn.attacks.modification.flips import Flips, apply_flips, no_pairs
from fgnn.attacks.target import Target
from fgnn.console import progress
from fgnn.data.dataset import fingerprint, graph_tensors
from fgnn.errors import DivergedError
from fgnn.experiment import parts, settings
from fgnn.experiment.job import Job
from fgnn.graph import Graph
from fgnn.models import ContinuousModel, GraphModel
from fgnn.training.loop import Epoch, Examples, predict, train
from fgnn.training.settings import Training

TIMED_INFERENCES = 5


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
        flips, start = Flips(no_pairs(), "none"), time.perf_counter()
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
        growth = model.growth(graph) if isinstance(model, ContinuousModel) else None
        if growth is not None and math.isinf(growth):  # the decoder's ReLU would hide −∞
            raise DivergedError("The final state is not finite.")
        self.metrics["growth"] = growth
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
