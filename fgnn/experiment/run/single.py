"""One run, outside fgnn's own sweep."""

from omegaconf import OmegaConf

from fgnn.console import say
from fgnn.errors import FgnnError, SettingError
from fgnn.experiment.config import checks
from fgnn.experiment.config.composer import Composed
from fgnn.experiment.run import summary
from fgnn.experiment.run.tracking import keeping_backlog
from fgnn.results import settings, store
from fgnn.results.runs import Run
from fgnn.results.settings import Config


def run_alone(composed: Composed, command: str, is_trial: bool = False) -> float:
    """Check and execute a run, and print its summary.

    Args:
        composed: Its configuration.
        command: A token that the runs of one command share.
        is_trial: Whether a sweeper has started it. Then it may have settings without effect, and
            if it diverges it scores 0.

    Returns:
        The validation score, under attack if the attack aims at the validation nodes.
    """
    if refused := composed.unknown | ({} if is_trial else composed.ignored):
        raise next(iter(refused.values()))
    checks.check(composed.config)

    from fgnn.experiment.run import runner  # it imports torch, so only after the quick checks
    from fgnn.experiment.run.job import Job

    job = Job.prepare(composed.config, command)
    if job.not_applicable:
        raise SettingError(job.not_applicable)
    if not is_trial:
        _refuse_unused(composed, job.config, job.has_budget)
    path = store.result_path(job.config, job.id)
    if job.config["dry_run"]:
        print(OmegaConf.to_yaml(settings.result_settings(job.config)), end="")
        verb = "replace the finished result in" if store.is_finished(path) else "write"
        say(f"Dry run: {settings.describe(job.config)} would {verb} {path}")
        return 0
    with keeping_backlog(str(job.config["output_dir"]), command) as backlog:
        result, path, wandb = runner.run(job, None, backlog)
    print(summary.one_screen(result, path, wandb))
    if result["status"] == "failed" or (result["status"] == "diverged" and not is_trial):
        raise FgnnError(f"The run {result['status']}, and has no accuracy. See {path}")
    is_attacked = job.config["attack"].get("target") == "val" and job.stage == "evasion"
    return Run(result).value("attacked_val" if is_attacked else "val") or 0


def _refuse_unused(composed: Composed, used: Config, has_budget: bool) -> None:
    """Refuse the settings that prove to have no effect once the data and the components are there.

    Args:
        composed: The run as the command line gave it.
        used: The job's configuration, with null for each setting that has no effect.
        has_budget: Without one, an attack may keep the settings that it has at other budgets.
    """
    given, used = settings.flatten(composed.config), settings.flatten(used)
    for line in composed.overrides:
        key = line.lstrip("+").partition("=")[0]
        section = key.partition(".")[0]
        is_idle = key == "attack.knows_labels" and not given.get(key)  # null and false both say no
        if given.get(key) is None or used.get(key) is not None or is_idle:
            continue
        if key == "attack.seed" and used["attack.source"] == "published":
            raise SettingError(
                f"{line} would be ignored: a published graph has no seed. "
                "Leave it out, or set attack.source=compute."
            )
        if section == "train" and used.get("model.checkpoint"):
            raise SettingError(f"{line} would be ignored: model.checkpoint is not trained again.")
        if section in ("model", "defense") or (section == "attack" and has_budget):
            owner = section.replace("defense", "defence")
            raise SettingError(f"{line} would be ignored, given the {owner}'s other settings.")
