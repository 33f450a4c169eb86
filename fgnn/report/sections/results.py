"""A table for each of a sweep's metrics, with the paper's figures under ours."""

import statistics
from collections.abc import Iterator

from fgnn.report import drop_rate, paper
from fgnn.report.cells import attack_labels
from fgnn.report.document import Marks, Table, best_two
from fgnn.report.metrics import Metric
from fgnn.report.runs import Run, measured
from fgnn.report.study import Study, row_labels
from fgnn.report.wording import cell_text, origin, remarks_on

PLACE = 10
MAX_COLUMNS = 10  # of models; with more, they go into the rows

_Content = tuple[list[list[str]], list[str], Marks]  # rows, notes, marks


def blocks(study: Study) -> Iterator[Table]:
    header = [*study.row_header, *(heading for _, heading in study.columns)]
    remarks = remarks_on(study.runs)
    drops, left_out = drop_rate.drop_rate_rows(
        study.cells if "dr" in study.metrics else {}, study.columns
    )
    has_gcn = any(run.settings["model.name"] == "gcn" for run in study.runs)
    if left_out and (study.name or has_gcn):
        remarks.append(drop_rate.NO_BASELINE.format(", ".join(left_out)))

    for index, metric in enumerate(map(Metric, study.metrics)):
        if metric.key == "dr":
            rows, notes, marks = drops, drop_rate.NOTES, drop_rate.marks(drops)
        else:
            rows, notes, marks = _content(study, metric)
        notes = notes + remarks
        if study.name and index == 0:
            notes += origin(study.runs, study.commands)
        if rows or index == 0:
            title = f"{study.title}: {metric.words}" if index else study.title
            table = Table(title, header, 3, rows, list(dict.fromkeys(notes)), marks)
            yield _turned(table, study) if metric.key != "dr" and _is_wide(table, study) else table


def _is_wide(table: Table, study: Study) -> bool:
    attacks = len(set(attack_labels(study.cells).values()))
    return len(study.columns) > max(MAX_COLUMNS, attacks) and len(table.rows) == len(study.rows)


def _turned(table: Table, study: Study) -> Table:
    """A row for each dataset and model, and a column for each attack."""
    attack_of = attack_labels(study.cells)
    attacks = list(dict.fromkeys(attack_of.values()))
    rows: list[list[str]] = []
    marks: Marks = {}
    for dataset in dict.fromkeys(row[0] for row in study.rows):
        own = {attack_of[row]: i for i, row in enumerate(study.rows) if row[0] == dataset}
        for column, (_, heading) in enumerate(study.columns, table.labels):
            cells = [table.rows[own[x]][column] if x in own else "" for x in attacks]
            for index, attack in enumerate(attacks, 2):
                if mark := table.marks.get((own.get(attack, -1), column)):
                    marks[len(rows), index] = mark
            if any(cells):
                rows.append([dataset, heading, *cells])
    return Table(table.title, ["dataset", "model", *attacks], 2, rows, table.notes, marks)


def _content(study: Study, metric: Metric) -> _Content:
    rows: list[list[str]] = []
    notes = [f"{metric.label}: mean ± sample standard deviation over n seeds."]
    marks: Marks = {}
    reached: list[bool] = []
    for row in study.rows:
        line, labels = study.line(row), row_labels(row)
        values = [measured(cell, metric.key, metric.scale) for cell in line]
        means = [statistics.fmean(each) if each else None for each in values]
        if metric.is_accuracy or metric.is_time:
            marks |= best_two(means, len(rows), 3, lowest=metric.is_time)
        rows.append([*labels, *map(cell_text, line, values)])

        theirs = [paper.beside(cell, study.paper_table, metric.key) for cell in line]
        if any(theirs):
            rows.append(["", "paper", labels[2], *(x.text if x else "" for x in theirs)])
            notes += [paper.CREDIT, *(x.note for x in theirs if x and x.note)]
        # Only a paper's own sweep repeats its experiment, and times depend on the machine.
        if any(theirs) and study.name and metric.is_accuracy:
            gaps = list(map(_gap, means, theirs))
            rows.append(
                ["", "difference", labels[2], *("" if x is None else f"{x:+z.2f}" for x in gaps)]
            )
            reached += [round(x, 2) >= -paper.TOLERANCE for x in gaps if x is not None]
    if reached:
        notes.append(
            f"Measured cells within {paper.TOLERANCE} points of the paper, or above it: "
            f"{sum(reached)} of {len(reached)}."
        )
    if metric.key == "val_acc" and measured(study.runs, "attacked_val_acc"):
        notes.append("This is measured on the clean graph, before the attack.")
    if metric.is_time:
        notes.append(_timed_on(study.runs))
    return rows, notes, marks


def _gap(ours: float | None, theirs: paper.Reported | None) -> float | None:
    return None if ours is None or theirs is None else ours - theirs.mean


def _timed_on(runs: list[Run]) -> str:
    """These are no part of a run's identity, but they decide its times."""
    keys = ("device", "hardware", "kernels", "threads")
    origins = (run.record["provenance"] for run in runs if run.status == "ok")
    setups = sorted({", ".join(f"{key} {x.get(key)}" for key in keys) for x in origins})
    warning = "Warning: these times mix several set-ups" if len(setups) > 1 else "Timed with"
    return f"{warning}: {'; '.join(setups) or 'no run'}."
