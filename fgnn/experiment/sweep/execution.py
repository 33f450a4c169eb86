"""One run of a sweep: what was planned, its execution, and how it ended."""

import time
import traceback
from dataclasses import dataclass, replace
from pathlib import Path

from fgnn.errors import DataError
from fgnn.experiment.run import summary
from fgnn.results import store
from fgnn.results.settings import Config, describe
from fgnn.results.store import Result
from fgnn.storage import DiskFullError, is_intact


@dataclass(frozen=True)
class PlannedRun:
    """A run of a sweep, as it was checked. Later edits of conf/ do not reach it.

    Attributes:
        overrides: The command line that gives this run alone.
        config: Its resolved configuration.
        expected: The part of its result that is known beforehand.
        sweep: The sweep's name.
        backlog: The sweep's, for an outage of W&B.
        command: A token that the runs of this one command share.
        swept: The overrides that its name needs to tell it from the sweep's other runs.
    """

    overrides: list[str]
    config: Config
    expected: Result
    sweep: str | None
    backlog: Path
    command: str
    swept: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        """What the progress lines call it."""
        return " ".join([describe(self.config), *self.swept])

    @property
    def path(self) -> Path:
        return store.result_path(self.config, self.expected["id"])

    def is_due(self) -> bool:
        """A finished run is due too if its code has changed, or a wanted file is bad."""
        if self.config["rerun"] or not store.is_finished(self.path):
            return True
        result = store.read_result(self.path)
        wanted = [name for what, name in store.SAVED.items() if self.config["save"][what]]
        has_files = result["status"] != "ok" or all(
            map(is_intact, map(self.path.with_name, wanted))
        )
        return not (has_files and store.is_same_experiment(result, self.expected))


@dataclass(frozen=True)
class RunStatus:
    """How a run ended.

    Attributes:
        status: Its result's status, or `skipped` if another sweep finished it first.
        line: What the sweep prints about it.
        seconds: How long it took.
    """

    status: str
    line: str
    seconds: float = 0

    @staticmethod
    def of(result: Result, path: Path, name: str) -> "RunStatus":
        """The status of the run of that `name`, whose result is stored at `path`."""
        line = summary.one_line(result, name)
        line += f" ({path})" if result["status"] == "failed" else ""
        return RunStatus(result["status"], line, result["metrics"]["run_seconds"])


def execute(run: PlannedRun) -> RunStatus:
    """Do the run in this process, and store whatever comes of it. Only a full disk raises."""
    if not run.is_due():
        return RunStatus("skipped", f"{run.name}: finished meanwhile")

    from fgnn.experiment.run import runner  # only here, as the quick checks do without torch
    from fgnn.experiment.run.job import Job

    # Each launcher offers another number of cores, and each number of threads rounds differently.
    threads = 1 if run.config["threads"] == "auto" else run.config["threads"]
    start = time.monotonic()
    try:
        job = Job.prepare(run.config | {"threads": threads}, run.command)
        if job.id != run.expected["id"]:
            raise DataError("Its data has changed since the sweep began. Repeat the sweep.")
        job = replace(job, recipe=replace(job.recipe, title=run.name))
        result, path, _ = runner.run(job, run.sweep, run.backlog)
        return RunStatus.of(result, path, run.name)
    except DiskFullError:
        raise
    except (Exception, SystemExit) as error:
        reason = f"{type(error).__name__}: {error}"
        return record_failure(run, reason, traceback.format_exc(), start)


def record_failure(run: PlannedRun, error: str, trace: str, start: float) -> RunStatus:
    """Store a failure that the run could not record itself.

    Args:
        run: The run that failed.
        error: The reason, in one line.
        trace: Its traceback, or nothing.
        start: When it began, by `time.monotonic`.
    """
    result = run.expected | {"status": "failed", "error": error, "traceback": trace}
    metrics = {"run_seconds": time.monotonic() - start}
    result |= {"warnings": [], "metrics": metrics, "curves": {}, "perturbation": {}}
    return RunStatus.of(result, store.write_result(result), run.name)
