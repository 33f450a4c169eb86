"""Group runs by their sweep and protocol."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import pandas as pd

from fgnn.analysis.floor import Floors
from fgnn.report.metrics import Metric
from fgnn.report.tables import headings
from fgnn.results.labels import label_runs, measure
from fgnn.results.manifests import merged, shipped_sweep
from fgnn.results.runs import Run, natural, short
from fgnn.results.settings import split_metrics
from fgnn.results.store import Manifest, Result

_UNNAMED = {"name": None, "title": "Runs", "paper_table": "1", "metric": "test_acc,dr"}


@dataclass(frozen=True)
class Study:
    """The runs of one sweep under one protocol.

    Attributes:
        name: None for the runs that belong to no named sweep.
        paper_table: The published table that its runs are set beside.
        metrics: The keys of those that it tabulates.
        hints: The sweep file's `hydra.sweeper.report`.
        commands: Those that started the sweep.
        runs: All that it expects, also the missing ones.
        floors: The MLP's scores, from all runs of the report.
    """

    name: str | None
    title: str
    protocol: str
    paper_table: str | None
    metrics: list[str]
    hints: dict[str, Any]
    commands: list[str]
    runs: list[Run]
    floors: Floors = field(default_factory=Floors)

    @cached_property
    def frame(self) -> pd.DataFrame:
        """A row for each run, with the columns of `fgnn.results.labels.label_runs`."""
        return label_runs(self.runs)

    @cached_property
    def models(self) -> list[str]:
        """The labels of the models, in the order of a table's columns."""
        return headings(self.frame)

    @cached_property
    def labels(self) -> dict[str, str]:
        """The columns of `frame` that say what a table's row is, and their headings."""
        used = {run.budget_key for run in self.runs}
        # The rate first, as most tables have one.
        budgets = " or ".join(sorted(map(short, used - {""}), key=lambda x: (x != "rate", x)))
        return {"dataset": "dataset", "attack": "attack", "budget_text": budgets or "rate"}

    @property
    def score(self) -> str:
        """The metric that is its task's score on the test items."""
        return self.runs[0].metric_name("test")

    def measure(self, metric: Metric) -> pd.DataFrame:
        """`frame`, with the metric as `value`, in the unit that a report shows."""
        return measure(self.frame, metric.key, metric.scale)


def find_studies(
    results: list[Result], manifests: list[Manifest], floors: Floors | None = None
) -> list[Study]:
    """A study for each sweep and protocol.

    Args:
        results: The stored runs.
        manifests: What their sweeps expect. Those of one name merge.
        floors: The MLP's scores, by default as the `results` tell them.
    """
    floors = floors or Floors(map(Run, results))
    versions = defaultdict(list)
    for result in results:
        versions[result["id"]].append(result)
    parts: dict[str | None, list[Manifest]] = defaultdict(list)
    members: dict[str | None, dict[tuple[str, str], Result]] = defaultdict(dict)
    for manifest in manifests:
        parts[manifest["name"]].append(manifest)
        found = (x for listed in manifest["runs"] for x in versions.get(listed["id"], [listed]))
        members[manifest["name"]] |= {Run(x).key: x for x in found}
    named = {key for name in members if name is not None for key in members[name]}
    others = {key: x for x in results if (key := Run(x).key) not in named} | members.pop(None, {})

    groups = [(merged(parts[name]), members[name]) for name in members]
    groups.sort(key=lambda x: (not x[0]["paper_table"], natural(str(x[0]["name"]))))
    studies = []
    for sweep, records in [*groups, (_UNNAMED, others)]:
        by_protocol = defaultdict(list)
        for _, record in sorted(records.items()):
            by_protocol[record["config"]["protocol"]["name"]].append(Run(record))
        studies += [_study(sweep, name, x, floors) for name, x in sorted(by_protocol.items())]
    return studies


def _study(sweep: Manifest, protocol: str, runs: list[Run], floors: Floors) -> Study:
    # Hints that were added to a shipped sweep also reach results that are older than they.
    hints = shipped_sweep(sweep["name"]).get("report") or {}
    return Study(
        name=None if sweep["name"] is None else str(sweep["name"]),
        title=f"{sweep['title'] or sweep['name']} ({protocol})",
        protocol=protocol,
        paper_table=sweep["paper_table"] and str(sweep["paper_table"]),
        metrics=_with_auc(split_metrics(sweep["metric"]), runs),
        hints=hints | sweep.get("report", {}),
        commands=sweep.get("commands", []),
        runs=runs,
        floors=floors,
    )


def _with_auc(metrics: list[str], runs: list[Run]) -> list[str]:
    """Where all tasks are binary, ROC AUC gets a table beside accuracy."""
    has_auc = {run.value("test_auc") is not None for run in runs if run.status == "ok"}
    is_wanted = has_auc == {True} and "test_acc" in metrics and "test_auc" not in metrics
    return metrics + ["test_auc"] * is_wanted
