"""Group runs by their sweep and protocol."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from fgnn.report.cells import Cells, Column, Row, column_order, row_order, sort_into_cells
from fgnn.report.runs import STRENGTHS, Run, short
from fgnn.results.manifests import merged, shipped_sweep
from fgnn.results.settings import split_metrics
from fgnn.results.store import Manifest, Result
from fgnn.results.write_csv import natural

_UNNAMED = {"name": None, "title": "Runs", "paper_table": "1", "metric": "test_acc,dr"}


@dataclass(frozen=True)
class Study:
    """The runs of one sweep under one protocol.

    Attributes:
        name: None for the runs that belong to no named sweep.
        hints: The sweep file's `hydra.sweeper.report`.
        commands: Those that started the sweep.
        runs: All that it expects, also the missing ones.
    """

    name: str | None
    title: str
    protocol: str
    paper_table: str | None
    metrics: list[str]
    hints: dict[str, Any]
    commands: list[str]
    runs: list[Run]

    @cached_property
    def cells(self) -> Cells:
        return sort_into_cells(self.runs)

    @cached_property
    def rows(self) -> list[Row]:
        return sorted({row for row, _ in self.cells}, key=row_order)

    @cached_property
    def columns(self) -> list[Column]:
        return sorted({column for _, column in self.cells}, key=column_order)

    def line(self, row: Row) -> list[list[Run]]:
        """The row's cell for each column."""
        return [self.cells.get((row, column), []) for column in self.columns]

    @cached_property
    def row_header(self) -> list[str]:
        used = {run.strength_key for run in self.runs}
        strengths = " or ".join(short(key) for key in STRENGTHS if key in used)
        return ["dataset", "attack", strengths or "rate"]


def row_labels(row: Row) -> list[str]:
    return [row[0], row[1], "" if row[2] is None else f"{row[2]:g}"]


def find_studies(results: list[Result], manifests: list[Manifest]) -> list[Study]:
    """Manifests of one name merge. Runs of different protocols never share a study."""
    found = {result["id"]: result for result in results}
    parts: dict[str | None, list[Manifest]] = defaultdict(list)
    members: dict[str | None, dict[str, Result]] = defaultdict(dict)
    for manifest in manifests:
        parts[manifest["name"]].append(manifest)
        members[manifest["name"]] |= {x["id"]: found.get(x["id"], x) for x in manifest["runs"]}
    named = {run_id for name in members if name is not None for run_id in members[name]}
    others = {key: x for key, x in found.items() if key not in named} | members.pop(None, {})

    groups = [(merged(parts[name]), members[name]) for name in members]
    groups.sort(key=lambda x: (not x[0]["paper_table"], natural(str(x[0]["name"]))))
    studies = []
    for sweep, records in [*groups, (_UNNAMED, others)]:
        by_protocol = defaultdict(list)
        for _, record in sorted(records.items()):
            by_protocol[record["config"]["protocol"]["name"]].append(Run(record))
        studies += [_study(sweep, *group) for group in sorted(by_protocol.items())]
    return studies


def _study(sweep: Manifest, protocol: str, runs: list[Run]) -> Study:
    # Hints that were added to a shipped sweep also reach results that are older than they.
    hints = shipped_sweep(sweep["name"]).get("report") or {}
    return Study(
        name=None if sweep["name"] is None else str(sweep["name"]),
        title=f"{sweep['title'] or sweep['name']} ({protocol})",
        protocol=protocol,
        paper_table=sweep["paper_table"] and str(sweep["paper_table"]),
        metrics=split_metrics(sweep["metric"]),
        hints=hints | sweep.get("report", {}),
        commands=sweep.get("commands", []),
        runs=runs,
    )
