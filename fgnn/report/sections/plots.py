"""A sweep's metrics against the attack's budget, against other settings, or as bars."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from fgnn.report import charts
from fgnn.report.document import Figure
from fgnn.report.floor import with_floor
from fgnn.report.metrics import Metric
from fgnn.report.study import Study
from fgnn.results.labels import label_runs, measure
from fgnn.results.runs import VICTIM, natural, short, varying

PLACE = 40
ONLY_FIGURES = True

_AXES = {
    "attack.rate": "Perturbation rate",
    "attack.nodes": "Injected nodes",
    "attack.epsilon": "Feature budget ε",
    "solver.beta": "Order β",
    "solver.T": "Integration time T",
    "model.alpha": "α",
    "model.hidden": "Hidden units",
}


def blocks(study: Study) -> Iterator[Figure]:
    runs, budget_keys = study.frame, sorted(set(study.frame.budget_key) - {""})
    plots = {key: charts.by_model(by_budget(runs, key), runs) for key in budget_keys}
    plots |= {key: _styled(x) for key in _setting_keys(study) if len(x := by_setting(runs, key))}
    for metric in (Metric(key) for key in study.metrics if key != "dr" and "@" not in key):
        lines = {key: measure(points, metric.key, metric.scale) for key, points in plots.items()}
        lines = {key: points for key, points in lines.items() if charts.is_legible(points)}
        for key, points in lines.items():
            axis, points = _AXES.get(key, key), with_floor(points, study.floors, metric)
            yield Figure(
                f"{metric.key}-by-{short(key)}",
                f"{metric.label} against {key}: {charts.SPREAD}.",
                partial(charts.draw_lines, points=points, x_label=axis, y_label=metric.label),
            )
        if not lines and (runs.row.any() or runs.column.any()):
            bars = study.measure(metric).assign(panel=runs.dataset, x=runs.condition)
            if charts.is_legible(bars := charts.by_model(bars, runs)):
                bars = with_floor(bars, study.floors, metric)
                draw = partial(charts.draw_bars, points=bars, y_label=metric.label)
                yield Figure(metric.key, f"{metric.label}: {charts.SPREAD}.", draw)


def by_budget(runs: pd.DataFrame, key: str) -> pd.DataFrame:
    """The runs with the budget `key` as `x`, in a `panel` for each attack that has several.

    Each model's line starts at its attack's own budget 0, or else at its run without an attack.
    """
    attacked = runs[(runs.budget_key == key) & (runs.budget > 0)]
    attacked = attacked.assign(panel=attacked.dataset + ", " + attacked.attack)
    lines = attacked[["panel", "dataset", "attack", "model"]].drop_duplicates()
    names = lines.attack.str.replace(r" \(.*", "", regex=True)
    swept = pd.concat([attacked, lines.assign(attack=names).merge(runs[runs.budget == 0])])
    points = pd.concat([swept, lines.assign(attack="none").merge(runs)], ignore_index=True)
    points["x"] = points.budget.fillna(0)
    preferred = points.row == points.groupby(["panel", "model", "x"]).row.transform("first")
    applies = (points.status != "not applicable").groupby([points.panel, points.model])
    several = points.panel.map(swept.groupby("panel").row.nunique()) > 1
    return points[preferred & applies.transform("any") & several]


def by_setting(runs: pd.DataFrame, key: str) -> pd.DataFrame:
    """The runs that others repeat at another number for `key`, with that number as `x`."""
    swept = [run for run in runs.run if _is_number(run.settings.get(key))]
    for _ in range(2):  # the second time, the labels are shorter
        if not swept:
            return runs.iloc[:0].assign(x=0)
        points = label_runs(swept, pooled=key)
        points["x"] = [run.settings[key] for run in points.run]
        swept = list(points.run[points.groupby(["row", "column"]).x.transform("nunique") > 1])
    return points


def _styled(points: pd.DataFrame) -> pd.DataFrame:
    """A panel for each dataset and model, and a line for each attack and other setting."""
    others = list(map(str.removeprefix, points.model, points.defender))
    places = {text: place for place, text in enumerate(sorted(set(others), key=natural))}
    attacks = pd.factorize(points.condition)[0]
    colours, dashes = ([places[x] for x in others], attacks) if len(places) > 1 else (attacks, 0)
    points = points.assign(colour=colours, dash=dashes, place=pd.factorize(points.dataset)[0])
    points = points.assign(panel=points.dataset + ", " + points.defender)
    return points.assign(line=points.condition + others).sort_values(["place", "column", "row"])


def _setting_keys(study: Study) -> list[str]:
    """The hint `against`, or else β and each other number that has three values for one model."""
    budget_keys = set(study.frame.budget_key)
    if "against" in study.hints:
        hint = study.hints["against"]
        return [x for x in ([hint] if isinstance(hint, str) else hint) if x not in budget_keys]
    cells, keys = study.frame.drop_duplicates(["row", "column"]), set()
    datasets = cells.run.map(lambda run: run.settings["dataset.name"])
    for _, runs in cells.run.groupby([datasets, cells.defender]):
        settings = [run.settings for run in runs]
        for key in varying(settings, (*VICTIM, "attack")):
            numbers = {x[key] for x in settings if _is_number(x.get(key))}
            if key == "solver.beta" or len(numbers) > 2:
                keys.add(key)
    return sorted(keys - {*budget_keys, "attack.seed"})


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)
