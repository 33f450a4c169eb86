"""The entry by which Hydra finds fgnn's sweeper. Every Hydra program imports it, so it is thin."""

from dataclasses import dataclass, field
from typing import Any

from hydra.core.config_store import ConfigStore
from hydra.plugins.sweeper import Sweeper
from hydra.types import HydraContext, TaskFunction
from omegaconf import II, DictConfig


@dataclass
class FgnnSweeperConf:
    """The keys of `hydra.sweeper`, which docs/sweeps.md explains."""

    _target_: str = "hydra_plugins.fgnn_sweeper.FgnnSweeper"
    name: str | None = None
    title: str | None = None
    paper_table: str | None = None
    metric: str = "test_acc"
    report: dict[str, Any] = field(default_factory=dict)
    params: dict[str, Any] = field(default_factory=dict)
    grids: list[dict[str, Any]] = field(default_factory=list)
    controls: list[dict[str, Any]] = field(default_factory=list)
    max_jobs: int | None = None
    isolate: bool = II("fgnn_command_line:")
    ledger: str | None = None  # set for each job: the folder that lists its runs
    pending: int | None = None  # set for each job: how many runs were launched


ConfigStore.instance().store(
    group="hydra/sweeper", name="fgnn", node=FgnnSweeperConf, provider="fgnn"
)


class FgnnSweeper(Sweeper):
    def __init__(self, **settings: Any) -> None:
        """The sweep reads its settings from the configuration that `setup` gets."""

    def setup(
        self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig
    ) -> None:
        self._setup = hydra_context, task_function, config

    def sweep(self, arguments: list[str]) -> None:
        from fgnn.cli import sweep

        sweep(*self._setup, arguments)
