"""Gives Hydra the schema of a sweep file. Every Hydra program imports it, so it is thin."""

from dataclasses import dataclass, field
from typing import Any

from hydra.core.config_store import ConfigStore


@dataclass
class FgnnSweeperConf:
    """The keys of `hydra.sweeper`, which docs/sweeps.md explains."""

    name: str | None = None
    title: str | None = None
    paper_table: str | None = None
    metric: str = "test_acc"
    report: dict[str, Any] = field(default_factory=dict)
    params: dict[str, Any] = field(default_factory=dict)
    grids: list[dict[str, Any]] = field(default_factory=list)
    factors: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
    controls: list[dict[str, Any]] = field(default_factory=list)
    plan: str | None = None  # `audit` has the audit's plan in place of the grids
    resume: str | None = None  # a CSV export, whose finished runs are skipped
    max_jobs: int | None = None
    isolate: bool | None = None  # by default, only when fgnn is started from a shell


ConfigStore.instance().store(
    group="hydra/sweeper", name="fgnn", node=FgnnSweeperConf, provider="fgnn"
)
