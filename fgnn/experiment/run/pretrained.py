"""`model.checkpoint`: a victim that is already trained."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import nn

from fgnn import seeds
from fgnn.defenses import Compose
from fgnn.defenses.base import IN_TRAINING
from fgnn.errors import DataError, NotApplicableError
from fgnn.evaluation.checkpoint import load_weights, read_checkpoint
from fgnn.evaluation.compatibility import check_self_training
from fgnn.evaluation.scenario import Scenario
from fgnn.experiment.config import parts
from fgnn.experiment.config.filling import filled
from fgnn.foreign import digest, seeded
from fgnn.models.prepared import unprepared
from fgnn.results import store
from fgnn.results.settings import Config, result_settings


def _with_defaults(config: Config) -> Config:
    """A stored configuration, with the settings that its components have gained since."""
    return {key: filled(x, key) if isinstance(x, dict) else x for key, x in config.items()}


@dataclass(frozen=True)
class Pretrained:
    """A checkpoint's `path` and `content`. fgnn's own files also hold their run's settings."""

    path: Path
    content: dict[str, Any]

    @staticmethod
    def of(config: Config) -> "Pretrained | None":
        """That which the run's model names, if any. A run's folder stands for its `model.pt`."""
        if (path := parts.checkpoint_of(config["model"])) is None:
            return None
        path = path / store.SAVED["model"] if path.is_dir() else path
        try:
            return Pretrained(path, read_checkpoint(path))
        except DataError as error:
            raise DataError(f"model.checkpoint: {error}") from error

    @property
    def hash(self) -> str | None:
        """Of the weights. It is part of a run's identity, since a file may be overwritten."""
        return digest(dict(self.content["state"]))

    def load(self, build: Callable[[], nn.Module], defense: Compose) -> nn.Module:
        """The model that `build` gives, with these weights, and wrapped by `defense`."""
        stored = self._stored()
        # From its own seed, for whatever a user's module draws and does not store.
        with seeded(seeds.derive("victim", stored.get("seed", 0))):
            model = build()
            wrapped = defense.wrap(model)
        fits_wrapped = self.content["state"].keys() == wrapped.state_dict().keys()
        load_weights(
            wrapped if fits_wrapped else unprepared(model), self.content["state"], self.path
        )
        return wrapped

    def check(self, job: Scenario, config: Config) -> None:
        """Refuse a run whose result would be put down to settings that the weights never had."""
        if job.has_budget and job.stage == "poisoning":
            raise NotApplicableError(
                "Poisoning changes the training, and model.checkpoint is already trained. "
                "Set protocol=evasion, or leave out model.checkpoint."
            )
        made_on, own = self._fingerprints(), job.dataset.fingerprints
        if "drawn_from" in own and made_on.get("split") == own["drawn_from"]:
            del made_on["split"]  # the targets were among its test nodes
        other = [key for key, x in own.items() if made_on.get(key, x) != x]
        if other:
            found = "another split, with other test nodes" if "split" in other else "other data"
            raise NotApplicableError(
                f"{self.path} was trained on {found}, so it may have learned this run's test "
                "labels. Give the dataset, the split and the protocol of the checkpoint's run."
            )
        stored, given = self._stored(), result_settings(config)
        is_defended = stored.get("defense.name", "none") != "none"
        sections = ("model.", "solver.", *["defense."] * is_defended)
        for key in sorted({*stored, *given}) if stored else []:
            is_setting = key.startswith(sections) and not key.startswith("model.checkpoint")
            if is_setting and stored.get(key) != given.get(key):
                raise NotApplicableError(
                    f"{self.path} was trained with {key}={stored.get(key, 'null')}, and this run "
                    f"has {given.get(key, 'null')}. Give the settings of the checkpoint's run."
                )
        if job.recipe.defense.has(*IN_TRAINING) and not is_defended:
            raise NotApplicableError(
                f"defense={config['defense']['name']} acts in training, and model.checkpoint is "
                "already trained. Leave out one of them."
            )
        check_self_training(job, job.recipe.new_model())

    def warnings(self, job: Scenario) -> list[str]:
        """Only fgnn's own file can show that it was trained without a protocol's drawn targets."""
        is_same = self._fingerprints().get("split") == job.dataset.fingerprints["split"]
        if job.dataset.drawn_from is None or is_same:
            return []
        return [
            "The checkpoint may have seen the targets in training, which this protocol is meant to "
            "hide. So it could seem robust by memorising them."
        ]

    def _fingerprints(self) -> dict[str, str]:
        """Those of the data and the split of fgnn's own file. An older one's result has them."""
        beside = self.path.with_name(store.RESULT_NAME)
        if "fingerprints" not in self.content and self._stored() and beside.is_file():
            return dict(store.read_result(beside)["provenance"]["fingerprints"])
        return dict(self.content.get("fingerprints", {})) if self._stored() else {}

    def _stored(self) -> Config:
        is_ours = self.content.keys() >= {"format", "config", "channels"}
        return result_settings(_with_defaults(self.content["config"])) if is_ours else {}
