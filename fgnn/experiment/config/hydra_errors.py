"""Give Hydra's errors about a command line or a file their remedy."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import cast

from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from yaml import MarkedYAMLError

from fgnn.errors import SettingError
from fgnn.experiment.config.checks import unknown_key
from fgnn.experiment.config.spelling import override_for_shell
from fgnn.results.settings import Config, flatten

_EXTRAS = {"joblib": "joblib", "submitit_local": "slurm", "submitit_slurm": "slurm"}
_EXTRAS |= {"optuna": "optuna"}


@contextmanager
def explaining_hydra() -> Iterator[None]:
    """Turn those that are raised in the block into `SettingError`s."""
    try:
        yield
    except (HydraException, OmegaConfBaseException) as error:
        raise SettingError(_explain(error)) from error
    except MarkedYAMLError as error:
        where = f"{error.problem_mark.name}, line {error.problem_mark.line + 1}"
        raise SettingError(f"{where} is not valid YAML: {error.problem}.") from error
    except ValueError as error:
        if not str(error).startswith("Config group override"):
            raise
        raise SettingError("A component cannot be null: name one, such as attack=none.") from error


def _explain(error: Exception) -> str:
    if isinstance(error, MissingConfigException) and error.options:
        group, _, name = str(error.missing_cfg_file).rpartition("/")
        if group.startswith("hydra/") and (extra := _EXTRAS.get(name)):
            return f"{group}={name} needs fgnn's extra [{extra}]: pip install 'fgnn[{extra}]'"
        return f"{group}={name} is unknown. Choose from: {', '.join(error.options)}."
    if isinstance(error, OverrideParseException):
        key, _, value = error.override.partition("=")
        return f"Hydra cannot read {error.override}. " + (
            f"If its value is one text, such as a path, write {override_for_shell(key, value)}"
            if value
            else "Write KEY=VALUE, with no space around the sign."
        )
    match, cause = re.match(r"Could not override '(.+?)'", str(error)), error.__cause__
    if match and match[1] == "sweeps":
        return "A sweep file is added with a plus sign: write +sweeps=NAME."
    if match and isinstance(section := getattr(cause, "parent_node", None), DictConfig):
        prefix = "".join(getattr(cause, "full_key", "").rpartition(".")[:2])
        known = flatten(cast(Config, OmegaConf.to_container(section)), prefix)
        return str(unknown_key(match[1], known))
    reason = str(cause or "").partition("\n")[0]
    return " ".join([str(error).partition("\n\nConfig search path")[0], reason]).strip()
