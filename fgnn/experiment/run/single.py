"""One run, outside a sweep."""

from omegaconf import OmegaConf

from fgnn.console import say
from fgnn.errors import FgnnError, SettingError
from fgnn.experiment.config import checks
from fgnn.experiment.config.advice import override_for_shell
from fgnn.experiment.config.composer import Composer
from fgnn.experiment.run import summary
from fgnn.experiment.run.backlog import Backlog
from fgnn.experiment.run.startup import importing_torch
from fgnn.results import settings, store
from fgnn.results.settings import Config


def run_alone(overrides: list[str], composer: Composer, backlog_name: str | None = None) -> None:
    """Check and execute the run that `overrides` describe, and print its summary.

    Unlike a sweep, it refuses a setting that would have no effect. The jobs of another
    sweeper share a `backlog_name`, and so pay for an outage of W&B once.
    """
    for line in overrides:
        if composer.parse(line).is_sweep_override():
            raise SettingError(
                f"{line} has several values: add -m to sweep over them. If it is one text, such "
                f"as a path, write {override_for_shell(*line.split('=', 1))}"
            )
    composed = composer.compose(overrides)
    for error in (composed.unknown | composed.ignored).values():
        raise error
    checks.check(composed.config)

    with importing_torch():  # after the quick checks
        from fgnn.experiment.run import runner
        from fgnn.experiment.run.job import Job

    job = Job.prepare(composed.config, backlog_name)
    if job.not_applicable:
        raise SettingError(job.not_applicable)
    _refuse_unused(overrides, composed.config, job.config, job.has_budget)
    if job.config["dry_run"]:
        print(OmegaConf.to_yaml(settings.result_settings(job.config)), end="")
        path = store.result_path(job.config, job.id)
        verb = "replace the finished result in" if store.is_finished(path) else "write"
        say(f"Dry run: {settings.describe(job.config)} would {verb} {path}")
        return
    backlog = Backlog.under(str(job.config["output_dir"]), backlog_name)
    with backlog.advising():
        outcome = runner.run(job, backlog=backlog)
    result = outcome.result
    print(summary.one_screen(result, outcome.path, outcome.wandb))
    if result["status"] != "ok":
        raise FgnnError(f"The run {result['status']}, and has no accuracy. See {outcome.path}")


def _refuse_unused(overrides: list[str], given: Config, used: Config, has_budget: bool) -> None:
    """Refuse the settings that prove to have no effect once the data and the parts are there.

    Args:
        overrides: The command line's override lines.
        given: The configuration as it was composed.
        used: The job's configuration, with null for each setting that has no effect.
        has_budget: Without one, an attack may keep the settings that it has at other budgets.
    """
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
        is_idle = key == "attack.knows_labels" and not given[key]  # null and false both say no
        if key.startswith("attack.") and has_budget and not is_idle:
            raise SettingError(f"{line} would be ignored, given the attack's other settings.")
        if key.startswith("train.") and used.get("model.checkpoint"):
            raise SettingError(f"{line} would be ignored: model.checkpoint is not trained again.")
        if key.startswith(("model.", "defense.")):
            owner = "model" if key.startswith("model.") else "defence"
            raise SettingError(f"{line} would be ignored, given the {owner}'s other settings.")
