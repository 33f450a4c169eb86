"""The Hydra application behind `python run.py` and `fgnn run`."""

import argparse
import os
import re
import sys
from collections.abc import Callable
from contextlib import chdir
from functools import partial
from unittest.mock import patch
from uuid import uuid4

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.utils import env_override
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from fgnn.experiment.config.composer import Composer
from fgnn.experiment.config.hydra_errors import explaining_hydra
from fgnn.experiment.config.loader import Loader
from fgnn.experiment.config.stacks import normalize_stack
from fgnn.experiment.run.single import run_alone
from fgnn.experiment.sweep.planning import SweepOutcome, run_sweep
from fgnn.storage import ROOT


@explaining_hydra()
def main(arguments: list[str]) -> SweepOutcome | None:
    """Do what Hydra's flags and overrides ask for. Only fgnn's own sweep has an outcome to return.

    `hydra.main` would compose twice more, and refuse a key that only some runs of a sweep have.
    So it gets only its other flags, the other sweepers, and single runs with callbacks or `chdir`.
    """
    if parts := sys.modules.get("fgnn.experiment.config.parts"):  # importing it would load torch
        parts.forget_users_files()
    options, words = _parser().parse_known_args(["--cfg" if x == "-c" else x for x in arguments])
    loader = Loader(options.config_dir, options.config_path, options.config_name)
    lines = [normalize_stack(x) for x in words if re.match(r"~|[^-].*=", x)]
    flags = [x for x in words if normalize_stack(x) not in lines]
    command = uuid4().hex[:12]  # a token that this command's runs share
    job = partial(_hydra_job, loader, command)
    if flags:
        _hydra_main(loader, job, [*lines, *flags])
        return None

    overrides = [x for x in lines if not re.match(r"[+~]*hydra[./]", x)]
    composer = Composer(loader, [x for x in lines if x not in overrides])
    config = composer.hydra_config(overrides)
    has_file = any(line.startswith("+sweeps=") for line in lines)
    is_sweep = options.multirun or has_file or config.hydra.mode == RunMode.MULTIRUN
    if is_sweep and "_target_" in config.hydra.sweeper:  # another sweeper than fgnn's
        goal = ["hydra.sweeper.direction=maximize"] if "direction" in config.hydra.sweeper else []
        _hydra_main(loader, job, [*goal, *lines, "--multirun"])  # Optuna would minimise the score
    elif not is_sweep and (config.hydra.callbacks or config.hydra.job.chdir):
        _hydra_main(loader, job, lines)
    else:
        with env_override(config.hydra.job.env_set):
            if is_sweep:
                # Called from Python, a sweep's components may be defined in the caller's process.
                if config.hydra.sweeper.isolate is None:
                    config.hydra.sweeper.isolate = sys.argv[-len(arguments) :] == arguments
                return run_sweep(config, overrides, composer, command)
            run_alone(composer.compose(overrides), command)
    return None


def _parser() -> argparse.ArgumentParser:
    """Hydra's flags that fgnn needs too. Unlike Hydra's, --config-dir may be repeated."""
    parser = argparse.ArgumentParser("fgnn run", add_help=False, allow_abbrev=False)
    parser.add_argument("--multirun", "-m", action="store_true")
    parser.add_argument("--config-dir", "-cd", action="append", default=[])
    parser.add_argument("--config-path", "-cp", default=ROOT / "conf")
    parser.add_argument("--config-name", "-cn", default="config")
    return parser


def _hydra_main(loader: Loader, job: Callable[[DictConfig], float], words: list[str]) -> None:
    """Give the command line `words` to `hydra.main`, and have it raise its errors."""
    typed = re.sub(r"fgnn +run\b", "fgnn", os.getenv("COMP_LINE", ""))  # for tab completion
    with (
        loader.searching(),
        env_override({"HYDRA_FULL_ERROR": "1", "COMP_LINE": typed}),
        patch.object(sys, "argv", [sys.argv[0], *words]),
        # Python 3.14 refuses the lazy help text of Hydra 1.3's --shell-completion.
        patch.object(argparse.ArgumentParser, "_check_help", create=True),
    ):
        hydra.main(loader.config_path, loader.config_name, "1.3")(lambda config: job(config))()


def _hydra_job(loader: Loader, command: str, config: DictConfig) -> float:
    """Do a run that Hydra has started, and return its validation score to the sweeper."""
    own = HydraConfig.get()
    composer = Composer(loader, own.overrides.hydra)
    composer.clock |= OmegaConf.get_cache(config)["now"]
    number = own.job.num if own.mode == RunMode.MULTIRUN else None
    with chdir(own.runtime.cwd):  # `output_dir` and the user's modules start from here
        run = composer.compose(list(own.overrides.task), number)
        run.config["output_dir"] = os.path.abspath(str(run.config["output_dir"]))
    return run_alone(run, command, is_trial=number is not None)
