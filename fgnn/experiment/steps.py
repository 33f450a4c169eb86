"""The steps from which a protocol is made."""

import json
import math
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from fgnn import seeds
from fgnn.attacks.base import cache_entry
from fgnn.attacks.mount import mount
from fgnn.attacks.target import Target
from fgnn.attacks.victim import Victim
from fgnn.console import progress
from fgnn.data.dataset import fingerprint, graph_tensors
from fgnn.defenses import GraphFilter
from fgnn.errors import DivergedError
from fgnn.experiment import saved, settings, store
from fgnn.experiment.job import Job
from fgnn.graph import Graph
from fgnn.models import GraphModel
from fgnn.training.cache import code_of, train_once
from fgnn.training.loop import Epoch, Examples, History, examples_of, predict, train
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
    attacked: Graph | None = None

    def attack(self, model: nn.Module | None = None) -> Graph:
        """The attacked graph, checked against the threat model. Only a white box sees `model`."""
        attack, start = self.job.attack, time.perf_counter()
        victim = self._victim(model) if model is not None and self.job.is_white_box else None
        target = Target.of(
            self.job.dataset, attack is not None and attack.sees_test_labels(), victim
        )
        config = self.job.config
        seed = config["attack"]["seed"] or 0
        if attack is not None and config["rerun"] and settings.is_users(config["attack"]):
            # The cache cannot tell when a file has changed that the user's own one imports.
            cache_entry(attack, target, seed).path.unlink(missing_ok=True)
        attacked = mount(attack, target, seed)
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
        start = time.perf_counter()
        graph = self.job.defense(graph)
        self.metrics["defense_seconds"] = time.perf_counter() - start
        return graph

    def train(self, graph: Graph) -> nn.Module:
        """A fresh victim, trained on `graph`."""
        model, dataset = self._untrained(), self.job.dataset
        examples = examples_of(graph.to(self.device), dataset.split, dataset.labels)
        self._record(self._fit(model, *examples, self.on_epoch))
        return model

    def train_clean(self) -> nn.Module:
        """The victim of the clean data, inductively if that is so. Runs share it by the cache."""
        model, dataset, shown = self._untrained(), self.job.dataset, []
        parts = examples_of(dataset.graph, dataset.split, dataset.labels, dataset.inductive)
        # Each graph is filtered by itself, or else a filter would carry other nodes into it.
        graphs = {x: self.defend(x).to(self.device) for x in dict.fromkeys(x.graph for x in parts)}
        training, validation = (x.on(graphs[x.graph]) for x in parts)

        def on_epoch(epoch: Epoch) -> None:
            shown.append(epoch)
            self.on_epoch(epoch)

        history = train_once(
            model,
            training,
            validation,
            recipe=self._recipe(),
            train=lambda: self._fit(model, training, validation, on_epoch),
            again=self.job.config["rerun"],
        )
        for epoch in history.epochs[len(shown) :]:
            self.on_epoch(epoch)
        self._record(history)
        return model

    def poison(self) -> Graph:
        """`attack` before training. A white box gets the same model, trained on the clean graph."""
        rehearsal = Steps(self.job, self.device, lambda epoch: None)  # leaves no trace in this run
        return self.attack(rehearsal.train_clean() if self.job.is_white_box else None)

    def _recipe(self) -> settings.Config:
        """All that decides the victim, apart from the data."""
        code = self.job.origin.get("user_code", {})
        own = {f"{part}.code": code[part] for part in ("model", "defense") if part in code}
        return settings.victim_settings(self.job.config) | own

    def _untrained(self) -> nn.Module:
        torch.manual_seed(seeds.derive("victim", self.job.config["seed"]))
        return self.job.new_model().to(self.device)

    def _fit(
        self,
        model: nn.Module,
        training: Examples,
        validation: Examples,
        report: Callable[[Epoch], None],
    ) -> History:
        config, defense = self.job.config, self.job.defense
        options = Training(**config["train"])
        adversary = (
            defense.adversary(seeds.generator("defense", config["seed"])) if defense else None
        )
        with progress(settings.describe(config), options.epochs) as advance:

            def on_epoch(epoch: Epoch) -> None:
                advance(epoch.number, f"epoch {epoch.number}, validation {epoch.val_acc:.1%}")
                report(epoch)

            return train(model, training, validation, options, on_epoch, adversary)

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

    def test(self, model: nn.Module, graph: Graph) -> None:
        """The final evaluation: the test accuracy, the time of an inference, and the growth."""
        model, graph, seconds = self._afresh(model), graph.to(self.device), []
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
        self._save(model)

    def accuracy(self, model: nn.Module, graph: Graph, nodes: Tensor) -> float:
        predicted = predict(self._afresh(model), graph.to(self.device))
        return int((predicted[nodes] == self.job.dataset.labels[nodes]).sum()) / len(nodes)

    def _save(self, model: nn.Module) -> None:
        """Before the result is written, so that a finished run has its files, and no older ones."""
        config, dataset = self.job.config, self.job.dataset
        folder = store.result_path(config, self.job.id).parent
        if config["save"]["model"] or (folder / store.SAVED["model"]).exists():
            saved.save_model(folder, model, config, dataset)
        if config["save"]["graph"] or (folder / store.SAVED["graph"]).exists():
            saved.save_graph(folder, self.attacked or dataset.graph, dataset)

    def _victim(self, model: nn.Module) -> Victim:
        described = json.dumps(self._recipe(), sort_keys=True)
        key = f"{described} {code_of(model)} {fingerprint(*model.state_dict().values())}"
        admits = self.job.defense.stand_in() if self.job.defense else None
        return Victim(self._afresh(model), key, admits)

    def _afresh(self, model: nn.Module) -> nn.Module:
        """A user's module may keep the first graph that it sees, as `GCNConv(cached=True)` does.

        It would then look perfectly robust. So each evaluation takes a new one with its weights.
        That is built from the victim's seed, for whatever it draws and does not store. What it
        draws when it is called is the same in every evaluation.
        """
        if not isinstance(model, GraphModel):
            state, model = model.state_dict(), self._untrained()
            model.load_state_dict(state)
        torch.manual_seed(seeds.derive("evaluation", self.job.config["seed"]))
        return model
