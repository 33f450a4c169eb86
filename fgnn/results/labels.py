"""Runs as a DataFrame whose labels name the settings that tell their experiments apart."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from pathlib import PureWindowsPath  # which splits at either slash
from typing import Any

import pandas as pd

from fgnn.results.runs import MODELS, VICTIM, Run, natural, short, varying
from fgnn.results.settings import SEEDS
from fgnn.results.threats import SHARE_OF_EDGES

_DATASETS = ("cora", "citeseer", "computers", "pubmed")
_ATTACKS = ("none", "pgd_gia", "tdgia", "metagia")
# These change what a number means, so a label names them even where all runs agree.
_ALWAYS_NAMED = {"attack.white_box": True, "attack.target": "val", "attack.limits": "reference"}
_SURROGATE = "attack.surrogate_hidden"
_OF_THREAT = {"threat": "kind", "is_adaptive": "adaptive"} | {
    x: x for x in ("unit", "stage", "access")
}
FLIPS_HASH = "attack.flips_hash"


def label_runs(runs: list[Run], pooled: str | None = None) -> pd.DataFrame:
    """A row for each run, in the order of a results table.

    Each dataset has its own budgets and tuned settings, so settings are compared within it.

    Args:
        runs: At least one.
        pooled: A setting that no label names, as for a plot against it. Seeds are never named.

    Returns:
        The columns of `identify`, and: `row`, a number for each `dataset`, `attack` and `budget`;
        `column`, a number for each `model`; `budget_text`; and `condition`, which is the attack
        with its budget where that is news. Runs of one row and column differ only in their seeds.
    """
    graphs = graph_details(runs, pooled)
    attacks = details(runs, ("attack",), _attack_group, pooled)
    models = details(runs, (*VICTIM, "protocol"), _model_group, pooled)
    rows, columns = [], []
    for run in runs:
        settings = run.settings
        generated = ["generated"] if run.record["provenance"]["generated"] else []
        named = [f"{short(key)}={x}" for key, x in _ALWAYS_NAMED.items() if settings.get(key) == x]
        dataset = label(settings["dataset.name"], generated + graphs[run])
        rows.append((dataset, label(settings["attack.name"], attacks[run] + named), run.budget))
        columns.append((_place(settings["model.name"], MODELS), label(run.defender, models[run])))

    frame = identify(runs)
    frame["row"] = _ranks(rows, _row_order)
    frame["column"] = _ranks(columns, lambda column: (column[0], natural(column[1])))
    frame["dataset"], frame["attack"], _ = zip(*rows, strict=True)
    frame["model"] = [heading for _, heading in columns]
    frame["budget_text"] = ["" if run.budget is None else f"{run.budget:g}" for run in runs]
    # A rate is always named, but a budget that only follows the dataset is not.
    swept = {attack for (_, attack), n in Counter(row[:2] for row in set(rows)).items() if n > 1}
    is_news = frame.attack.isin(swept) | (frame.unit == SHARE_OF_EDGES)
    condition = frame.attack.mask(is_news, (frame.attack + " " + frame.budget_text).str.strip())
    frame["condition"] = condition.replace("none", "clean")
    return frame.sort_values(["row", "column"], ignore_index=True)


def identify(runs: list[Run]) -> pd.DataFrame:
    """The columns `run`, `status`, `defender`, `budget`, `budget_key` and the three seeds.

    The threat gives its kind as `threat`, and its `unit`, `stage`, `access` and `is_adaptive`.
    The seeds are `seed`, `attack_seed` and `split_seed`, with −1 for one that does not apply.
    """
    names = ("status", "defender", "budget", "budget_key")
    columns = {name: [getattr(run, name) for run in runs] for name in names}
    for name, key in _OF_THREAT.items():
        columns[name] = [run.threat[key] for run in runs]
    for name, key in zip(("seed", "attack_seed", "split_seed"), SEEDS, strict=True):
        columns[name] = [run.settings.get(key, -1) for run in runs]
    return pd.DataFrame({"run": runs} | columns).astype({"budget": float})


def measure(runs: pd.DataFrame, metric: str, scale: float = 1) -> pd.DataFrame:
    """Add the column `value`: each `run`'s `metric` times `scale`, or NaN if it has none."""
    values = pd.Series([run.value(metric) for run in runs.run], runs.index, dtype=float)
    return runs.assign(value=scale * values)


