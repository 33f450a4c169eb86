"""Execute a sweep's runs as `hydra/launcher` says, and print their progress.

The launchers' settings are Hydra's, but joblib and submitit are called directly. Hydra's launchers
compose each job's configuration again, and give up at the first job that dies. They serve only
for other plugins, and for `hydra.callbacks`.
"""

import os
import shutil
import sys
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import chdir, closing
from functools import partial
from math import ceil
from queue import SimpleQueue
from typing import cast

from hydra._internal.callbacks import Callbacks  # a launcher needs it, and it has no public name
from hydra.core.hydra_config import HydraConfig
from hydra.core.plugins import Plugins
from hydra.types import HydraContext
from loky import cpu_count
from omegaconf import DictConfig, OmegaConf

from fgnn.console import say, time_left
from fgnn.errors import SettingError, check_integer
from fgnn.experiment.config.loader import Loader
from fgnn.experiment.sweep.execution import PlannedRun, RunStatus, execute
from fgnn.experiment.sweep.worker import Worker, start_workers
from fgnn.results.settings import Config
from fgnn.storage import DiskFullError

MAX_ARRAY_SIZE = 1000  # Slurm's default MaxArraySize is 1001

Execute = Callable[[PlannedRun], RunStatus]


def launcher_name(config: DictConfig) -> str:
    """`basic`, `joblib`, submitit's `local` or `slurm`, or the name of another plugin's class."""
    return str(config.hydra.launcher._target_).rpartition(".")[2].removesuffix("Launcher").lower()


def check(config: DictConfig, dry_run: bool) -> None:
    """Refuse a launcher that cannot work. A dry run needs no cluster."""
    if launcher_name(config) == "slurm" and not dry_run and not shutil.which("sbatch"):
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


def launch(runs: list[PlannedRun], config: DictConfig, loader: Loader) -> list[RunStatus]:
    """Execute the runs, and return how they ended. One whose job was lost is left out.

    Args:
        runs: Those that are due.
        config: Says how, in `hydra.launcher` and `hydra.sweeper`.
        loader: For a launcher that composes each job's configuration again.
    """
    ended: list[RunStatus] = []
    try:
        with closing(_statuses(runs, config, loader)) as statuses:
            for status in statuses:
                if not ended:  # the wait in a queue says nothing about the pace
                    start = time.monotonic() - status.seconds
                ended.append(status)
                left = time_left(time.monotonic() - start, len(ended), len(runs))
                outlook = f"; about {left} left" if len(ended) < len(runs) else ""
                say(f"[{len(ended)}/{len(runs)}] {status.line}{outlook}")
    except DiskFullError:
        raise
    except Exception as error:  # the sweep still sums up
        say(f"The launcher failed: {type(error).__name__}: {error}")
    return ended


def _statuses(runs: list[PlannedRun], config: DictConfig, loader: Loader) -> Generator[RunStatus]:
    name, max_jobs = launcher_name(config), config.hydra.sweeper.max_jobs
    settings = cast(Config, OmegaConf.to_container(config.hydra.launcher, resolve=True))
    del settings["_target_"]
    if name == "basic":
        with start_workers([{}], draw_bars=True) as (worker,):  # which starts at its first run
            serial = worker.execute if config.hydra.sweeper.isolate else execute
            if config.hydra.callbacks:
                yield from _through_hydra(runs, config, loader, serial)
            else:
                yield from map(serial, runs)
    elif config.hydra.callbacks or name not in ("joblib", "local", "slurm"):
        # submitit's local executor overwrites the user's choice of cards.
        cards = {"CUDA_VISIBLE_DEVICES": _visible_gpus("cuda:0", 1)[0]} if name == "local" else {}
        yield from _through_hydra(runs, config, loader, partial(_on_new_worker, cards))
    elif name == "joblib":
        yield from _in_parallel(runs, settings, max_jobs)
    else:
        from fgnn.experiment.sweep.submission import submit  # submitit is an extra

        jobs = min(len(runs), max_jobs or (MAX_ARRAY_SIZE if name == "slurm" else cpu_count()))
        # `timeout_min` need only cover one run, however many a job has.
        if name == "local":
            settings["timeout_min"] *= ceil(len(runs) / jobs)
        elif "max_num_timeout" not in " ".join(config.hydra.overrides.hydra):
            settings["max_num_timeout"] = settings["max_num_timeout"] or ceil(len(runs) / jobs)
        gpus = _visible_gpus(runs[0].config["device"], jobs) if name == "local" else None
        yield from submit([runs[job::jobs] for job in range(jobs)], name, settings, gpus)


