"""The Hydra application behind `python run.py` and `fgnn run`."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import cast

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import CompactHydraException, MissingConfigException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from fgnn.console import say
from fgnn.errors import SettingError
from fgnn.experiment import checks, grids, share, summary
from fgnn.experiment.composer import resolve
from fgnn.experiment.ledger import Ledger
from fgnn.experiment.single import run_alone, show_only
from fgnn.results import settings
from fgnn.results.settings import Config
from fgnn.storage import ROOT

_LAUNCHER_EXTRAS = {"joblib": "joblib", "submitit_local": "slurm", "submitit_slurm": "slurm"}


def main(arguments: list[str]) -> None:
    """Run Hydra on `arguments`. Its errors about them become `SettingError`s."""
    # Called from Python, a serial sweep stays in the caller's process, which may define its parts.
    typed = sys.argv[-len(arguments) :] == arguments
    OmegaConf.register_new_resolver("fgnn_command_line", lambda: typed, replace=True)
    if any(re.fullmatch(r"\+*dry_run=true", word, re.IGNORECASE) for word in arguments):
        arguments = _with_override("hydra.run.dir=.", arguments)  # or Hydra creates output_dir
    sweeping = any(re.match(r"-m$|--multirun$|\+sweeps=", word) for word in arguments)
    if sweeping and not any(re.match(r"-c$|--cfg|-i$|--info|-h$|--.*help", x) for x in arguments):
        # Without -m, Hydra would blame a mistake anywhere on the first list of values.
        arguments = ["-m", *(grids.as_axis(x) for x in arguments if x not in ("-m", "--multirun"))]
    application = hydra.main(str(ROOT / "conf"), "config", version_base="1.3")(task)
    try:
        with _hydra_command_line(arguments):
            application()
    except MissingConfigException as error:
        group, _, name = str(error.missing_cfg_file).rpartition("/")
        if not error.options:
            raise SettingError(str(error).partition("\n\nConfig search path")[0]) from error
        if extra := _LAUNCHER_EXTRAS.get(name if group == "hydra/launcher" else ""):
            raise SettingError(
                f"{group}={name} needs fgnn's extra [{extra}]: pip install 'fgnn[{extra}]'"
            ) from error
        choices = ", ".join(error.options)
        raise SettingError(f"{group}={name} is unknown. Choose from: {choices}.") from error
    except (CompactHydraException, OmegaConfBaseException) as error:
        raise _explain(error) from error
    except ValueError as error:
        if not str(error).startswith("Config group override"):
            raise
        raise SettingError("A part cannot be null: name one, such as attack=none.") from error


def task(config: DictConfig) -> str:
    """One job, alone or in a sweep. Returns its status."""
    job_info = HydraConfig.get()
    if job_info.mode == RunMode.RUN:
        return run_alone(list(job_info.overrides.task), str(job_info.job.config_name))

    if folder := job_info.sweeper.get("ledger"):
        share.work(Ledger(Path(folder)), job_info.job.num)
        return "ok"

    # Another sweeper than fgnn's has launched this job.
    from fgnn.experiment import runner
    from fgnn.experiment.job import Job

    job = Job.prepare(resolve(config))
    if job.config["dry_run"]:
        return show_only(job.config, job.id)
    result = runner.run(job).result
    say(f"[{job_info.job.num + 1}] {summary.one_line(result)}")
    return str(result["status"])


def _with_override(override: str, arguments: list[str]) -> list[str]:
    """Hydra wants all overrides side by side."""
    place = next(i for i, word in enumerate(arguments) if "=" in word and word[0] != "-")
    return [*arguments[:place], override, *arguments[place:]]


def _explain(error: Exception) -> SettingError:
    message = str(error)
    if "Ambiguous value" in message:
        return SettingError(f"{message.splitlines()[0]}: add -m to sweep over several values.")
    if match := re.match(r"Could not override '(.+?)'", message):
        if match[1] == "sweeps":
            return SettingError("A sweep file is added with a plus sign: write +sweeps=NAME.")
        section = getattr(error.__cause__, "parent_node", None)
        if isinstance(section, DictConfig):
            prefix = "".join(getattr(error.__cause__, "full_key", "").rpartition(".")[:2])
            known = settings.flatten(cast(Config, OmegaConf.to_container(section)), prefix)
            return checks.unknown_key(match[1], known)
    return SettingError(message)


@contextmanager
def _hydra_command_line(arguments: list[str]) -> Iterator[None]:
    """Hydra reads `sys.argv`, and prints its errors itself unless this variable is set."""
    argv, full_error = sys.argv, os.environ.get("HYDRA_FULL_ERROR")
    sys.argv, os.environ["HYDRA_FULL_ERROR"] = [argv[0], *arguments], "1"
    try:
        yield
    finally:
        sys.argv = argv
        if full_error is None:
            del os.environ["HYDRA_FULL_ERROR"]
        else:
            os.environ["HYDRA_FULL_ERROR"] = full_error