def label(name: str, named: list[str]) -> str:
    """A name, with the `named` settings in brackets."""
    return f"{name} ({', '.join(dict.fromkeys(named))})" if named else str(name)


def details(
    runs: list[Run],
    sections: tuple[str, ...],
    group_of: Callable[[Run], Hashable],
    pooled: str | None = None,
) -> dict[Run, list[str]]:
    """For each run, `key=value` for the settings that vary within its group, but for its budget.

    Args:
        runs: The runs of all groups.
        sections: Only settings of these sections of the configuration are named.
        group_of: Runs for which it gives the same value are compared.
        pooled: A setting to leave out.
    """
    groups, found = defaultdict(list), {}
    for run in runs:
        groups[group_of(run)].append(run)
    for group in groups.values():
        keys = varying([run.cell_settings for run in group], sections)
        # A white-box attack has no surrogate, which is no news.
        if _SURROGATE in keys and len({x.settings.get(_SURROGATE) for x in group} - {None}) < 2:
            keys.remove(_SURROGATE)
        if FLIPS_HASH in keys and not _has_rival_flips(group):
            keys.remove(FLIPS_HASH)
        for run in group:
            named = (x for x in keys if x not in (run.budget_key, pooled))
            settings = run.cell_settings
            found[run] = [f"{short(x)}={settings.get(x)}" for x in named if is_used(x, settings)]
    return found


def is_used(key: str, settings: dict[str, Any]) -> bool:
    """A null setting is unused, except the patience of a model that is trained: it never stops."""
    return key in settings or (key == "train.patience" and "model.checkpoint" not in settings)


def graph_details(runs: list[Run], pooled: str | None = None) -> dict[Run, list[str]]:
    """For each run, its file's name and what else tells its graph from others of the same name."""
    files = defaultdict(set)
    for run in runs:  # all copies of the same data get one name
        if path := run.settings.get("dataset.nodes_file") or run.settings.get("dataset.path"):
            files[run.cell_settings["dataset.fingerprint"]].add(PureWindowsPath(str(path)).name)
    found = details(runs, ("dataset",), lambda run: run.settings["dataset.name"], pooled)
    for run, named in found.items():
        # The name pyg alone says nothing.
        if run.settings["dataset.name"] == "pyg" and "dataset.source" in run.settings:
            named.insert(0, f"source={run.settings['dataset.source']}")
        named[:0] = sorted(files[run.cell_settings["dataset.fingerprint"]] - {""})[:1]
    return found


def _has_rival_flips(runs: list[Run]) -> bool:
    """Each split and budget has stored flips of its own. Only two sets for one of them are news."""
    hashes = defaultdict(set)
    for run in runs:
        place = run.graph_and_split, run.budget, run.settings.get("attack.file")
        hashes[place].add(run.settings.get(FLIPS_HASH))
    return any(len(found) > 1 for found in hashes.values())


def _attack_group(run: Run) -> Hashable:
    """Budget 0 is the clean graph, whatever the attack's other settings."""
    return run.settings["dataset.name"], run.settings["attack.name"], run.is_clean


def _model_group(run: Run) -> Hashable:
    return run.settings["dataset.name"], run.defender


def _row_order(row: tuple[str, str, float | None]) -> tuple[object, ...]:
    dataset, attack, budget = row
    places = _place(dataset.split(" ")[0], _DATASETS), _place(attack.split(" ")[0], _ATTACKS)
    return places[0], natural(dataset), places[1], natural(attack), budget or 0


def _place(name: str, known: Iterable[str]) -> int:
    """Its index among the `known` names. All others come after them."""
    return [*known, name].index(name)


def _ranks(items: list[Any], key: Callable[[Any], Any]) -> list[int]:
    ranks = {item: rank for rank, item in enumerate(sorted(dict.fromkeys(items), key=key))}
    return [ranks[item] for item in items]
