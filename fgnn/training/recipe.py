"""How a victim comes to be: its model, its defence, its training and its seed."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, cast

import numpy as np
import torch
from torch import Tensor, nn

from fgnn import seeds
from fgnn.console import progress
from fgnn.data.holdout import without_targets
from fgnn.data.splits import HeldOutSplit, Split
from fgnn.errors import DivergedError, SettingError
from fgnn.foreign import digest, seeded
from fgnn.graph import Graph, Graphs
from fgnn.limits import explaining_device_memory, require_memory
from fgnn.models import ContinuousModel, GraphModel
from fgnn.models.adapter import Adapter, adapted
from fgnn.models.layers import Linear
from fgnn.models.votes import VALIDATION_DRAWS, averaging
from fgnn.tasks import NODES, Task
from fgnn.tasks.examples import Examples, examples_of
from fgnn.training.cache import train_once
from fgnn.training.loop import Epoch, History, train
from fgnn.training.settings import Training
from fgnn.training.teaching import own_teacher, taught_by
from fgnn.training.victim import MEMORY_ADVICE, Victim

if TYPE_CHECKING:
    from fgnn.defenses import Compose, Defense

OnEpoch = Callable[[Epoch], None]


@dataclass(frozen=True, kw_only=True, eq=False)
class Recipe:
    """All that decides a victim but the graph on which it is trained.

    Attributes:
        build: Gives a model that nothing else uses, wrapped as the defence wants it.
        training: How it is trained. None if `build` gives a trained one.
        defense: Empty for none.
        split: Which items are for training, and which for validation.
        labels: Those of these items, and of no test item.
        seed: Of the model and its defence.
        task: What the model predicts.
        device: Where it is trained and scored.
        code: Stands for the user's code that builds it. It is part of each key in the cache.
        rerun: Whether to train even if the cache has the weights.
        title: For the progress bar.
    """

    build: Callable[[], nn.Module]
    training: Training | None
    defense: "Compose"
    split: Split
    labels: Tensor
    seed: int
    device: torch.device
    task: Task = NODES
    code: str = ""
    rerun: bool = False
    title: str = "Training"

    def new_model(self) -> GraphModel:
        """The model as it is before training."""
        with seeded(seeds.derive("victim", self.seed)):
            return adapted(self.build())

    def victim(self, model: nn.Module) -> Victim:
        return Victim(model, self.defense, seed=self.seed, recipe=self)

    def examples(
        self, graph: Graph, defend: Callable[[Graph], Graph], inductive: bool = False
    ) -> tuple[Examples, Examples]:
        """The training and the validation examples of `graph`, after `defend` and on the device."""
        if inductive and isinstance(self.split, HeldOutSplit):
            parts = examples_of(*without_targets(graph, self.split, self.labels), task=self.task)
        else:
            parts = examples_of(graph, self.split, self.labels, inductive, self.task)
        # Each graph is filtered by itself, or else a filter would carry other nodes into it.
        graphs = {x: defend(x).to(self.device) for x in dict.fromkeys(x.graph for x in parts)}
        training, validation = (x.on(graphs[x.graph]) for x in parts)
        return training, validation

    def fit(
        self,
        training: Examples,
        validation: Examples,
        on_epoch: OnEpoch = lambda epoch: None,
        shared: bool = False,
    ) -> tuple[Victim, History | None]:
        """The victim, and its history if fgnn's own loop has trained it.

        Args:
            training: The examples to train on.
            validation: Those that choose the best epoch.
            on_epoch: Called with each epoch, also with those of a victim from the cache.
            shared: Whether other runs are likely to need this victim, so that it is worth caching.
        """
        if self.training is not None and self.training.search:
            return self._search(self.training, training, validation, on_epoch, shared)
        memory = explaining_device_memory("Training", MEMORY_ADVICE)
        with seeded(seeds.derive("victim", self.seed)), memory, averaging(VALIDATION_DRAWS):
            model = adapted(self.build()).to(self.device)
            if self.training is None:
                return self.victim(model.eval()), None
            _check_activations(model, training.graph)
            if self.defense.has("fit") and self.defense.has_foreign_members:
                # It may learn too, so is not cached.
                history = self._fit_by_defense(model, training, validation, self.training)
            else:
                with _moving_weights(model):
                    history = self._train(
                        model, training, validation, self.training, on_epoch, shared
                    )
        return self.victim(model), history

    def _train(
        self,
        model: nn.Module,
        training: Examples,
        validation: Examples,
        settings: Training,
        on_epoch: OnEpoch,
        shared: bool,
    ) -> History:
        shown: list[Epoch] = []

        def fit() -> History:
            taught = self._taught(model, training, validation, settings)
            if self.defense.has("fit"):
                return cast(History, self.defense.fit(model, taught, validation, settings))
            with progress(self.title, settings.epochs) as advance:

                def show(epoch: Epoch) -> None:
                    advance(epoch.number, f"epoch {epoch.number}, validation {epoch.val_score:.1%}")
                    shown.append(epoch)
                    on_epoch(epoch)

                rng = seeds.generator("defense", self.seed)
                return usual_training(self.defense, model, taught, validation, settings, rng, show)

        key = [self.seed, vars(settings), self.defense, self.code]
        history = train_once(model, training, validation, key, fit, self.rerun) if shared else fit()
        for epoch in history.epochs[len(shown) :]:
            on_epoch(epoch)
        return history

    def _taught(
        self, model: nn.Module, training: Examples, validation: Examples, settings: Training
    ) -> Examples:
        """The training examples, with the labels that the model's teacher or its defence adds."""
        if (teacher := own_teacher(model)) is not None:
            training = taught_by(teacher, training, validation, settings)
        return self.defense.relabel(model, training, validation, settings)

    def _search(
        self,
        settings: Training,
        training: Examples,
        validation: Examples,
        on_epoch: OnEpoch,
        shared: bool,
    ) -> tuple[Victim, History]:
        """The first of the trials that is best on the validation items. One may diverge."""
        found: list[tuple[Victim, History]] = []
        for trial in settings.trials():
            with suppress(DivergedError):
                recipe = replace(self, training=trial)
                victim, history = recipe.fit(training, validation, shared=shared)
                if history is None:
                    raise SettingError(
                        "`search` compares the trainings' histories, and the defence's fit returns "
                        "none. Let it return a History, or sweep these settings instead."
                    )
                chosen = {key: getattr(trial, key) for key in settings.search or {}}
                found.append((self.victim(victim.model), replace(history, chosen=chosen)))
                found = [max(found, key=lambda x: x[1].best.score(settings.monitor))]
        if not found:
            raise DivergedError("The loss is not finite with any of the searched settings.")
        for epoch in found[0][1].epochs:
            on_epoch(epoch)
        return found[0]

    def _fit_by_defense(
        self, model: nn.Module, training: Examples, validation: Examples, settings: Training
    ) -> History | None:
        training = self._taught(model, training, validation, settings)
        before = digest(dict(model.state_dict()))
        history = self.defense.fit(model.train(), training, validation, settings)
        if digest(dict(model.eval().state_dict())) == before:
            raise SettingError(
                "The defence's fit has left the model untrained. Let it train the model that it "
                "is given, or load the weights of the one that it trains into that."
            )
        return history


