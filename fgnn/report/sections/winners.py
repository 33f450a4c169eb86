"""The best setting of each group in a search, as a table and as configuration files."""

import re
from collections.abc import Iterator
from typing import Any

import yaml

from fgnn.analysis.selection import Choice, choose
from fgnn.metrics import METRICS
from fgnn.report.document import Table
from fgnn.report.metrics import Metric
from fgnn.report.study import Study
from fgnn.results.manifests import shipped_sweep

PLACE = 30

_VALIDATION = {f"{part}_{x}" for part in ("val", "attacked_val") for x in METRICS.values()}


def blocks(study: Study) -> Iterator[Table]:
    """A user's sweep over settings gets the table too, lest its test accuracies choose."""
    is_search = set(study.metrics) <= _VALIDATION
    if is_search or not shipped_sweep(study.name):
        choices = choose(study.runs, criteria(study))
        if any(is_search or choice.score is not None for choice in choices):
            yield table(study, choices)


def criteria(study: Study) -> list[str]:
    """The metrics whose mean is a setting's score: the sweep's, if all are on validation nodes."""
    if set(study.metrics) <= _VALIDATION:
        return study.metrics
    # Where one class is rare, accuracy tells settings apart no better than epochs.
    by_auc = all(run.settings.get("train.monitor") == "val_auc" for run in study.runs)
    aimed = (run for run in study.runs if run.settings.get("attack.target") == "val")
    is_attacked = any(run.value("attacked_val") is not None for run in aimed)
    # An attack made with the test labels would let them choose.
    prefix = "attacked_" if is_attacked and not any(x.sees_test_labels for x in study.runs) else ""
    scores = {run.record["task"]["metric"] for run in study.runs}
    score = scores.pop() if len(scores) == 1 else "acc"
    return [f"{prefix}val_{'auc' if by_auc and score == 'acc' else score}"]


def table(study: Study, choices: list[Choice]) -> Table:
    """A row for each choice, with its setting and its score."""
    notes = [
        f"The validation score chose the setting. In %, it is {_score(study)}, over the attacks "
        "and seeds.",
        "A setting is compared only if it finished all the runs that any other did.",
    ]
    if unfinished := sum(choice.unfinished for choice in choices):
        notes.append(f"Warning: the search lacks {unfinished} of its runs, so a choice may change.")
    rows = []
    for x in choices:
        given = (f"{key}={value}" for key, value in (x.settings or {}).items() if value is not None)
        scores = ("–" if score is None else f"{100 * score:.2f}" for score in (x.score, x.second))
        rows.append([x.dataset, x.model, " ".join(given), *scores, f"{x.compared} of {x.tried}"])
    header = ["dataset", "model", "best setting", "validation score", "second best", "compared"]
    return Table(f"{study.title}: best settings", header, 3, rows, notes)


def file_name(choice: Choice) -> str:
    """The name of the choice's configuration file, as in conf/tuned/."""
    names = [choice.run.settings[f"{part}.name"] for part in ("model", "defense")]
    stem = f"{choice.dataset}_{names[0]}_{names[1]}".removesuffix("_none")
    stem += choice.model.removeprefix(choice.run.defender)
    return re.sub(r"[^\w-]+", "_", stem.replace(")", "")) + ".yaml"


def config_text(choice: Choice, study: Study) -> str:
    """The choice as a file for conf/tuned/."""
    source = " ".join(str(study.name or "unnamed runs").split())
    lines = ["# @package _global_", f"# Chosen from {source} by {_score(study)}."]
    nested: dict[str, Any] = {}
    for key, value in (choice.settings or {}).items():
        *sections, name = key.split(".")
        if key == "solver.name":  # a group is chosen on the command line, after this file is read
            lines.append(f"# Run it with solver={value}.")
        else:
            section = nested
            for each in sections:
                section = section.setdefault(each, {})
            section[name] = value
    return "\n".join([*lines, yaml.safe_dump(nested, allow_unicode=True)])


def _score(study: Study) -> str:
    return "the mean of " + " and ".join(Metric(key).words for key in criteria(study))
