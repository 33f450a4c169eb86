"""Results and manifests → tables of text: one for each named sweep, and one for the other runs."""

import re
import statistics
from collections import Counter, defaultdict
from dataclasses import dataclass

from fgnn.experiment.store import Manifest, Result
from fgnn.report import paper
from fgnn.report.cells import Row, Run, sort_into_cells

_UNNAMED = {"name": None, "title": "Runs", "paper_table": None, "metric": "test_acc"}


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
    tables = []
    for sweep, records in [*groups, (_UNNAMED, others)]:
        by_protocol = defaultdict(list)
        for record in records.values():
            by_protocol[record["config"]["protocol"]["name"]].append(Run(record))
        tables += [_table(sweep, name, runs) for name, runs in sorted(by_protocol.items())]
    return tables


def _table(sweep: Manifest, protocol: str, runs: list[Run]) -> Table:
    cells, metric = sort_into_cells(runs), sweep["metric"]
    columns = sorted({column for _, column in cells}, key=lambda x: (x[0], _natural(x[1])))
    unit = "ms" if metric.endswith("_seconds") else "%" if metric.endswith("_acc") else "units"
    what = metric.removesuffix("_seconds").replace("_acc", " accuracy").replace("_", " ")
    notes = [f"{what.capitalize()} in {unit}: mean ± sample standard deviation over n seeds."]

    rows = []
    for row in sorted({row for row, _ in cells}, key=_row_order):
        line = [cells.get((row, column), []) for column in columns]
        rate = "" if row[2] is None else f"{row[2]:g}"
        rows.append([row[0], row[1], rate, *(_figure(cell, metric, unit) for cell in line)])
        theirs = [
            paper.reported(cell[0].settings, sweep["paper_table"])
            if cell and metric == "test_acc"
            else None
            for cell in line
        ]
        if any(theirs):
            rows.append(["", "paper", rate, *(each[0] if each else "" for each in theirs)])
            notes += [paper.CREDIT, *(each[1] for each in theirs if each and each[1])]
    if any(run.record.get("warnings") for run in runs):
        notes.append("! A run of this cell has a warning in its result.json.")
    if any(run.record["provenance"]["generated"] for run in runs):
        notes.append("A generated graph is made up: its figures say nothing about real data.")

    title = f"{sweep['title'] or sweep['name']} ({protocol})"
    header = ["dataset", "attack", "rate", *(heading for _, heading in columns)]
    return Table(title, header, 3, rows, list(dict.fromkeys(notes)))


def _figure(runs: list[Run], metric: str, unit: str) -> str:
    scale = {"ms": 1000, "%": 100}.get(unit, 1)
    measured = [run.record["metrics"].get(metric) for run in runs if run.status == "ok"]
    values = [scale * value for value in measured if value is not None]
    counts = Counter(run.status for run in runs if run.status != "ok")
    others = ", ".join(f"{count} {status}" for status, count in sorted(counts.items()))
    if not values:
        return others
    spread = f" ± {statistics.stdev(values):.2f}" if len(values) > 1 else ""
    warned = " !" if any(run.record.get("warnings") for run in runs) else ""
    return (
        f"{statistics.mean(values):.2f}{spread} (n={len(values)}{others and ', '}{others}){warned}"
    )


def _row_order(row: Row) -> tuple[object, ...]:
    dataset, attack, rate = row
    return _natural(dataset), attack != "none", _natural(attack), rate or 0


def _natural(text: str) -> list[str | float]:
    """Sorts T=4 before T=10."""
    parts = re.split(r"(\d+(?:\.\d+)?)", text)
    return [float(part) if index % 2 else part for index, part in enumerate(parts)]
