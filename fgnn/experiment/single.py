"""One run, outside a sweep."""

from hydra.core.global_hydra import GlobalHydra
from omegaconf import OmegaConf

from fgnn.console import say
from fgnn.errors import FgnnError, SettingError
from fgnn.experiment import checks, summary
from fgnn.experiment.composer import Composer
from fgnn.results import settings, store
from fgnn.results.settings import Config


def run_alone(overrides: list[str], config_name: str) -> str:
    composer = Composer(GlobalHydra.instance().config_loader(), config_name)
    composed = composer.compose(overrides)
    for error in (composed.unknown | composed.ignored).values():
        raise error
    checks.check(composed.config)

    from fgnn.experiment import runner  # imports torch, so it comes after the quick checks
    from fgnn.experiment.job import Job

    job = Job.prepare(composed.config)
    if job.not_applicable:
        raise SettingError(job.not_applicable)
    _refuse_unused(overrides, composed.config, job.config)
    if job.config["dry_run"]:
        return show_only(job.config, job.id)
    outcome = runner.run(job)
    result = outcome.result
    print(summary.one_screen(result, outcome.path, outcome.wandb))
    if result["status"] != "ok":
        raise FgnnError(f"The run {result['status']}, and has no accuracy. See {outcome.path}")
    return "ok"


def show_only(config: Config, run_id: str) -> str:
    path = store.result_path(config, run_id)
    print(OmegaConf.to_yaml(settings.result_settings(config)), end="")
    verb = "replace the finished result in" if store.is_finished(path) else "write"
    say(f"Dry run: {settings.describe(config)} would {verb} {path}")
    return "dry run"


def _refuse_unused(overrides: list[str], given: Config, used: Config) -> None:
    """Some settings prove to have no effect only once the data and the parts are there."""
    given, used = settings.flatten(given), settings.flatten(used)
    for line in overrides:
        key = line.lstrip("+").partition("=")[0]
        if given.get(key) is None or used.get(key) is not None:
            continue
        if key == "attack.seed" and used["attack.source"] == "published":
            raise SettingError(
                f"{line} would be ignored: a published graph has no seed. "
                "Leave it out, or set attack.source=compute."
            )
        if key.startswith("model."):
            raise SettingError(f"{line} would be ignored, given the model's other settings.")
