"""Choose the best setting of a search by validation accuracy. No test accuracy is read here."""

from collections import defaultdict
from dataclasses import dataclass

import pandas as pd

from fgnn.analysis.summary import average
from fgnn.results.labels import graph_details, is_used, label
from fgnn.results.runs import FIRST_VERSION, VICTIM, Run, is_hash, natural, varying
from fgnn.results.settings import SEEDS, Config


@dataclass(frozen=True)
class Choice:
    """The outcome for one dataset, model and defence.

    Attributes:
        run: Any run of the group.
        dataset: With what tells it from another graph of its name.
        model: With its defence, and with its class if several share the name.
        tried: The number of settings.
        unfinished: Runs that are missing or failed, and might yet change the choice.
        settings: The winner's values for the keys that were searched. None without a winner.
        score: The winner's mean validation accuracy.
        compared: How many settings finished all the runs that any other did.
        second: The score of the second best of those.
    """

    run: Run
    dataset: str
    model: str
    tried: int
    unfinished: int
    settings: Config | None = None
    score: float | None = None
    compared: int = 0
    second: float | None = None


def choose(runs: list[Run], metrics: list[str]) -> list[Choice]:
    """A choice by `metrics` for each dataset, model and defence that has several settings."""
    runs = [run for run in runs if run.status != "not applicable"]
    graphs, classes, groups = graph_details(runs), defaultdict(set), defaultdict(list)
    for run in runs:
        classes[run.defender].add(run.settings.get("model._target_"))
    for run in runs:
        named = f" ({run.settings.get('model._target_')})" * (len(classes[run.defender]) > 1)
        groups[label(run.settings["dataset.name"], graphs[run]), run.defender + named].append(run)
    for (dataset, model), group in list(groups.items()):  # no search spans two versions of the code
        if len(versions := {_code_of(run) for run in group}) > 1:
            del groups[dataset, model]
            for code in versions:
                groups[dataset, f"{model} (code={code})"] = [
                    x for x in group if _code_of(x) == code
                ]
    choices = (_choose(*key, group, metrics) for key, group in sorted(groups.items()))
    return [choice for choice in choices if choice]


def _code_of(run: Run) -> str:
    own = (x for key, x in run.settings.items() if key.startswith(VICTIM) and key.endswith(".code"))
    return "+".join(own) or FIRST_VERSION


def _choose(dataset: str, model: str, runs: list[Run], metrics: list[str]) -> Choice | None:
    if not (keys := varying([run.settings for run in runs], VICTIM)):
        return None
    rows = []
    for run in runs:
        own = run.settings
        chosen = {key: own.get(key) for key in keys if is_used(key, own) and not is_hash(key)}
        condition = sorted(x for x in run.cell_settings.items() if not x[0].startswith(VICTIM))
        setting, seeds = (repr([own.get(key) for key in each]) for each in (keys, SEEDS))
        rows += [(setting, repr(condition), seeds, chosen, x, run.value(x)) for x in metrics]
    rows.sort(key=lambda row: natural(row[0]))  # a tie goes to the smaller values
    columns = ["setting", "condition", "seeds", "chosen", "metric", "value"]
    trials = pd.DataFrame(rows, columns=columns).astype({"value": float})
    scores = score_settings(trials)
    unfinished = sum(run.status in ("missing", "failed") for run in runs)
    group = runs[0], dataset, model, trials.setting.nunique(), unfinished
    if scores.empty:
        return Choice(*group)
    second = scores.value.iloc[1] if len(scores) > 1 else None
    return Choice(*group, scores.chosen.iloc[0], scores.value.iloc[0], len(scores), second)


def score_settings(trials: pd.DataFrame) -> pd.DataFrame:
    """A row for each `setting` with its mean `value`, the best first. Ties keep their order.

    Each `metric` weighs alike, and within it each `condition`, however many `seeds` it has. A
    setting that lacks a hard trial would win by that alone, so it is left out unless it has a value
    for every trial that another has.
    """
    done = trials.dropna(subset="value")
    trial = done.groupby(["metric", "condition", "seeds"]).ngroup()
    scores = done[trial.groupby(done.setting).transform("nunique") == trial.nunique()]
    for kept in (["metric", "condition"], ["metric"], []):
        scores = average(scores, ["setting", *kept])
    # Rounding keeps the order of a sum from breaking a tie.
    return scores.sort_values("value", key=lambda value: -value.round(12), kind="stable")
