"""What is known of a sweep: from its manifests, and from its file in sweeps/."""

import re
import shlex
from functools import cache
from typing import Any

import yaml

from fgnn.results.store import Manifest
from fgnn.storage import ROOT

# Arguments that say where results go, and belong to one user's machine.
_LOCAL_ARGUMENT = re.compile(r"[+~]*(output_dir|wandb|hydra(?!\.sweeper)|rerun|dry_run|sweeps)\b")


def merged(manifests: list[Manifest]) -> Manifest:
    """What the manifests of one name say of their sweep, with `commands` for their arguments."""
    sweep = {key: manifests[-1].get(key) for key in ("name", "title", "paper_table", "metric")}
    hints = {key: x for each in manifests for key, x in (each.get("report") or {}).items()}
    commands = {x for each in manifests for x in each.get("commands", _commands(each))}
    return sweep | {"report": hints, "commands": sorted(commands)}


def _commands(manifest: Manifest) -> list[str]:
    arguments = manifest["arguments"]
    files = [x for x in arguments if x.startswith("+sweeps=")]
    if not files and shipped_sweep(manifest["name"]):
        files = [f"+sweeps={manifest['name']}"]
    rest = [x for x in arguments if not _LOCAL_ARGUMENT.match(x)]
    flags = [x for x in rest if x.startswith("--")]  # Hydra takes none between its overrides
    words = [*flags, *(files or ["-m"]), *(x for x in rest if x not in flags)]
    return [shlex.join(["fgnn", "run", *words])] if files or rest else []


@cache
def shipped_sweep(name: str | None) -> dict[str, Any]:
    """`hydra.sweeper` of the file of that name in sweeps/. Empty if there is none."""
    for path in (ROOT / "sweeps").glob("*.yaml"):
        if path.stem == name:
            return dict(yaml.safe_load(path.read_bytes()).get("hydra", {}).get("sweeper", {}))
    return {}


def curve_names(metrics: list[str]) -> list[str]:
    """The curves of those `metrics` that have the form `curve@epoch`."""
    return list(dict.fromkeys(key.partition("@")[0] for key in metrics if "@" in key))
