"""Hand a sweep's runs to Hydra's launcher, and follow their progress."""

import os
import shutil
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from math import ceil
from pathlib import Path

from hydra.core.override_parser.types import Quote, QuotedString
from hydra.core.plugins import Plugins
from hydra.core.utils import JobReturn
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig

from fgnn.console import say, time_left
from fgnn.errors import SettingError, check_integer
from fgnn.experiment import share
from fgnn.experiment.ledger import Ledger, Note, PlannedRun, Terms
from fgnn.storage import DiskFullError

MAX_ARRAY_SIZE = 1000  # Slurm's default MaxArraySize is 1001
SECONDS_BETWEEN_LOOKS = 0.5


def check(config: DictConfig) -> None:
    """Refuse a launcher that cannot work, before the runs are checked."""
    if is_remote(config) and not config.dry_run and not shutil.which("sbatch"):
        raise SettingError(
            "hydra/launcher=submitit_slurm needs Slurm's sbatch, which is not on the PATH. "
            "Start the sweep on a login node, or use hydra/launcher=joblib."
        )
    if config.hydra.sweeper.max_jobs is not None:
        check_integer("hydra.sweeper.max_jobs", config.hydra.sweeper.max_jobs, 1)
    for key in ("nodes", "tasks_per_node"):
        if config.hydra.launcher.get(key, 1) != 1:
            raise SettingError(f"hydra.launcher.{key} must be 1: a run is one process.")
    if config.hydra.launcher.get("n_jobs") == 0:
        raise SettingError("hydra.launcher.n_jobs=0 is not allowed: give -1 for all cores.")


def is_remote(config: DictConfig) -> bool:
    return _kind(config) == "SlurmLauncher"


def launch(
    runs: list[PlannedRun],
    name: str | None,
    context: HydraContext,
    task: TaskFunction,
    config: DictConfig,
) -> list[Note]:
    """How the runs ended. One whose job was lost, as to `scancel`, has no note."""
    kind = _kind(config)
    terms = Terms(
        sweep=name,
        jobs=_count_jobs(kind, len(runs), config.hydra.sweeper.max_jobs),
        isolated=kind != "BasicLauncher" or config.hydra.sweeper.isolate,
        parallel=kind != "BasicLauncher",
        gpus=_gpus_to_share(runs[0].config["device"]) if kind == "JoblibLauncher" else [],
    )
    _allow_time(kind, config, ceil(len(runs) / terms.jobs))
    launcher = Plugins.instance().instantiate_launcher(context, task, config)
    ledger = Ledger.create(Path(str(config.output_dir)), terms, runs)
    folder = QuotedString(str(ledger.folder), Quote.single).with_quotes()
    shared = [f"hydra.sweeper.pending={len(runs)}", f"hydra.sweeper.ledger={folder}"]
    jobs = [[*run.overrides, *shared] for run in runs[: terms.jobs]]
    progress = _Progress(ledger, len(runs))
    try:
        if terms.parallel:
            with _repeating(progress.show), _supervised(kind):
                _raise_for_disk(launcher.launch(jobs, initial_job_idx=0))
        else:
            for number, job in enumerate(jobs):
                _raise_for_disk(launcher.launch([job], initial_job_idx=number))
                progress.show()
    finally:
        ledger.close()
        share.dismiss_workers()
        progress.show()
        ledger.remove()
    return list(progress.notes.values())


def _kind(config: DictConfig) -> str:
    return str(config.hydra.launcher._target_).rpartition(".")[2]


def _count_jobs(kind: str, runs: int, max_jobs: int | None) -> int:
    """Submitit starts all its local jobs at once, and Slurm limits the size of an array."""
    usual = {"LocalLauncher": _cores(), "SlurmLauncher": MAX_ARRAY_SIZE}.get(kind, runs)
    return min(runs, max_jobs or usual)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _allow_time(kind: str, config: DictConfig, runs_per_job: int) -> None:
    """`timeout_min` need only cover one run, however many a job has."""
    launcher, given = config.hydra.launcher, " ".join(config.hydra.overrides.hydra)
    if kind == "LocalLauncher":
        launcher.timeout_min *= runs_per_job
    elif kind == "SlurmLauncher" and "max_num_timeout" not in given:
        # By default submitit requeues no job that is near its limit, even a pre-empted one.
        launcher.max_num_timeout = launcher.max_num_timeout or runs_per_job


def _gpus_to_share(device: str) -> list[str]:
    import torch

    if device not in ("auto", "cuda") or not torch.cuda.is_available():
        return []
    count, visible = torch.cuda.device_count(), os.environ.get("CUDA_VISIBLE_DEVICES")
    return visible.replace(" ", "").split(",")[:count] if visible else list(map(str, range(count)))


@contextmanager
def _supervised(kind: str) -> Iterator[None]:
    """A launcher that fails leaves runs without a note, and the sweep still sums up."""
    try:
        if kind in ("LocalLauncher", "SlurmLauncher"):
            from fgnn.experiment.submission import awaiting_every_job

            with awaiting_every_job():
                yield
        else:
            yield
        if kind == "JoblibLauncher":  # its idle processes would keep their workers' memory
            from joblib.externals.loky import get_reusable_executor  # type: ignore[import-untyped]

            get_reusable_executor(reuse=True).shutdown()
    except DiskFullError:
        raise
    except Exception as error:
        say(f"The launcher failed: {type(error).__name__}: {error}")


def _raise_for_disk(jobs: Sequence[JobReturn]) -> None:
    for job in jobs:
        try:
            _ = job.return_value  # raises what the job raised
        except DiskFullError:
            raise
        except Exception as error:
            say(f"A job ended early: {type(error).__name__}: {error}")


class _Progress:
    def __init__(self, ledger: Ledger, total: int) -> None:
        self.notes: dict[int, Note] = {}
        self._ledger, self._total, self._start = ledger, total, 0.0

    def show(self) -> None:
        """A line for each run that has ended since the last call."""
        for number, note in self._ledger.notes_beyond(self.notes):
            if not self.notes:  # the wait in a queue says nothing about the pace
                self._start = time.monotonic() - note.seconds
            self.notes[number] = note
            done = len(self.notes)
            left = time_left(time.monotonic() - self._start, done, self._total)
            outlook = f"; about {left} left" if done < self._total else ""
            say(f"[{done}/{self._total}] {note.line}{outlook}")


@contextmanager
def _repeating(action: Callable[[], None]) -> Iterator[None]:
    ended = threading.Event()

    def repeat() -> None:
        while not ended.wait(SECONDS_BETWEEN_LOOKS):
            action()

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
