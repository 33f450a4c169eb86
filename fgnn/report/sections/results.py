"""A table for each of a sweep's metrics, with the paper's figures under ours."""

import statistics
from collections import Counter
from collections.abc import Iterator

from fgnn.report import drop_rate, paper
from fgnn.report.cells import Run, measured
from fgnn.report.document import Marks, Table, best_two
from fgnn.report.metrics import Metric
from fgnn.report.study import Study, row_labels

PLACE = 10

_Content = tuple[list[list[str]], list[str], Marks]  # rows, notes, marks


def blocks(study: Study) -> Iterator[Table]:
    header = [*study.row_header, *(heading for _, heading in study.columns)]
    remarks = _remarks(study.runs)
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
        notes = notes + remarks + (_origin(study) if study.name and index == 0 else [])
        if rows or index == 0:
            title = f"{study.title}: {metric.words}" if index else study.title
            yield Table(title, header, 3, rows, list(dict.fromkeys(notes)), marks)


def _content(study: Study, metric: Metric) -> _Content:
    rows: list[list[str]] = []
    notes = [f"{metric.label}: mean ± sample standard deviation over n seeds."]
    marks: Marks = {}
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
            rows.append(["", "difference", labels[2], *map(_difference, means, theirs)])
    if metric.is_time:
        notes.append(_timed_on(study.runs))
    return rows, notes, marks


def cell_text(runs: list[Run], values: list[float]) -> str:
    """Mean ± deviation of the runs' `values`, and a count of the runs that gave none."""
    counts = Counter(run.status for run in runs if run.status != "ok")
    if counts["not applicable"]:
        return "not applicable"
    others = [f"{count} {status}" for status, count in sorted(counts.items())]
    if not values:
        return ", ".join(others)
    spread = f" ± {statistics.stdev(values):.2f}" if len(values) > 1 else ""
    warned = " !" if any(run.record.get("warnings") for run in runs) else ""
    tally = ", ".join([f"n={len(values)}", *others])
    return f"{statistics.fmean(values):.2f}{spread} ({tally}){warned}"


def _difference(ours: float | None, theirs: paper.Reported | None) -> str:
    return "" if ours is None or theirs is None else f"{ours - theirs.mean:+z.2f}"


def _remarks(runs: list[Run]) -> list[str]:
    remarks = sorted(run.record["error"] for run in runs if run.status == "not applicable")
    if any(run.record.get("warnings") for run in runs):
        remarks.append("! A run of this cell has a warning in its result.json.")
    if any(run.record["provenance"]["generated"] for run in runs):
        remarks.append("A generated graph is made up: its figures say nothing about real data.")
    return remarks


def _timed_on(runs: list[Run]) -> str:
    """These are no part of a run's identity, but they decide its times."""
    keys = ("device", "hardware", "kernels", "threads")
    origins = (run.record["provenance"] for run in runs if run.status == "ok")
    setups = sorted({", ".join(f"{key} {x.get(key)}" for key in keys) for x in origins})
    warning = "Warning: these times mix several set-ups" if len(setups) > 1 else "Timed with"
    return f"{warning}: {'; '.join(setups) or 'no run'}."


def _origin(study: Study) -> list[str]:
    """The commands, and the machine time. Runs that failed cost time too."""
    metrics = [run.record.get("metrics", {}) for run in study.runs]
    times = [x for each in metrics if (x := each.get("cpu_seconds", each.get("run_seconds")))]
    notes = [f"Command: {command}" for command in study.commands]
    if times:
        runs = f"{len(times):,} run{'s' * (len(times) > 1)}"
        notes.append(f"Machine time: {_duration(sum(times))} for {runs}.")
    return notes


def _duration(seconds: float) -> str:
    unit, size = next((x for x in [("h", 3600), ("min", 60)] if seconds >= x[1]), ("s", 1))
    return f"{seconds / size:.1f} {unit}"
