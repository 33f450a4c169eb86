"""Wait for submitit's jobs.

Hydra's launcher gives up at the first job that is lost, leaves the jobs running after Ctrl-C, and
waits for ever on a cluster without accounting. It offers no hook, so it gets another executor.
"""

import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import submitit

from fgnn.console import say

SECONDS_BETWEEN_QUERIES = 30  # of the queue, which all users of a cluster share

Jobs = list[submitit.Job[Any]]


@contextmanager
def awaiting_every_job() -> Iterator[None]:
    with patch.object(submitit, "AutoExecutor", _AwaitingExecutor):
        yield


class _AwaitingExecutor(submitit.AutoExecutor):
    def map_array(self, fn: Any, *iterable: Any) -> Jobs:
        """Returns once all jobs have ended, with those that left an outcome."""
        jobs = super().map_array(fn, *iterable)
        array = jobs[0].job_id.partition("_")[0] if self.cluster == "slurm" else None
        where = f"as Slurm job {array}" if array else "on this machine"
        say(f"Submitted {len(jobs)} jobs {where}. Their logs are in {jobs[0].paths.folder.parent}")
        try:
            if array:
                _await_slurm(jobs, array)
            else:
                _await_local(jobs)
        except KeyboardInterrupt:
            if array:
                # Submitit ignores the SIGTERM of a plain scancel, which only empties the queue.
                subprocess.run(["scancel", "--quiet", "--signal=KILL", array], check=False)
            else:
                for job in jobs:
                    job.cancel(check=False)
            raise
        for job in jobs:
            if not _has_outcome(job):
                say(f"Job {job.job_id} was cancelled or lost. See {job.paths.stderr}")
        return list(filter(_has_outcome, jobs))


def _has_outcome(job: submitit.Job[Any]) -> bool:
    return job.paths.result_pickle.exists()


def _await_local(jobs: Jobs) -> None:
    while not all(job.done() for job in jobs):
        time.sleep(0.2)


def _await_slurm(jobs: Jobs, array: str) -> None:
    absences, queried = 0, time.monotonic()
    # A shared disk may show a job's last file late, so it must be missing from the queue twice.
    while absences < 2 and not all(map(_has_outcome, jobs)):
        time.sleep(1)
        if time.monotonic() - queried > SECONDS_BETWEEN_QUERIES:
            absences, queried = 0 if _is_queued(array) else absences + 1, time.monotonic()


def _is_queued(array: str) -> bool:
    """True also while the controller does not answer."""
    command = ["squeue", "--noheader", "--format=%i", f"--jobs={array}"]
    answer = subprocess.run(command, capture_output=True, text=True, check=False)
    return "Invalid job id" not in answer.stderr if answer.returncode else bool(answer.stdout)
