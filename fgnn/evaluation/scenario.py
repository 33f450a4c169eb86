"""All that decides one run, as objects, and how its victim comes to be."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import cast
from uuid import UUID, uuid4

from torch import nn

from fgnn import seeds
from fgnn.attacks import Attack
from fgnn.console import progress
from fgnn.data.dataset import Dataset
from fgnn.defenses import Compose
from fgnn.defenses.base import usual_training
from fgnn.errors import DivergedError, SettingError
from fgnn.foreign import digest, seeded
from fgnn.graph import Graph
from fgnn.limits import require_memory
from fgnn.models import ContinuousModel, GraphModel
from fgnn.models.adapter import adapted
from fgnn.models.layers import Linear
from fgnn.training.cache import train_once
from fgnn.training.loop import Epoch, Examples, History
from fgnn.training.settings import Training

OnEpoch = Callable[[Epoch], None]


@dataclass(frozen=True, kw_only=True)
class Scenario:
    """What a protocol runs on.

    Attributes:
        dataset: The clean data.
        build: Gives a model that nothing else uses, wrapped as the defence wants it.
        training: How it is trained. None if `build` gives a trained one.
        attack: None leaves the graph clean.
        defense: Empty for none.
        seed: Of the victim and its defence.
        attack_seed: Of the attack and its surrogate.
        rerun: Take from the cache neither the victim, nor an attack that involves users' code.
        title: For the progress bar.
        occasion: Differs between any two scenarios that are not made from one another.
    """

    dataset: Dataset
    build: Callable[[], nn.Module]
    training: Training | None
    attack: Attack | None = None
    defense: Compose = field(default_factory=Compose)
    seed: int = 0
    attack_seed: int = 0
    rerun: bool = False
    title: str = "Training"
    occasion: UUID = field(default_factory=uuid4)

    @property
    def has_budget(self) -> bool:
        return self.attack is not None and self.attack.budget(self.dataset.graph) > 0

    @property
    def is_poisoning(self) -> bool:
        """Whether it is known beforehand that the victim never sees the clean graph."""
        return False

    @property
    def is_white_box(self) -> bool:
        return self.has_budget and self.attack is not None and self.attack.sees_victim()

    def new_model(self) -> GraphModel:
        """The victim as it is before training."""
        with seeded(seeds.derive("victim", self.seed)):
            return adapted(self.build())

    def trained_model(
        self, training: Examples, validation: Examples, on_epoch: OnEpoch, shared: bool
    ) -> tuple[GraphModel, History | None]:
        """The victim, and its history if fgnn's own loop has trained it.

        Args:
            training: The examples to train on, on the run's device.
            validation: Those that choose the best epoch.
            on_epoch: Called with each epoch, also with those of a victim from the cache.
            shared: Whether other runs are likely to need this victim, so that it is worth caching.
        """
        if self.training is not None and self.training.search:
            return self._searched(self.training, training, validation, on_epoch, shared)
        with seeded(seeds.derive("victim", self.seed)):
            model = adapted(self.build()).to(training.graph.device)
            if self.training is None:
                return model.eval(), None
            _check_activations(model, training.graph)
            has_loop = self.defense.has("fit")
            if has_loop and self.defense.has_foreign_members:  # it may learn too, so is not cached
                return model, self._fit_by_defense(model, training, validation, self.training)
            settings, rng = self.training, seeds.generator("defense", self.seed)
            shown: list[Epoch] = []

            def fit() -> History:
                if has_loop:
                    return cast(History, self.defense.fit(model, training, validation, settings))
                with progress(self.title, settings.epochs) as advance:

                    def show(epoch: Epoch) -> None:
                        advance(
                            epoch.number, f"epoch {epoch.number}, validation {epoch.val_acc:.1%}"
                        )
                        shown.append(epoch)
                        on_epoch(epoch)

                    return usual_training(
                        self.defense, model, training, validation, settings, rng, show
                    )

            recipe = [self.seed, vars(settings), self.defense]
            history = (
                train_once(model, training, validation, recipe, fit, self.rerun)
                if shared
                else fit()
            )
        for epoch in history.epochs[len(shown) :]:
            on_epoch(epoch)
        return model, history

    def _searched(
        self,
        settings: Training,
        training: Examples,
        validation: Examples,
        on_epoch: OnEpoch,
        shared: bool,
    ) -> tuple[GraphModel, History]:
        """The first of the trials that is best on the validation nodes. One may diverge."""
        found: list[tuple[GraphModel, History]] = []
        for trial in settings.trials():
            with suppress(DivergedError):
                job = replace(self, training=trial)
                model, history = job.trained_model(training, validation, lambda _: None, shared)
                if history is None:
                    raise SettingError(
                        "`search` compares the trainings' histories, and the defence's fit returns "
                        "none. Let it return a History, or sweep these settings instead."
                    )
                chosen = {key: getattr(trial, key) for key in settings.search or {}}
                found.append((model, replace(history, chosen=chosen)))
                found = [max(found, key=lambda x: x[1].best.score(settings.monitor))]
        if not found:
            raise DivergedError("The loss is not finite with any of the searched settings.")
        for epoch in found[0][1].epochs:
            on_epoch(epoch)
        return found[0]

    def _fit_by_defense(
        self, model: nn.Module, training: Examples, validation: Examples, settings: Training
    ) -> History | None:
        before = digest(dict(model.state_dict()))
        history = self.defense.fit(model.train(), training, validation, settings)
        if digest(dict(model.eval().state_dict())) == before:
            raise SettingError(
                "The defence's fit has left the model untrained. Let it train the model that it "
                "is given, or load the weights of the one that it trains into that."
            )
        return history


def _check_activations(model: nn.Module, graph: Graph) -> None:
    """Refuse a training in which even the outputs of fgnn's layers and solvers cannot fit."""
    width = 0
    for part in model.modules():
        if isinstance(part, Linear):
            width += part.weight.shape[1]
        elif isinstance(part, ContinuousModel) and part.solver.method != "dopri5":
            width += part.solver.steps * part.state_width
    if graph.device.type == "cpu":
        what = f"Training this model on {graph.num_nodes:,} nodes"
        require_memory(4 * graph.num_nodes * width, what, "a lower `hidden`, or fewer steps")
