"""A sweep's metrics against the attack's strength, against other settings, or as bars."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import Any

from fgnn.report import charts
from fgnn.report.cells import (
    Column,
    Row,
    attack_labels,
    column_order,
    row_order,
    sort_into_cells,
)
from fgnn.report.charts import Panels, Series
from fgnn.report.document import Figure
from fgnn.report.metrics import Metric
from fgnn.report.runs import STRENGTHS, Run, measured, short, varying
from fgnn.report.study import Study
from fgnn.results.write_csv import natural

PLACE = 40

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
    for metric in (Metric(key) for key in study.metrics if key != "dr" and "@" not in key):
        lines = {key: _by_strength(study, key, metric) for key in _strength_keys(study)}
        lines |= {key: _by_setting(study, key, metric) for key in _setting_keys(study)}
        lines = {key: panels for key, panels in lines.items() if charts.is_legible(panels)}
        for key, panels in lines.items():
            axis = _AXES.get(key, key)
            yield Figure(
                f"{metric.key}-by-{short(key)}",
                f"{metric.label} against {key}: {charts.SPREAD}.",
                partial(charts.draw_lines, panels=panels, x_label=axis, y_label=metric.label),
            )
        if not lines and len(study.cells) > 1 and charts.is_legible(bars := _bars(study, metric)):
            draw = partial(charts.draw_bars, panels=bars, y_label=metric.label)
            yield Figure(metric.key, f"{metric.label}: {charts.SPREAD}.", draw)


def _strength_keys(study: Study) -> list[str]:
    return sorted({run.strength_key for run in study.runs if run.strength_key})


def _setting_keys(study: Study) -> list[str]:
    """The hint `against`, or else β and each other number that has three values for one model."""
    if "against" in study.hints:
        hint = study.hints["against"]
        return [x for x in ([hint] if isinstance(hint, str) else hint) if x not in STRENGTHS]
    groups = defaultdict(list)
    for run, *_ in study.cells.values():
        groups[run.settings["dataset.name"], run.defender].append(run.cell_settings)
    keys = {
        key
        for settings in groups.values()
        for key in varying(settings, ("model", "solver", "train", "defense", "attack"))
        if key == "solver.beta" or len({x[key] for x in settings if _is_number(x.get(key))}) > 2
    }
    return sorted(keys - set(STRENGTHS))


def _by_strength(study: Study, key: str, metric: Metric) -> Panels:
    """A panel for each dataset and attack, and a line for each model, from the clean graph on."""
    attacks = defaultdict(list)
    for row in study.rows:
        if row[2] and any(cell and cell[0].strength_key == key for cell in study.line(row)):
            attacks[row[:2]].append(row)
    styles, panels = charts.model_styles(study), {}
    for (dataset, attack), rows in attacks.items():
        unattacked = (dataset, attack.partition(" (")[0], 0)
        if len(rows) < 2 and unattacked not in study.rows:
            continue
        lines = []
        for column in study.columns:
            cells = {
                row[2]: study.cells[row, column] for row in rows if (row, column) in study.cells
            }
            for clean in [(dataset, "none", None), unattacked]:
                if cells and (clean, column) in study.cells:
                    cells[0] = study.cells[clean, column]
            if any(cell[0].status != "not applicable" for cell in cells.values()):
                lines.append(Series(column[1], _points(cells, metric), *styles[column]))
        if lines:
            panels[f"{dataset}, {attack}"] = lines
    return panels


def _by_setting(study: Study, key: str, metric: Metric) -> Panels:
    """A panel for each dataset and model, and a line for each attack and other setting."""
    runs = [Run(x.record, ignored=key) for x in study.runs if _is_number(x.settings.get(key))]
    swept = [x for x in sort_into_cells(runs).values() if len({y.settings[key] for y in x}) > 1]
    cells = sort_into_cells([run for cell in swept for run in cell])  # the labels are shorter now
    attack_of = attack_labels(cells)
    details_of = {column: column[1].removeprefix(x[0].defender) for (_, column), x in cells.items()}
    attacks = list(dict.fromkeys(attack_of.values()))
    details = sorted(set(details_of.values()), key=natural)
    panels = defaultdict(list)
    for row, column in sorted(cells, key=lambda x: (row_order((x[0][0], "", 0)), _order(x))):
        by_value = defaultdict(list)
        for run in cells[row, column]:
            by_value[run.settings[key]].append(run)
        attack, detail = attacks.index(attack_of[row]), details.index(details_of[column])
        style = (detail, attack) if len(details) > 1 else (attack, 0)
        line = Series(attack_of[row] + details_of[column], _points(by_value, metric), *style)
        panels[f"{row[0]}, {cells[row, column][0].defender}"].append(line)
    return panels


def _bars(study: Study, metric: Metric) -> Panels:
    """A panel for each dataset, a group for each attack, and a bar for each model."""
    attack_of, styles = attack_labels(study.cells), charts.model_styles(study)
    panels = defaultdict(list)
    for dataset in dict.fromkeys(row[0] for row in study.rows):
        rows = [row for row in study.rows if row[0] == dataset]
        for column in study.columns:
            cells = {attack_of[row]: study.cells.get((row, column), []) for row in rows}
            if any(cells.values()):
                panels[dataset].append(Series(column[1], _points(cells, metric), *styles[column]))
    return panels


def _points(cells: dict[Any, list[Run]], metric: Metric) -> dict[Any, list[float]]:
    return {x: measured(runs, metric.key, metric.scale) for x, runs in cells.items()}


def _order(cell: tuple[Row, Column]) -> tuple[object, ...]:
    return column_order(cell[1]), row_order(cell[0])


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)
