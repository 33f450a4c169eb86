"""How a run's victim is built and trained, and how it is shown to an evaluation or an attack."""

import json
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import nn

from fgnn import seeds
from fgnn.attacks.victim import Victim
from fgnn.console import progress
from fgnn.data.dataset import fingerprint
from fgnn.experiment.job import Job
from fgnn.models import GraphModel
from fgnn.results import settings
from fgnn.training.cache import code_of, train_once
from fgnn.training.loop import Epoch, Examples, History, train
from fgnn.training.settings import Training

OnEpoch = Callable[[Epoch], None]


@dataclass(frozen=True)
class Victims:
    """Every instance of the job's model that a run needs, each from the victim's seed."""

    job: Job
    device: torch.device

    def untrained(self) -> nn.Module:
        torch.manual_seed(seeds.derive("victim", self.job.config["seed"]))
        return self.job.new_model().to(self.device)

    def fit(
        self, model: nn.Module, training: Examples, validation: Examples, on_epoch: OnEpoch
    ) -> History:
        config, defense = self.job.config, self.job.defense
        options, rng = Training(**config["train"]), seeds.generator("defense", config["seed"])
        adversary = defense.adversary(rng) if defense else None
        with progress(settings.describe(config), options.epochs) as advance:

            def show(epoch: Epoch) -> None:
                advance(epoch.number, f"epoch {epoch.number}, validation {epoch.val_acc:.1%}")
                on_epoch(epoch)

            return train(model, training, validation, options, show, adversary)

    def fit_once(
        self, model: nn.Module, training: Examples, validation: Examples, on_epoch: OnEpoch
    ) -> History:
        """As `fit`, but shared through the cache. `on_epoch` gets a cached model's epochs too."""
        shown = []

        def show(epoch: Epoch) -> None:
            shown.append(epoch)
            on_epoch(epoch)

        history = train_once(
            model,
            training,
            validation,
            recipe=self._recipe(),
            train=lambda: self.fit(model, training, validation, show),
            again=self.job.config["rerun"],
        )
        for epoch in history.epochs[len(shown) :]:
            on_epoch(epoch)
        return history

    def for_evaluation(self, model: nn.Module) -> nn.Module:
        """A user's module may keep the first graph that it sees, as `GCNConv(cached=True)` does.

        It would then look perfectly robust. So each evaluation takes a new one with its weights.
        That is built from the victim's seed, for whatever it draws and does not store. What it
        draws when it is called is the same in every evaluation.
        """
        if not isinstance(model, GraphModel):
            state, model = model.state_dict(), self.untrained()
            model.load_state_dict(state)
        torch.manual_seed(seeds.derive("evaluation", self.job.config["seed"]))
        return model

    def for_attack(self, model: nn.Module) -> Victim:
        described = json.dumps(self._recipe(), sort_keys=True)
        key = f"{described} {code_of(model)} {fingerprint(*model.state_dict().values())}"
        admits = self.job.defense.stand_in() if self.job.defense else None
        return Victim(self.for_evaluation(model), key, admits)

    def _recipe(self) -> settings.Config:
        """All that decides the victim, apart from the data."""
        code = self.job.origin.get("user_code", {})
        own = {f"{part}.code": code[part] for part in ("model", "defense") if part in code}
        return settings.victim_settings(self.job.config) | own
