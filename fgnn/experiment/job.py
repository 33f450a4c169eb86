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
from fgnn.attacks.modification.flips import FlipAttack, Flips, apply_flips
from fgnn.attacks.target import Target
from fgnn.data.dataset import Dataset, fingerprint, graph_tensors
from fgnn.experiment import parts, runtime, settings
from fgnn.experiment.settings import Config
from fgnn.graph import Graph
from fgnn.models import ContinuousModel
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
        seedless: Why the attack ignores `attack.seed`, if it does.
    """

    config: Config
    dataset: Dataset
    attack: FlipAttack | None
    seedless: str | None

    @staticmethod
    def prepare(config: Config) -> "Job":
        """Load the data and build every part once, so that a bad setting fails before training."""
        settings.check(config)
        runtime.choose_device(config["device"])
        config = copy.deepcopy(config)
        attack, dataset = parts.build_attack(config), parts.build_dataset(config)
        parts.build_model(config, dataset)
        parts.build("defense", config["defense"])
        seedless = None
        if attack is not None:
            target = Target.of(dataset)
            attack.check(target)
            if attack.rate > 0:
                seedless = attack.ignores_seed(target)
            if seedless or attack.rate == 0:
                config["attack"]["seed"] = None
        if config["solver"]["T"] is None:
            config["solver"]["name"] = None
        return Job(config, dataset, attack, seedless)

    @property
    def id(self) -> str:
        return settings.run_id(self.config, self.dataset.fingerprints)


@dataclass
class Steps:
    """The steps of one run. Each notes what it measured; the protocol puts them in order."""

    job: Job
    device: torch.device
    on_epoch: Callable[[Epoch], None]
    metrics: dict[str, Any] = field(default_factory=dict)
    perturbation: dict[str, Any] = field(default_factory=dict)

    def attack(self) -> Graph:
        """The attacked graph, checked against the budget."""
        attack, dataset = self.job.attack, self.job.dataset
        budget = 0 if attack is None else attack.budget(dataset.graph)
        flips, start = Flips(torch.empty(2, 0, dtype=torch.long), "none"), time.perf_counter()
        if attack is not None and budget > 0:
            rng = seeds.generator("attack", self.job.config["attack"]["seed"] or 0)
            flips = attack(Target.of(dataset), rng)
        graph = apply_flips(dataset.graph, flips, budget)
        self.metrics["attack_seconds"] = time.perf_counter() - start
        self.perturbation.update(
            budget=budget,
            spent=flips.pairs.shape[1],
            source=flips.source,
            fingerprint=fingerprint(*graph_tensors(graph)),
        )
        return graph

    def train(self, graph: Graph) -> nn.Module:
        """A fresh victim, trained on `graph`."""
        config, dataset, graph = self.job.config, self.job.dataset, graph.to(self.device)
        torch.manual_seed(seeds.derive("victim", config["seed"]))
        model = parts.build_model(config, dataset).to(self.device)
        history = train(
            model,
            Examples.select(graph, dataset.split.train, dataset.labels),
            Examples.select(graph, dataset.split.val, dataset.labels),
            Training(**config["train"]),
            self.on_epoch,
        )
        self.metrics.update(
            val_acc=history.best.val_acc,
            epochs=len(history.epochs),
            best_epoch=history.best.number,
            epoch_seconds=statistics.median(epoch.seconds for epoch in history.epochs),
        )
        return model

    def test(self, model: nn.Module, graph: Graph) -> None:
        """The final evaluation: the test accuracy, the time of an inference, and the growth."""
        graph, seconds = graph.to(self.device), []
        for _ in range(TIMED_INFERENCES):
            start = time.perf_counter()
            predict(model, graph)
            seconds.append(time.perf_counter() - start)
        self.metrics["inference_seconds"] = statistics.median(seconds)
        self.metrics["growth"] = model.growth(graph) if isinstance(model, ContinuousModel) else None
        self.metrics["test_acc"] = self.accuracy(model, graph, self.job.dataset.split.test)

    def accuracy(self, model: nn.Module, graph: Graph, nodes: Tensor) -> float:
        right = predict(model, graph.to(self.device))[nodes] == self.job.dataset.labels[nodes]
        return int(right.sum()) / len(nodes)
