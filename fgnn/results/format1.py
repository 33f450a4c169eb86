"""Read the runs of format 1, which recorded neither their threat, their task nor their code.

Only here is a threat told from the names of settings. These are all that format 1 had.
"""

from typing import Any

from fgnn.results.settings import Config, flatten, result_settings

UNRECORDED = "unrecorded"

# For each setting that can be a budget: the threat's kind, its unit, and what it changes.
_THREATS = {
    "rate": ("edges", "of the edges", "edges"),
    "nodes": ("injection", "nodes", "edges nodes"),
    "epsilon": ("features", "ε", "features"),
    "flips": ("targets", "flips for each target", "edges"),
    "": ("none", "", ""),
}
_CONSTRAINTS = {"nodes": ["edges"], "epsilon": ["norm"], "flips": ["degree_share", "separate"]}
# The settings that a model's file left to its class.
_UNSTATED: dict[str, Config] = {
    "fgnn.models.GCN": {"linear": False},
    "fgnn.models.RobustAggregation": {"field.penalty": "mcp"},
}
_RETRAINING = ("worst_case", "meta_pgd")


def completed(run: dict[str, Any]) -> dict[str, Any]:
    """A result or a manifest's entry, with its `threat` and `task`. Nothing else changes."""
    task = {"name": "nodes", "metric": "acc"}
    return run | {"threat": run.get("threat") or _threat(run), "task": run.get("task") or task}


def config_of(run: dict[str, Any]) -> Config:
    """Its configuration in today's terms: an attack on a model says so if it has no labels."""
    attack = run["config"]["attack"]
    if attack.get("white_box") is not None or (
        attack["name"] == "nettack" and attack.get("source")
    ):
        attack = attack | {"knows_labels": bool(attack.get("knows_labels"))}
    model = run["config"]["model"]
    named = (x for key, x in flatten(model).items() if key.endswith("_target_"))
    unstated = {key: x for target in named for key, x in _UNSTATED.get(target, {}).items()}
    return dict(run["config"], attack=attack, model=unstated | model)


def code_of(run: dict[str, Any]) -> dict[str, str]:
    """What is known of its code: a hash of the one file that defined each of the user's classes."""
    hashes = run["provenance"].get("user_code", {})
    return {"model": UNRECORDED} | {key: f"{UNRECORDED}-{str(x)[:8]}" for key, x in hashes.items()}


def _threat(run: dict[str, Any]) -> dict[str, Any]:
    flat = result_settings(run["config"])
    attack = {k.removeprefix("attack."): x for k, x in flat.items() if k.startswith("attack.")}
    name, is_poison = attack["name"], flat["protocol.name"] in ("poisoning", "bound")
    usual = "" if name == "none" else "flips" if "target_nodes" in attack else "rate"
    setting = next((key for key in _THREATS if key in attack), usual)
    budget, is_white_box = attack.get(setting), bool(attack.get("white_box"))
    told = (attack.get("knows_labels") or name == "dice") and attack.get("target") != "val"
    told = told and name != "none" and budget != 0
    kind, unit, changes = _THREATS[setting]
    return {
        "kind": kind,
        "setting": setting,
        "budget": budget,
        "unit": unit,
        "changes": changes,
        "constraints": {key: attack.get(key) for key in _CONSTRAINTS.get(setting, [])},
        "stage": "poisoning" if is_poison else "evasion",
        "access": "white-box" if is_white_box else "random" if name == "random" else "black-box",
        "adaptive": is_white_box and (not is_poison or name in _RETRAINING),
        "knows_labels": bool(run.get("perturbation", {}).get("sees_test_labels", told)),
    }
