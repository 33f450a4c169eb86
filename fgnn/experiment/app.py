"""The Hydra application behind `python run.py` and `fgnn run`."""

import re
import sys
from functools import partial
from typing import cast

from hydra._internal.hydra import Hydra
from hydra._internal.utils import get_args_parser
from hydra.core.hydra_config import HydraConfig
from hydra.core.utils import env_override
from hydra.errors import CompactHydraException, MissingConfigException, OverrideParseException
from hydra.main import _get_rerun_conf
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from fgnn.errors import SettingError
from fgnn.experiment.config import checks
from fgnn.experiment.config.advice import override_for_shell
from fgnn.experiment.config.composer import Composer
from fgnn.experiment.config.loader import Loader
from fgnn.experiment.run.backlog import Backlog
from fgnn.experiment.run.single import run_alone
from fgnn.experiment.sweep.planning import SweepOutcome, run_sweep
from fgnn.results.settings import Config, flatten

_LAUNCHER_EXTRAS = {"joblib": "joblib", "submitit_local": "slurm", "submitit_slurm": "slurm"}


def main(arguments: list[str]) -> SweepOutcome | None:
    """Do what Hydra's flags and overrides ask for. Only a sweep has an outcome to return.

    Hydra's errors about the arguments become `SettingError`s.
    """
    if parts := sys.modules.get("fgnn.experiment.config.parts"):  # importing it would load torch
        parts.forget_users_files()
    try:
        return _dispatch(arguments)
    except (CompactHydraException, OmegaConfBaseException) as error:
        raise _explain(error) from error
    except ValueError as error:
        if not str(error).startswith("Config group override"):
            raise
        raise SettingError("A part cannot be null: name one, such as attack=none.") from error


def _dispatch(arguments: list[str]) -> SweepOutcome | None:
    parser = get_args_parser()
    # Hydra keeps only the last --config-dir, but the winners of a search join a user's own parts.
    parser._optionals.conflict_handler = "resolve"
    parser.add_argument("--config-dir", "-cd", action="append", help="a folder of your own parts")
    flags = parser.parse_intermixed_args(arguments)
    loader, name = Loader(flags.config_dir, flags.config_path), flags.config_name or "config"
    hydra, lines = Hydra("fgnn", loader), flags.overrides
    job = partial(_hydra_job, loader, name, Backlog.new_name())
    if flags.help or flags.hydra_help:
        (hydra.app_help if flags.help else hydra.hydra_help)(name, parser, flags)
    elif flags.cfg:
        hydra.show_cfg(name, lines, flags.cfg, flags.package, flags.resolve)
    elif flags.info:
        hydra.show_info(flags.info, name, lines)
    elif flags.shell_completion:
        hydra.shell_completion(name, lines)
    elif flags.experimental_rerun:
        job(_get_rerun_conf(flags.experimental_rerun, lines))
    else:
        composer = Composer(loader, name)
        config = composer.hydra_config(lines)
        has_file = any(line.startswith("+sweeps=") for line in lines)
        is_sweep = flags.multirun or has_file or config.hydra.mode == RunMode.MULTIRUN
        if is_sweep and "_target_" in config.hydra.sweeper:  # another sweeper than fgnn's
            hydra.multirun(name, job, lines)
        elif not is_sweep and (config.hydra.callbacks or config.hydra.job.chdir):
            hydra.run(name, job, lines)
        else:
            if is_sweep and config.hydra.sweeper.isolate is None:
                # Called from Python, a sweep's parts may be defined in the caller's process.
                config.hydra.sweeper.isolate = sys.argv[-len(arguments) :] == arguments
            HydraConfig.instance().set_config(config)  # for ${hydra:…}
            overrides = [line for line in lines if not composer.parse(line).is_hydra_override()]
            with env_override(config.hydra.job.env_set):
                if is_sweep:
                    return run_sweep(config, overrides, composer)
                run_alone(overrides, composer)
    return None


def _hydra_job(loader: Loader, config_name: str, backlog_name: str, _: DictConfig) -> None:
    """Do a run that Hydra itself has started, with those of its overrides that apply to it."""
    composer = Composer(loader, config_name)
    overrides = composer.compose(list(HydraConfig.get().overrides.task)).overrides
    run_alone(overrides, composer, backlog_name)


def _explain(error: Exception) -> SettingError:
    """Restate an error of Hydra's with its remedy."""
    message = str(error).partition("\n\nConfig search path")[0]
    if isinstance(error, MissingConfigException) and error.options:
        group, _, name = str(error.missing_cfg_file).rpartition("/")
        message = f"{group}={name} is unknown. Choose from: {', '.join(error.options)}."
        if group == "hydra/launcher" and (extra := _LAUNCHER_EXTRAS.get(name)):
            message = f"{group}={name} needs fgnn's extra [{extra}]: pip install 'fgnn[{extra}]'"
    elif isinstance(error, OverrideParseException):
        key, equals, value = error.override.partition("=")
        message = f"Hydra cannot read {error.override}. " + (
            f"If its value is one text, such as a path, write {override_for_shell(key, value)}"
            if equals and value
            else "Write KEY=VALUE, with no space around the sign."
        )
    elif match := re.match(r"Could not override '(.+?)'", message):
        section = getattr(error.__cause__, "parent_node", None)
        if match[1] == "sweeps":
            message = "A sweep file is added with a plus sign: write +sweeps=NAME."
        elif isinstance(section, DictConfig):
            prefix = "".join(getattr(error.__cause__, "full_key", "").rpartition(".")[:2])
            known = flatten(cast(Config, OmegaConf.to_container(section)), prefix)
            return checks.unknown_key(match[1], known)
    return SettingError(message)
