"""Sort runs into the rows and columns of a table. A cell pools seeds and nothing else."""

from collections import defaultdict
from collections.abc import Callable, Hashable
from pathlib import PureWindowsPath  # which splits at either slash

from fgnn.report.runs import MODELS, Run, short, varying
from fgnn.results.write_csv import natural

_DATASETS = ("cora", "citeseer", "computers", "pubmed")
_ATTACKS = ("none", "pgd_gia", "tdgia", "metagia")
# These change what a figure means, so a label names them even where all runs agree.
_ALWAYS_NAMED = {"attack.white_box": True, "attack.target": "val", "attack.limits": "reference"}
_SURROGATE = "attack.surrogate_hidden"

Row = tuple[str, str, float | None]  # dataset, attack, strength
Column = tuple[int, str]  # the model's place in MODELS, and the heading


Cells = dict[tuple[Row, Column], list[Run]]


def sort_into_cells(runs: list[Run]) -> Cells:
    """A label names the settings in which its runs differ from others of the same name.

    Each dataset has its own budgets and tuned settings, so those are compared within it.
    """
    dataset = _graph_details(runs)
    # Strength 0 is the clean graph, whatever the attack's other settings.
    attack = _differences(
        runs,
        ("attack",),
        lambda x: (x.settings["dataset.name"], x.settings["attack.name"], x.is_clean),
    )
    model = _differences(
        runs,
        ("model", "solver", "train", "defense", "protocol"),
        lambda x: (x.settings["dataset.name"], x.defender),
    )
    cells = defaultdict(list)
    for run in runs:
        settings = run.settings
        generated = ["generated"] if run.record["provenance"]["generated"] else []
        named = [f"{short(key)}={x}" for key, x in _ALWAYS_NAMED.items() if settings.get(key) == x]
        row = (
            _label(settings["dataset.name"], generated + dataset(run)),
            _label(settings["attack.name"], list(dict.fromkeys(attack(run) + named))),
            run.strength,
        )
        name = settings["model.name"]
        place = list(MODELS).index(name) if name in MODELS else len(MODELS)
        cells[row, (place, _label(run.defender, model(run)))].append(run)
    return dict(cells)


def graph_labels(runs: list[Run]) -> Callable[[Run], str]:
    """For a run, its dataset's name, with what tells it from other graphs of that name."""
    details = _graph_details(runs)
    return lambda run: _label(run.settings["dataset.name"], details(run))


def _graph_details(runs: list[Run]) -> Callable[[Run], list[str]]:
    settings = _differences(runs, ("dataset",), lambda x: x.settings["dataset.name"])
    files = _file_names(runs)
    return lambda run: files(run) + settings(run)


def _file_names(runs: list[Run]) -> Callable[[Run], list[str]]:
    """For a run on a user's data, its file's name: the same one for all copies of that data."""
    names: dict[str, set[str]] = defaultdict(set)
    for run in runs:
        found = names[run.cell_settings["dataset.fingerprint"]]
        found.add(PureWindowsPath(str(run.settings.get("dataset.path", ""))).name)
    return lambda run: sorted(names[run.cell_settings["dataset.fingerprint"]] - {""})[:1]


def _differences(
    runs: list[Run], sections: tuple[str, ...], name: Callable[[Run], Hashable]
) -> Callable[[Run], list[str]]:
    """For a run, `key=value` for each key of `sections` that varies among runs of its `name`."""
    namesakes = defaultdict(list)
    for run in runs:
        namesakes[name(run)].append(run.cell_settings)
    keys = {key: varying(settings, sections) for key, settings in namesakes.items()}
    for key, settings in namesakes.items():  # a white box has no surrogate, which is no news
        widths = {each.get(_SURROGATE) for each in settings} - {None}
        keys[key] = [x for x in keys[key] if x != _SURROGATE or len(widths) > 1]
    if sections == ("dataset",) and "pyg" in keys:  # its name alone says nothing
        keys["pyg"] = list(dict.fromkeys(["dataset.source", *keys["pyg"]]))
    return lambda run: [
        f"{short(key)}={run.cell_settings.get(key)}"
        for key in keys[name(run)]
        if key != run.strength_key
        and (key in run.cell_settings or key == "train.patience")  # elsewhere null means unused
    ]


def _label(name: str, details: list[str]) -> str:
    return f"{name} ({', '.join(details)})" if details else str(name)


def attack_labels(cells: Cells) -> dict[Row, str]:
    """A rate is always named, but a budget that only follows the dataset is not."""
    rows = sorted({row for row, _ in cells}, key=row_order)
    rates = {row for (row, _), runs in cells.items() if runs[0].strength_key == "attack.rate"}
    swept = {row[1] for row in rows if sum(other[:2] == row[:2] for other in rows) > 1}
    labels = {}
    for row in rows:
        named = row[2] is not None and (row in rates or row[1] in swept)
        labels[row] = f"{row[1]} {row[2]:g}" if named else row[1]
    return {row: "clean" if label == "none" else label for row, label in labels.items()}


def row_order(row: Row) -> tuple[object, ...]:
    dataset, attack, strength = row
    return _in_order(dataset, _DATASETS), _in_order(attack, _ATTACKS), strength or 0


def column_order(column: Column) -> tuple[object, ...]:
    return column[0], natural(column[1])


def _in_order(label: str, names: tuple[str, ...]) -> tuple[object, ...]:
    name = label.partition(" ")[0]
    return names.index(name) if name in names else len(names), natural(label)
