"""Results and manifests → tables of text: one for each named sweep, and one for the other runs."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from fgnn.experiment.settings import split_metrics
from fgnn.experiment.store import Manifest, Result
from fgnn.report import drop_rate, paper
from fgnn.report.cells import Cells, Column, Run, natural, row_order, sort_into_cells

_UNNAMED = {"name": None, "title": "Runs", "paper_table": "1", "metric": "test_acc,dr"}
_UNITS = {"_seconds": (" in ms", 1000), "_acc": (" in %", 100), "_share": (" in %", 100)}


@dataclass(frozen=True)
class Table:
    """The first `labels` columns say what a row is; the others hold figures."""

    title: str
    header: list[str]
    labels: int
    rows: list[list[str]]
    notes: list[str]


def make_tables(results: list[Result], manifests: list[Manifest]) -> list[Table]:
    """Manifests of one name merge. Runs of different protocols never share a table."""
    found = {result["id"]: result for result in results}
    sweeps: dict[str | None, Manifest] = {}
    members: dict[str | None, dict[str, Result]] = defaultdict(dict)
    for manifest in manifests:
        sweeps[manifest["name"]] = manifest
        members[manifest["name"]] |= {x["id"]: found.get(x["id"], x) for x in manifest["runs"]}
    named = {run_id for name in members if name is not None for run_id in members[name]}
    others = {key: x for key, x in found.items() if key not in named} | members.pop(None, {})

    groups = [(sweeps[name], members[name]) for name in sorted(members, key=str)]
    tables: list[Table] = []
    for sweep, records in [*groups, (_UNNAMED, others)]:
        by_protocol = defaultdict(list)
        for record in records.values():
            by_protocol[record["config"]["protocol"]["name"]].append(Run(record))
        for protocol, runs in sorted(by_protocol.items()):
            tables += _tables(sweep, f"{sweep['title'] or sweep['name']} ({protocol})", runs)
    return tables


def _tables(sweep: Manifest, title: str, runs: list[Run]) -> Iterator[Table]:
    """One for each of the sweep's metrics."""
    cells = sort_into_cells(runs)
    columns = sorted({column for _, column in cells}, key=lambda x: (x[0], natural(x[1])))
    header = ["dataset", "attack", "rate", *(heading for _, heading in columns)]
    remarks = [run.record["error"] for run in runs if run.status == "not applicable"]
    if any(run.record.get("warnings") for run in runs):
        remarks.append("! A run of this cell has a warning in its result.json.")
    if any(run.record["provenance"]["generated"] for run in runs):
        remarks.append("A generated graph is made up: its figures say nothing about real data.")

    metrics = split_metrics(sweep["metric"])
    drops, left_out = drop_rate.drop_rate_rows(cells, columns) if "dr" in metrics else ([], [])
    has_gcn = any(run.settings["model.name"] == "gcn" for run in runs)
    if left_out and (sweep["name"] or has_gcn):
        remarks.append(drop_rate.NO_BASELINE.format(", ".join(left_out)))

    for index, metric in enumerate(metrics):
        if metric == "dr":
            rows, notes = drops, drop_rate.NOTES
        else:
            rows, notes = _metric_rows(cells, columns, metric, sweep["paper_table"])
        if metric.endswith("_seconds"):
            notes = [*notes, _timed_on(runs)]
        if rows or index == 0:
            name = f"{title}: {_describe(metric)}" if index else title
            yield Table(name, header, 3, rows, list(dict.fromkeys(notes + remarks)))


def _timed_on(runs: list[Run]) -> str:
    """These are no part of a run's identity, but they decide its times."""
    keys = ("device", "hardware", "kernels", "threads")
    origins = (run.record["provenance"] for run in runs if run.status == "ok")
    setups = sorted({", ".join(f"{key} {x.get(key)}" for key in keys) for x in origins})
    warning = "Warning: these times mix several set-ups" if len(setups) > 1 else "Timed with"
    return f"{warning}: {'; '.join(setups)}."


def _metric_rows(
    cells: Cells, columns: list[Column], metric: str, paper_table: str | None
) -> tuple[list[list[str]], list[str]]:
    unit, scale = next((x for end, x in _UNITS.items() if end in metric), ("", 1))
    what = _describe(metric).capitalize()
    rows, notes = [], [f"{what}{unit}: mean ± sample standard deviation over n seeds."]
    for row in sorted({row for row, _ in cells}, key=row_order):
        line = [cells.get((row, column), []) for column in columns]
        rate = "" if row[2] is None else f"{row[2]:g}"
        rows.append([row[0], row[1], rate, *(_figure(cell, metric, scale) for cell in line)])
        theirs = [paper.reported(cell[0].settings, paper_table) if cell else None for cell in line]
        if metric == "test_acc" and any(theirs):
            rows.append(["", "paper", rate, *(each[0] if each else "" for each in theirs)])
            notes += [paper.CREDIT, *(each[1] for each in theirs if each and each[1])]
    return rows, notes


def _figure(runs: list[Run], metric: str, scale: float) -> str:
    values = [scale * value for run in runs if (value := run.value(metric)) is not None]
    counts = Counter(run.status for run in runs if run.status != "ok")
    if counts["not applicable"]:
        return "not applicable"
    others = [f"{count} {status}" for status, count in sorted(counts.items())]
    if not values:
        return ", ".join(others)
    spread = f" ± {statistics.stdev(values):.2f}" if len(values) > 1 else ""
    warned = " !" if any(run.record.get("warnings") for run in runs) else ""
    tally = ", ".join([f"n={len(values)}", *others])
    return f"{statistics.mean(values):.2f}{spread} ({tally}){warned}"


def _describe(metric: str) -> str:
    words = {"dr": "dropping rate", "val": "validation", "acc": "accuracy", "seconds": "time"}
    name, at, epoch = metric.partition("@")
    return " ".join(words.get(x, x) for x in name.split("_")) + (at and f" in epoch {epoch}")
