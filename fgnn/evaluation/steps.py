"""The steps from which a protocol is made."""

import math
import statistics
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor

from fgnn import seeds
from fgnn.attacks.base import REVISION, cache_entry
from fgnn.attacks.modification.flips import FlipAttack
from fgnn.attacks.run import run_attack
from fgnn.attacks.target import Target
from fgnn.attacks.targeted.base import is_targeted
from fgnn.attacks.targeted.budget import TargetedFlips
from fgnn.attacks.targeted.selection import select_targets
from fgnn.attacks.victim import Pipeline, Victim
from fgnn.data.dataset import fingerprint, graph_tensors
from fgnn.defenses import Compose
from fgnn.defenses.certificate import Certificate
from fgnn.defenses.smoothing import ATTACK_DRAWS, VALIDATION_DRAWS, averaging, smoothed_part
from fgnn.errors import DivergedError
from fgnn.evaluation import compatibility
from fgnn.evaluation.scenario import OnEpoch, Scenario
from fgnn.foreign import digest, is_foreign, seeded
from fgnn.graph import Graph
from fgnn.limits import explaining_device_memory
from fgnn.models import GraphModel, logits_of
from fgnn.models.adapter import Adapter, adapted, has_foreign_parts, settings_digest
from fgnn.training.auc import roc_auc
from fgnn.training.loop import Examples, examples_of

TIMED_INFERENCES = 5
# Diffusion shrinks the state, and GraphCON's source grows it only a few times.
LARGE_GROWTH = 20
STABILITY_ADVICE = "Try a smaller `step_size` or `lr`."
MEMORY_ADVICE = "Lower the model's `hidden`, or a continuous one's `T`"