def usual_training(
    defense: "Defense",
    model: nn.Module,
    training: Examples,
    validation: Examples,
    settings: Training,
    rng: np.random.Generator,
    on_epoch: Callable[[Epoch], None] = lambda epoch: None,
) -> History:
    """`training.loop.train` with the adversary and the loss of `defense`, which draw on `rng`."""
    extra_loss = partial(defense.loss, rng=rng) if defense.has("loss") else None
    adversary = defense.adversary(rng)
    return train(model, training, validation, settings, on_epoch, adversary, extra_loss)


@contextmanager
def _moving_weights(model: nn.Module) -> Iterator[None]:
    """Refuse a training, within the block, that leaves a user's `model` as it was."""
    before = digest(list(model.parameters())) if isinstance(model, Adapter) else None
    yield
    if before and before == digest(list(model.parameters())):
        raise SettingError(
            "Training has moved no weight of the model. Let its forward use its own parameters, "
            "and not those of a global or a closure, and let some of them require a gradient."
        )


def _check_activations(model: nn.Module, graph: Graph) -> None:
    """Refuse a training in which even the outputs of fgnn's layers and solvers cannot fit."""
    width = 0
    for part in model.modules():
        if isinstance(part, Linear):
            width += part.weight.shape[1]
        elif isinstance(part, ContinuousModel) and part.solver.method != "dopri5":
            width += part.solver.steps * part.state_width
    if graph.device.type == "cpu" and not isinstance(graph, Graphs):  # those come in batches
        what = f"Training this model on {graph.num_nodes:,} nodes"
        require_memory(
            4 * graph.num_nodes * width, what, "a lower `hidden`, or fewer steps", graph.device
        )
