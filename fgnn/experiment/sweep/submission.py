"""Execute a sweep's runs as submitit's jobs, and follow them through their stored results."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import submitit

from fgnn.console import say
from fgnn.experiment.sweep.execution import PlannedRun, RunStatus
from fgnn.experiment.sweep.worker import start_workers
from fgnn.results import store
from fgnn.results.settings import Config
from fgnn.storage import DiskFullError

SECONDS_BETWEEN_QUERIES = 30  # of the queue, which all users of a cluster share
LOOKS_PER_SECOND = 200  # at the runs' folders, which may be on a shared disk

# Submitit wants every other setting prefixed with the kind of cluster.
_PORTABLE_SETTINGS = {"name", "timeout_min", "mem_gb", "nodes", "stderr_to_stdout"}
_PORTABLE_SETTINGS |= {"cpus_per_task", "gpus_per_node", "tasks_per_node"}

Job = submitit.Job[DiskFullError | None]


@dataclass(frozen=True)
class SubmittedRun:
    """A run, with the times of the result files that it had when it was submitted."""

    run: PlannedRun
    stored: dict[Path, int]

    def new_result(self) -> Path | None:
        """The result that has been stored since, if the run has ended."""
        return next((path for path, _ in _stored(self.run).items() - self.stored.items()), None)


@dataclass
class Shard:
    """One job's share of the runs. Submitit calls it on the job's node."""

    runs: list[SubmittedRun]
    environment: dict[str, str]
    directory: str = field(default_factory=os.getcwd)
    import_path: list[str] = field(default_factory=lambda: list(map(os.path.abspath, sys.path)))

    def __call__(self) -> DiskFullError | None:
        """Execute the runs that have not ended. A full disk is returned, for the sweep to raise."""
        os.chdir(self.directory)
        sys.path[:] = self.import_path
        try:
            with start_workers([self.environment], draw_bars=False) as (worker,):
                for submitted in self.runs:
                    if not submitted.new_result():
                        say(worker.execute(submitted.run).line)
        except DiskFullError as error:
            return error
        return None

    def checkpoint(self) -> submitit.helpers.DelayedSubmission:
        """Requeue the job. The run that was cut short goes last, as it may never fit the limit."""
        left = [submitted for submitted in self.runs if not submitted.new_result()]
        return submitit.helpers.DelayedSubmission(replace(self, runs=left[1:] + left[:1]))


def submit(
    shares: list[list[PlannedRun]], cluster: str, settings: Config, gpus: list[str] | None
) -> Iterator[RunStatus]:
    """Submit one array of jobs, and yield each run's status as its result appears.

    Args:
        shares: The runs of each job.
        cluster: `slurm` or `local`.
        settings: The keys of `hydra.launcher`.
        gpus: Each job's `CUDA_VISIBLE_DEVICES`, in place of the one that submitit makes up for a
            local job. None leaves it to Slurm.
    """
    folder, requeues = settings.pop("submitit_folder"), settings.pop("max_num_timeout", 0)
    executor = submitit.AutoExecutor(folder, cluster, slurm_max_num_timeout=requeues)
    executor.update_parameters(
        **{k if k in _PORTABLE_SETTINGS else f"{cluster}_{k}": x for k, x in settings.items()}
    )
    submitted_shares = [[SubmittedRun(run, _stored(run)) for run in share] for share in shares]
    environments = [{"CUDA_VISIBLE_DEVICES": x} for x in gpus] if gpus else [{}] * len(shares)
    shards = list(map(Shard, submitted_shares, environments))
    jobs: list[Job] = executor.submit_array(shards)
    array = jobs[0].job_id.partition("_")[0] if cluster == "slurm" else None
    where = f"as Slurm job {array}" if array else "on this machine"
    say(f"Submitted {len(jobs)} jobs {where}. Their logs are in {jobs[0].paths.folder.parent}")
    pending = dict(enumerate(submitted for shard in shards for submitted in shard.runs))
    try:
        for _ in _until_ended(jobs, array):
            time.sleep(max(0.5, len(pending) / LOOKS_PER_SECOND))
            for number, submitted in list(pending.items()):
                if path := submitted.new_result():
                    del pending[number]
                    yield RunStatus.of(store.read_result(path), path, submitted.run.name)
    except KeyboardInterrupt:
        if array:  # submitit ignores the SIGTERM of a plain scancel, which only empties the queue
            subprocess.run(["scancel", "--quiet", "--signal=KILL", array], check=False)
        else:
            for job in jobs:
                job.cancel(check=False)
        raise
    for job in jobs:
        if not job.paths.result_pickle.exists() or job.exception():
            say(f"Job {job.job_id} was cancelled or lost, or ended early. See {job.paths.stderr}")
        elif disk_full := job.result():
            raise disk_full


def _stored(run: PlannedRun) -> dict[Path, int]:
    """When each of a run's results was written. A failed rerun goes beside the finished one."""
    times = {}
    for path in (run.path, run.path.with_name("failed-rerun.json")):
        with suppress(FileNotFoundError):
            times[path] = path.stat().st_mtime_ns
    return times


def _until_ended(jobs: list[Job], array: str | None) -> Iterator[None]:
    """Yield until all jobs have ended, and once more.

    On Slurm this asks `squeue`. Submitit asks `sacct`, and so waits for ever for a lost job on a
    cluster without accounting.
    """
    absences, queried = 0, time.monotonic()
    # A shared disk may show a job's last file late, so it must be missing from the queue twice.
    while absences < 2:
        if all(job.paths.result_pickle.exists() if array else job.done() for job in jobs):
            break
        yield
        if array and time.monotonic() - queried > SECONDS_BETWEEN_QUERIES:
            absences, queried = 0 if _is_queued(array) else absences + 1, time.monotonic()
    yield


def _is_queued(array: str) -> bool:
    """True also while the controller does not answer."""
    command = ["squeue", "--noheader", "--format=%i", f"--jobs={array}"]
    answer = subprocess.run(command, capture_output=True, text=True, check=False)
    return "Invalid job id" not in answer.stderr if answer.returncode else bool(answer.stdout)
