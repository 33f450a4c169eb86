"""Find the overrides for which the chosen components have no use."""

from hydra.core.override_parser.types import Override

from fgnn.defaults import defaults_of
from fgnn.experiment.config import usercode
from fgnn.experiment.config.checks import check_range
from fgnn.results.settings import SHARED_KEYS, Config

BLANK = "???"
# For each section that the user's code can fill, the choice that leaves it blank.
BLANK_CHOICES = {x: f"{x}=custom" for x in ("model", "attack", "defense")} | {
    "dataset": "dataset=pyg",
    "model.field": "model=f_custom",
    "defense.custom": "a stack with custom in it, such as defense=jaccard+custom",
}


def ignored_lines(overrides: dict[str, Override], defaults: Config) -> dict[str, str]:
    """The reason for each line of `overrides` that does not apply to the flat `defaults`."""
    misplaced = _for_another_part(overrides, defaults)
    reasons = {
        line: misplaced.get(line) or _why_ignored(x, defaults) for line, x in overrides.items()
    }
    return {line: reason for line, reason in reasons.items() if reason}


def _for_another_part(overrides: dict[str, Override], defaults: Config) -> dict[str, str]:
    """The lines that are meant for another part than the chosen one, each with the reason.

    A part's code is named only where its file leaves that blank, or it would be reported under a
    name that is not its own. A key that is added with + goes with the nearest code that is named
    above it. So `model=gcn,custom,f_custom` can share one command, as can `dataset=cora,pyg`.
    """
    reasons: dict[str, str] = {}
    namings = {x.key_or_group: x for x in overrides.values() if usercode.names_code(x.key_or_group)}
    for key, naming in sorted(namings.items(), key=lambda item: item[0].count(".")):
        scope, section, line = key.rpartition(".")[0], key.partition(".")[0], str(naming.input_line)
        if naming.is_delete() or (key not in defaults and line.startswith("+")):
            continue
        added = [x for x in overrides if x.startswith(f"+{scope}.")]
        reasons = {x: reason for x, reason in reasons.items() if x not in added}
        is_argument = key in defaults and f"{scope}.name" not in defaults  # and no part of its own
        if not is_argument and defaults.get(key) not in (BLANK, naming.value()):
            chosen = f"{section}={defaults.get(f'{section}.name')}"
            remedy = BLANK_CHOICES.get(scope, "a file of your own, with --config-dir")
            reasons |= dict.fromkeys(added, f"it goes with {key}, not with {chosen}")
            reasons[line] = f"it would turn {chosen} into something else. Use {remedy}"
    return reasons


def _why_ignored(override: Override, defaults: Config) -> str | None:
    """Why the chosen parts have no use for one of the keys that several parts share."""
    key, part = override.key_or_group, f"model={defaults.get('model.name')}"
    section = key.partition(".")[0]
    # The user's code may take an argument that is named like a shared key.
    is_argument = (
        defaults.get(f"{section}._target_") == BLANK and str(override.input_line)[0] == "+"
    )
    if override.is_delete() or is_argument or (key not in defaults and key != "solver"):
        return None
    value = override.value()
    leaves_one = (key == "solver.beta" and value != 1) or (key == "model.learn_beta" and value)
    is_shared = section == "solver" or (section == "attack" and key in SHARED_KEYS)
    if section == "solver" and defaults.get("solver.T") is None:
        reason = "has no solver. Leave it out, or choose a continuous model, such as f_grand"
    elif leaves_one and (twin := defaults.get("model.twin_of")):
        reason = f"always has order 1. Use model={twin}"
    elif is_shared and key in defaults and defaults[key] is None and not _takes(key, defaults):
        part = f"{section}={defaults.get(f'{section}.name')}"
        reason = f"has no such setting. Leave it out, or choose another {section}"
    else:
        return None
    check_range(key, value)
    return f"{part} {reason}"


def _takes(key: str, defaults: Config) -> bool:
    """Whether one of fgnn's components has the setting `key`, whose default may be null."""
    if key == "attack.rate" and defaults.get("attack.target_nodes") is not None:
        return False  # its file gives it targets, each with a budget of its own
    section, _, name = key.partition(".")
    return name in defaults_of(defaults.get(f"{section}._target_"))
