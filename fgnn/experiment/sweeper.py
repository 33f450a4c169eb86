"""Expand a sweep, check every run, skip the finished ones, and launch the rest."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from hydra.core.plugins import Plugins
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig, OmegaConf

from fgnn.console import progress, say
from fgnn.errors import SettingError
from fgnn.experiment import grids, settings, store
from fgnn.experiment.composer import Composed, Composer
from fgnn.experiment.settings import Config
from fgnn.experiment.store import Manifest, Result


@dataclass(frozen=True)
class Swept:
    """A sweep that has ended. A run whose process died has no result, and counts as failed."""

    manifest: Manifest
    results: list[Result]
    done: int
    skipped: int
    failed: int


def run_sweep(
    context: HydraContext, task: TaskFunction, config: DictConfig, arguments: list[str]
) -> Swept:
    sweep = cast(Config, OmegaConf.to_container(config.hydra.sweeper))
    if settings.split_metrics(sweep["metric"]) != ["test_acc"] and not sweep["name"]:
        sweep["name"] = f"Runs by {sweep['metric']}"  # unnamed sweeps share a table of accuracy
    composer = Composer(context.config_loader, config.hydra.job.config_name)
    runs = _plan([composer.compose(lines) for lines in grids.expand(sweep, arguments, composer)])
    manifest = {key: sweep[key] for key in ("name", "title", "paper_table", "metric", "report")}
    manifest |= {"arguments": arguments, "runs": [run.expected for run in runs]}
    store.write_manifest(Path(str(config.output_dir)), manifest)

    runs = [run for run in runs if "status" not in run.expected]  # the others are not applicable
    pending = [run for run in runs if run.rerun or not store.is_finished(run.path)]
    say(f"{len(runs)} runs: {len(runs) - len(pending)} already finished, {len(pending)} to do")
    failed = _launch(pending, context, task, config) if pending else 0
    results = [store.read_result(run.path) for run in runs if run.path.exists()]
    return Swept(manifest, results, len(pending) - failed, len(runs) - len(pending), failed)


@dataclass(frozen=True)
class _Run:
    overrides: list[str]
    expected: dict[str, Any]  # the part of its result that is known beforehand
    path: Path
    rerun: bool


def _plan(composed: list[Composed]) -> list[_Run]:
    """The distinct runs. An axis that does not apply to a run makes duplicates of it."""
    for key, error in composed[0].unknown.items():
        if all(key in run.unknown for run in composed):
            raise error
    for key, error in composed[0].ignored.items():
        if all(key in run.ignored for run in composed):
            say(f"warning: in every run, {error}")
    for run in composed:
        settings.check(run.config)

    from fgnn.experiment.job import Job  # imports torch, so it comes after the quick checks

    runs: dict[str, _Run] = {}
    with progress("Checking the runs", len(composed)) as advance:
        for count, run in enumerate(composed, 1):
            try:
                job = Job.prepare(run.config)
            except SettingError as error:
                raise SettingError(f"{error}\nIn the run: {' '.join(run.overrides)}") from error
            origin = {"fingerprints": job.dataset.fingerprints, "generated": job.dataset.generated}
            expected = {"id": job.id, "config": job.config, "provenance": origin}
            if job.not_applicable:
                expected |= {"status": "not applicable", "error": job.not_applicable}
            path = store.result_path(job.config, job.id)
            runs.setdefault(job.id, _Run(run.overrides, expected, path, job.config["rerun"]))
            advance(count, f"{count} of {len(composed)}")
    return list(runs.values())


def _launch(runs: list[_Run], context: HydraContext, task: TaskFunction, config: DictConfig) -> int:
    """Return how many failed."""
    launcher = Plugins.instance().instantiate_launcher(context, task, config)
    jobs = [[*run.overrides, f"hydra.sweeper.pending={len(runs)}"] for run in runs]
    failed = 0
    for run, returned in zip(runs, launcher.launch(jobs, initial_job_idx=0), strict=True):
        try:
            failed += returned.return_value == "failed"
        except Exception as error:  # the job could not even record its failure
            say(f"{settings.describe(run.expected['config'])}: failed: {error}")
            failed += 1
    return failed
