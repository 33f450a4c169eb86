"""The steps from which a protocol is made."""

import math
import statistics
import time
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from fgnn.attacks.base import cache_entry
from fgnn.attacks.run import run_attack
from fgnn.attacks.target import Target
from fgnn.data.dataset import fingerprint, graph_tensors
from fgnn.defenses import GraphFilter
from fgnn.errors import DivergedError
from fgnn.experiment import saved
from fgnn.experiment.job import Job
from fgnn.experiment.victims import OnEpoch, Victims
from fgnn.graph import Graph
from fgnn.models import GraphModel
from fgnn.results import settings
from fgnn.training.loop import History, examples_of, predict

TIMED_INFERENCES = 5


@dataclass
class Steps:
    """The steps of one run. Each notes what it measured; the protocol puts them in order."""

    job: Job
    device: torch.device
    on_epoch: OnEpoch
    metrics: dict[str, Any] = field(default_factory=dict)
    curves: dict[str, list[float]] = field(default_factory=dict)
    perturbation: dict[str, Any] = field(default_factory=dict)
    attacked: Graph | None = None
    _filtered: dict[Graph, Graph] = field(default_factory=dict, init=False)

    @property
    def victims(self) -> Victims:
        return Victims(self.job, self.device)

    def attack(self, model: nn.Module | None = None) -> Graph:
        """The attacked graph, checked against the threat model. Only a white box sees `model`."""
        attack, start = self.job.attack, time.perf_counter()
        victim = None
        if model is not None and self.job.is_white_box:
            victim = self.victims.for_attack(model)
        with_test_labels = attack is not None and attack.sees_test_labels()
        target = Target.of(self.job.dataset, with_test_labels, victim)
        config = self.job.config
        seed = config["attack"]["seed"] or 0
        if attack is not None and config["rerun"] and settings.is_users(config["attack"]):
            # The cache cannot tell when a file has changed that the user's own one imports.
            cache_entry(attack, target, seed).path.unlink(missing_ok=True)
        attacked = run_attack(attack, target, seed)
        self.metrics["attack_seconds"] = time.perf_counter() - start
        self.perturbation.update(
            attacked.record, fingerprint=fingerprint(*graph_tensors(attacked.graph))
        )
        self.attacked = attacked.graph
        return attacked.graph

    def defend(self, graph: Graph) -> Graph:
        """The graph as the victim gets it."""
        if not isinstance(self.job.defense, GraphFilter):
            return graph
        if graph not in self._filtered:
            start = time.perf_counter()
            self._filtered[graph] = self.job.defense(graph)
            earlier = self.metrics.get("defense_seconds", 0)
            self.metrics["defense_seconds"] = earlier + time.perf_counter() - start
        return self._filtered[graph]

    def train(self, graph: Graph) -> nn.Module:
        """A fresh victim, trained on `graph`."""
        model, dataset = self.victims.untrained(), self.job.dataset
        examples = examples_of(graph.to(self.device), dataset.split, dataset.labels)
        self._record(self.victims.fit(model, *examples, self.on_epoch))
        return model

    def train_clean(self) -> nn.Module:
        """The victim of the clean data, inductively if that is so. Runs share it by the cache."""
        model, dataset = self.victims.untrained(), self.job.dataset
        parts = examples_of(dataset.graph, dataset.split, dataset.labels, dataset.inductive)
        # Each graph is filtered by itself, or else a filter would carry other nodes into it.
        graphs = {x: self.defend(x).to(self.device) for x in dict.fromkeys(x.graph for x in parts)}
        training, validation = (x.on(graphs[x.graph]) for x in parts)
        self._record(self.victims.fit_once(model, training, validation, self.on_epoch))
        return model

    def poison(self) -> Graph:
        """`attack` before training. A white box gets the same model, trained on the clean graph."""
        rehearsal = Steps(self.job, self.device, lambda epoch: None)  # leaves no trace in this run
        return self.attack(rehearsal.train_clean() if self.job.is_white_box else None)

    def test(self, model: nn.Module, graph: Graph) -> None:
        """The final evaluation: the test accuracy, the time of an inference, and the growth."""
        model, graph, seconds = self.victims.for_evaluation(model), graph.to(self.device), []
        for _ in range(TIMED_INFERENCES):
            start = time.perf_counter()
            predict(model, graph)
            seconds.append(time.perf_counter() - start)
        self.metrics["inference_seconds"] = statistics.median(seconds)
        growth = model.growth(graph) if isinstance(model, GraphModel) else None
        if growth is not None and math.isinf(growth):  # the decoder's ReLU would hide −∞
            raise DivergedError("The final state is not finite.")
        self.metrics["growth"] = growth
        self.metrics["test_acc"] = self.accuracy(model, graph, self.job.dataset.split.test)
        saved.save_wanted(self.job, model, self.attacked or self.job.dataset.graph)

    def accuracy(self, model: nn.Module, graph: Graph, nodes: Tensor) -> float:
        predicted = predict(self.victims.for_evaluation(model), graph.to(self.device))
        return int((predicted[nodes] == self.job.dataset.labels[nodes]).sum()) / len(nodes)

    def _record(self, history: History) -> None:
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