@dataclass
class Steps:
    """The steps of one run. Each notes what it measured; the protocol puts them in order.

    Attributes:
        job: What is run.
        device: Where the model is trained and evaluated.
        on_epoch: Called with each epoch of the victim's training.
        metrics: The accuracies and times so far.
        curves: The model's diagnostics for each epoch, and other lists of numbers.
        perturbation: What the attack has spent.
        warnings: Reasons to doubt the metrics.
        attacked: The attacked graph, before the defence.
        model: The model that was tested.
        targeted: The flips of an attack on single nodes.
        nodes: Columns with a row for each of its targets.
        certificate: That of a smoothed model, for all nodes of the clean graph.
    """

    job: Scenario
    device: torch.device
    on_epoch: OnEpoch = lambda epoch: None
    metrics: dict[str, Any] = field(default_factory=dict)
    curves: dict[str, list[float]] = field(default_factory=dict)
    perturbation: dict[str, Any] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    attacked: Graph | None = None
    model: GraphModel | None = None
    targeted: TargetedFlips | None = None
    nodes: dict[str, Tensor] = field(default_factory=dict)
    certificate: Certificate | None = None
    _votes: dict[tuple[GraphModel, Graph], Tensor] = field(default_factory=dict, init=False)
    _defended: dict[Graph, Graph] = field(default_factory=dict, init=False)
    _effective: set[int] = field(default_factory=set, init=False)  # the defences, by their places

    def attack(self, model: GraphModel | None = None, poisoning: bool = False) -> Graph:
        """The attacked graph, checked against the threat model. Only a white box sees `model`.

        With `poisoning`, the attacker is told that the victim will be trained anew.
        """
        job, attack, start = self.job, self.job.attack, time.perf_counter()
        victim = (
            self._as_victim(model, poisoning) if model is not None and job.is_white_box else None
        )
        sees_labels = attack is not None and attack.sees_test_labels()
        target = Target.of(job.dataset, sees_labels, victim, self.device)
        if is_targeted(attack):
            chosen = select_targets(attack, job.dataset, job.attack_seed, self.device)
            target = replace(target, target_nodes=chosen)
        if attack is not None and job.rerun and is_foreign(type(attack)):
            # The cache cannot tell when a file has changed that the user's own one imports.
            cache_entry(attack, target, job.attack_seed).path.unlink(missing_ok=True)
        advice = getattr(attack, "memory_advice", "")
        memory = explaining_device_memory("The attack", advice)
        with self._seeded("evaluation"), memory, averaging(ATTACK_DRAWS):
            attacked = run_attack(attack, target, job.attack_seed)
        self.metrics["attack_seconds"] = time.perf_counter() - start
        self.perturbation.update(
            attacked.record, fingerprint=fingerprint(*graph_tensors(attacked.graph))
        )
        self.warnings += attacked.record.get("flags", {}).values()
        if isinstance(attack, FlipAttack) and attack.rate and not job.has_budget:
            self.warnings.append(f"A rate of {attack.rate} is less than one flip, so none is made.")
        self.attacked, self.targeted = attacked.graph, attacked.targeted
        return attacked.graph

    def defend(self, graph: Graph) -> Graph:
        """The graph as the victim gets it."""
        if not self.job.defense.has("transform"):
            return graph
        if graph not in self._defended:
            start = time.perf_counter()
            with self._seeded("defense"), torch.no_grad():
                self._defended[graph] = self._transform(graph)
            earlier = self.metrics.get("defense_seconds", 0)
            self.metrics["defense_seconds"] = earlier + time.perf_counter() - start
        return self._defended[graph]

    def doubts(self, model: GraphModel, graph: Graph) -> Iterator[str]:
        """Warnings about the data, the defences so far, and the trained `model` on its `graph`."""
        yield from self.job.dataset.warnings
        for place, defense in enumerate(self.job.defense.defenses):
            if self._defended and defense.has("transform") and place not in self._effective:
                yield (
                    f"{type(defense).__name__} deleted no edge and changed nothing else, so the "
                    "model got the same graph as without it. Check its settings."
                )
        if any(x.pairs.numel() and not _has_edges(y) for x, y in self._defended.items()):
            yield "The defence deleted every edge, so the model sees only the features."
        with averaging(1):
            found = list(compatibility.check_trained(model, graph, self.job))
        yield from found

    def train(self, graph: Graph) -> GraphModel:
        """A fresh victim, trained on `graph`."""
        dataset = self.job.dataset
        examples = examples_of(graph.to(self.device), dataset.split, dataset.labels)
        return self._train(*examples, shared=False)

    def train_clean(self) -> GraphModel:
        """The victim of the clean data, inductively if that is so. Runs share it by the cache."""
        dataset = self.job.dataset
        parts = examples_of(dataset.graph, dataset.split, dataset.labels, dataset.inductive)
        # Each graph is filtered by itself, or else a filter would carry other nodes into it.
        graphs = {x: self.defend(x).to(self.device) for x in dict.fromkeys(x.graph for x in parts)}
        training, validation = (x.on(graphs[x.graph]) for x in parts)
        return self._train(training, validation, shared=True)

    def poison(self) -> Graph:
        """`attack` before training. A white box gets the same model, trained on the clean graph."""
        rehearsal = Steps(self.job, self.device)  # leaves no trace in this run
        return self.attack(
            rehearsal.train_clean() if self.job.is_white_box else None, poisoning=True
        )

    def test(self, model: GraphModel, graph: Graph) -> None:
        """The final evaluation: the test accuracy, the time of an inference, and the growth."""
        on_device = graph.to(self.device)
        self.warnings += self.doubts(model, on_device)
        if smoothed_part(model) is None:  # a vote is timed as it is taken
            self._timed_logits(model, graph := on_device, TIMED_INFERENCES)
        with self._seeded("evaluation"), averaging(1):
            growth = self.metrics["growth"] = model.growth(on_device)
        if growth is not None and math.isinf(growth):  # the decoder's ReLU would hide −∞
            raise DivergedError("The final state is not finite.")
        if growth is not None and growth > LARGE_GROWTH:
            self.warnings.append(
                f"The solve grew the state {growth:.3g} times, so it is probably unstable. "
                + STABILITY_ADVICE
            )
        self.score("test", model, graph, self.job.dataset.split.test)
        self.model = model

    def logits(self, model: GraphModel, graph: Graph) -> Tensor:
        """[nodes, classes], on the CPU. What the model draws is the same in every evaluation.

        A smoothed model gives its shares of the votes, which are taken once for each graph.
        """
        if smoothed_part(model) is None:
            return self._inferred(model, graph)
        if (model, graph) not in self._votes:
            if isinstance(model, Adapter):
                with averaging(1):  # its first call tries the module many times
                    self._inferred(model, graph)
            with averaging(None):
                self._votes[model, graph] = self._timed_logits(model, graph, 1)
        return self._votes[model, graph]

    def trial_logits(self, graph: Graph, model: GraphModel | None = None) -> Tensor:
        """`logits` on an attacked `graph` after the defence, which leave no trace in this run.

        Without a `model`, one is trained on that graph.
        """
        trial = Steps(self.job, self.device)
        graph = trial.defend(graph)
        return trial.logits(trial.train(graph) if model is None else model, graph)

    def accuracy(self, model: GraphModel, graph: Graph, nodes: Tensor) -> float:
        """The share of `nodes` that `model` classifies rightly on `graph`."""
        predicted = self.logits(model, graph)[nodes].argmax(1)
        return int((predicted == self.job.dataset.labels[nodes]).sum()) / len(nodes)

    def score(self, name: str, model: GraphModel, graph: Graph, nodes: Tensor) -> None:
        """Note the accuracy on `nodes` as NAME_acc, and a binary task's ROC AUC as NAME_auc."""
        self.metrics[f"{name}_acc"] = self.accuracy(model, graph, nodes)
        labels = self.job.dataset.labels[nodes]
        if self.job.dataset.num_classes == len(labels.unique()) == 2:
            self.metrics[f"{name}_auc"] = float(roc_auc(self.logits(model, graph)[nodes], labels))

    @torch.no_grad()
    def _inferred(self, model: GraphModel, graph: Graph) -> Tensor:
        with self._seeded("evaluation"), explaining_device_memory("The model", MEMORY_ADVICE):
            logits = logits_of(model.eval(), graph.to(self.device))
        if not logits.isfinite().all():
            raise DivergedError("The trained model's output is not finite.")
        return logits.cpu()

    def _timed_logits(self, model: GraphModel, graph: Graph, repeats: int) -> Tensor:
        seconds = []
        for _ in range(repeats):
            start = time.perf_counter()
            logits = self._inferred(model, graph)
            seconds.append(time.perf_counter() - start)
        self.metrics["inference_seconds"] = statistics.median(seconds)
        return logits

    def _transform(self, graph: Graph) -> Graph:
        """Apply the defences one by one, and note each that has an effect."""
        for place, defense in enumerate(self.job.defense.defenses):
            given, graph = graph, Compose([defense]).transform(graph)
            if graph is not given and not _is_same(given, graph):
                self._effective.add(place)
        return graph

    def _train(self, training: Examples, validation: Examples, shared: bool) -> GraphModel:
        with explaining_device_memory("Training", MEMORY_ADVICE), averaging(VALIDATION_DRAWS):
            model, history = self.job.trained_model(training, validation, self.on_epoch, shared)
        if history is None or self.job.defense.has("fit"):
            predicted = self.logits(model, validation.graph)[validation.nodes.cpu()].argmax(1)
            self.metrics["val_acc"] = float((predicted == validation.labels.cpu()).double().mean())
        if history is None:
            return model
        seconds = statistics.median(epoch.seconds for epoch in history.epochs)
        self.metrics.setdefault("val_acc", history.best.val_acc)
        self.metrics.update(
            epochs=len(history.epochs),
            best_epoch=history.best.number,
            epoch_seconds=seconds,
            # From the median, as the first epoch of a process also loads the kernels.
            train_seconds=len(history.epochs) * seconds + self.metrics.get("defense_seconds", 0),
        )
        self.metrics |= {f"chosen_{key}": value for key, value in history.chosen.items()}
        if "val_auc" in history.best.diagnostics:
            self.metrics["val_auc"] = history.best.diagnostics["val_auc"]
        if history.cuda_graph is not None:
            self.metrics["cuda_graph"] = history.cuda_graph
        if history.cuda_graph == "failed":
            self.warnings.append("Its epoch could not be captured as a CUDA graph, and ran slower.")
        for name in history.best.diagnostics:
            self.curves[name] = [epoch.diagnostics[name] for epoch in history.epochs]
        return model

    def _as_victim(self, model: GraphModel, poisoning: bool) -> Victim:
        """The clean output is part of the key, as it shows the effect of code that no hash has."""
        defense, clean = self.job.defense, self.logits(model, self.defend(self.job.dataset.graph))
        if self.device.type != "cpu":  # a GPU's sums round differently each time
            clean = clean.argmax(1)
        known = [settings_digest(model), digest([dict(model.state_dict()), defense, clean])]
        if self.job.rerun and (has_foreign_parts(model) or defense.has_foreign_members):
            known.append(str(self.job.occasion))  # its gradient may have changed unseen
        key = f"{REVISION} {known}" if all(known) else None
        attacked, mask = (
            compatibility.as_attacked(model, defense),
            compatibility.edge_mask_of(defense),
        )
        return Victim(attacked, key, mask, pipeline=self._pipeline(model, poisoning))

    def _pipeline(self, model: GraphModel, poisoning: bool) -> Pipeline:
        job, trainings = self.job, self.job.training and vars(self.job.training)
        unmasked = job.defense if compatibility.edge_mask_of(job.defense) is None else Compose()
        return Pipeline(
            logits=lambda graph: self.trial_logits(graph, None if poisoning else model),
            poisoning=poisoning,
            new_model=lambda: adapted(job.build()).to(self.device),
            new_transform=lambda: unmasked.differentiable().transform,
            training=job.training,
            key=digest([poisoning, job.seed, trainings]),
        )

    def _seeded(self, role: str) -> AbstractContextManager[None]:
        return seeded(seeds.derive(role, self.job.seed))


def _is_same(first: Graph, second: Graph) -> bool:
    tensors = zip(graph_tensors(first), graph_tensors(second), strict=False)
    return first.operator is second.operator and all(a.equal(b) for a, b in tensors)


def _has_edges(graph: Graph) -> bool:
    return graph.operator is not None or bool(graph.adjacency.values.any())
