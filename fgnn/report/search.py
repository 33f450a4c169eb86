"""Choose settings by validation accuracy. Nothing here reads a figure of the test nodes."""

import re
import statistics
from collections import defaultdict
from dataclasses import dataclass

import yaml

from fgnn.report.cells import graph_labels
from fgnn.report.metrics import VALIDATION, Metric
from fgnn.report.runs import Run, varying
from fgnn.report.study import Study
from fgnn.results.settings import SEEDS, Config
from fgnn.results.write_csv import natural

# What a search may choose. It averages over all else: attacks, splits and seeds.
_CHOSEN = ("model", "solver", "train", "defense")


@dataclass(frozen=True)
class Choice:
    """The outcome for one dataset, model and defence.

    Attributes:
        run: Any run of the group.
        dataset: With what tells it from another graph of its name.
        model: With its defence, and with its class if several share the name.
        settings: The winner's values for the keys that were searched. Empty without a winner.
        compared: How many of the `tried` settings finished all the runs that any other did.
        unfinished: Runs that are missing or failed, and might yet change the choice.
    """

    run: Run
    dataset: str
    model: str
    settings: Config
    score: float | None
    tried: int
    compared: int
    unfinished: int

    @property
    def file_name(self) -> str:
        names = [self.run.settings[f"{part}.name"] for part in ("model", "defense")]
        stem = f"{self.dataset}_{names[0]}_{names[1]}".removesuffix("_none")
        stem += self.model.removeprefix(self.run.defender)
        return re.sub(r"[^\w-]+", "_", stem.replace(")", "")) + ".yaml"


def is_search(study: Study) -> bool:
    return set(study.metrics) <= set(VALIDATION)


def criteria(study: Study) -> list[str]:
    return study.metrics if is_search(study) else ["val_acc"]


def describe_criteria(study: Study) -> str:
    return "the mean of " + " and ".join(Metric(key).words for key in criteria(study))


def choose(study: Study) -> list[Choice]:
    """A choice for each group in which more than one setting was tried."""
    runs = [run for run in study.runs if run.status != "not applicable"]
    graph, classes, groups = graph_labels(runs), defaultdict(set), defaultdict(list)
    for run in runs:
        classes[run.defender].add(run.settings.get("model._target_"))
    for run in runs:
        named = f" ({run.settings.get('model._target_')})" * (len(classes[run.defender]) > 1)
        groups[graph(run), run.defender + named].append(run)
    choices = [_choose(*key, group, criteria(study)) for key, group in sorted(groups.items())]
    return [choice for choice in choices if choice.tried > 1]


def _choose(dataset: str, model: str, runs: list[Run], metrics: list[str]) -> Choice:
    keys = varying([run.settings for run in runs], _CHOSEN)
    settings: dict[str, Config] = {}
    scores: dict[str, dict[tuple[str, str, str], float]] = defaultdict(dict)
    for run in runs:
        chosen = {key: run.settings.get(key) for key in keys}
        settings[repr(chosen)] = chosen
        for metric in metrics:
            if (value := run.value(metric)) is not None:
                scores[repr(chosen)][metric, *_trial(run)] = value

    # A setting that lacks a hard trial would win by that alone.
    trials = {trial for each in scores.values() for trial in each}
    whole = {name: _mean(each) for name, each in scores.items() if each.keys() == trials}
    # Rounding keeps the order of a sum from breaking a tie, which goes to the smaller values.
    best = max(sorted(whole, key=natural), key=lambda x: round(whole[x], 12), default="")
    unfinished = sum(run.status in ("missing", "failed") for run in runs)
    return Choice(
        runs[0],
        dataset,
        model,
        settings.get(best, {}),
        whole.get(best),
        len(settings),
        len(whole),
        unfinished,
    )


def _trial(run: Run) -> tuple[str, str]:
    """The graph and attack that a setting was tried on, and the seeds."""
    given = sorted(x for x in run.cell_settings.items() if x[0].partition(".")[0] not in _CHOSEN)
    return repr(given), repr([run.settings.get(key) for key in SEEDS])


def _mean(scores: dict[tuple[str, str, str], float]) -> float:
    """Each metric weighs alike, and within it each attack, however many seeds it has."""
    cells: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for (metric, given, _), value in scores.items():
        cells[metric][given].append(value)
    mean = statistics.fmean
    return mean(mean(map(mean, each.values())) for each in cells.values())


def config_text(choice: Choice, study: Study) -> str:
    """The choice as a file for conf/tuned/."""
    source = " ".join(str(study.name or "unnamed runs").split())
    lines = ["# @package _global_", f"# Chosen from {source} by {describe_criteria(study)}."]
    nested: Config = {}
    for key, value in choice.settings.items():
        *sections, name = key.split(".")
        if key == "solver.name":  # a group is chosen on the command line, after this file is read
            lines.append(f"# Run it with solver={value}.")
        elif value is not None or key == "train.patience":  # elsewhere null means unused
            section = nested
            for each in sections:
                section = section.setdefault(each, {})
            section[name] = value
    return "\n".join([*lines, yaml.safe_dump(nested, allow_unicode=True)])