def _on_new_worker(environment: dict[str, str], run: PlannedRun) -> RunStatus:
    with start_workers([environment], draw_bars=False) as (worker,):
        return worker.execute(run)


def _through_hydra(
    runs: list[PlannedRun], config: DictConfig, loader: Loader, execute_run: Execute
) -> Iterator[RunStatus]:
    """As `launch`, with a job of Hydra's own launcher for each run, which calls `execute_run`."""
    directory, import_path = os.getcwd(), list(map(os.path.abspath, sys.path))

    def task(_: DictConfig) -> RunStatus:
        sys.path += [folder for folder in import_path if folder not in sys.path]
        with chdir(directory):
            return execute_run(runs[HydraConfig.get().job.num])

    callbacks, name = Callbacks(config), config.hydra.job.config_name
    size = 1 if launcher_name(config) == "basic" else len(runs)  # a launch reports when it ends
    with loader.started() as files:
        context = HydraContext(files, callbacks)
        launcher = Plugins.instance().instantiate_launcher(context, task, config)
        callbacks.on_multirun_start(config, config_name=name)
        for first in range(0, len(runs), size):
            jobs = launcher.launch([run.overrides for run in runs[first : first + size]], first)
            yield from (job.return_value for job in jobs)
        callbacks.on_multirun_end(config, config_name=name)


def _in_parallel(
    runs: list[PlannedRun], settings: Config, max_jobs: int | None
) -> Iterator[RunStatus]:
    """Let joblib deal out the runs to threads, each of which waits for a worker's process.

    Args:
        runs: Those that are due.
        settings: The arguments of `joblib.Parallel`.
        max_jobs: A further limit on the number of workers.
    """
    import joblib  # an extra

    count = min(joblib.effective_n_jobs(settings["n_jobs"]), max_jobs or len(runs), len(runs))
    threads = {"OMP_NUM_THREADS": os.getenv("OMP_NUM_THREADS", str(max(cpu_count() // count, 1)))}
    gpus = [{"CUDA_VISIBLE_DEVICES": x} for x in _visible_gpus(runs[0].config["device"], count)]
    idle: SimpleQueue[Worker] = SimpleQueue()

    def on_idle_worker(run: PlannedRun) -> RunStatus:
        status = (worker := idle.get()).execute(run)
        idle.put(worker)
        return status

    settings |= {key: int(x) for key, x in settings.items() if str(x).isdigit()}  # Hydra has text
    settings |= {"n_jobs": count, "backend": "threading", "return_as": "generator_unordered"}
    with start_workers([threads | x for x in gpus], False) as workers:
        for worker in workers:
            idle.put(worker)
        yield from joblib.Parallel(**settings)(map(joblib.delayed(on_idle_worker), runs))


def _visible_gpus(device: str, workers: int) -> list[str]:
    """`CUDA_VISIBLE_DEVICES` for each worker: the user's cards in turn, or for `cuda:N` all."""
    import torch

    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    cards = visible.replace(" ", "").split(",")[:count] if visible else list(map(str, range(count)))
    if device not in ("auto", "cuda") or not cards:
        return [",".join(cards)] * workers
    return [cards[worker % len(cards)] for worker in range(workers)]
