"""Expand a sweep, check every run, skip the finished ones, and launch the rest."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import cast

from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig, OmegaConf

from fgnn.console import progress, say
from fgnn.errors import DataError, SettingError
from fgnn.experiment import checks, grids, launching, usercode
from fgnn.experiment.composer import Composed, Composer
from fgnn.experiment.ledger import PlannedRun
from fgnn.results import settings, store
from fgnn.results.settings import Config
from fgnn.results.store import Manifest, Result
from fgnn.storage import cache_folder, remove_leftovers


@dataclass(frozen=True)
class Swept:
    """A sweep that has ended. A run whose job was lost has no result, and counts as failed."""

    manifest: Manifest
    results: list[Result]
    done: int
    skipped: int
    failed: int
    would_run: list[PlannedRun] | None = None  # only in a dry run


def run_sweep(
    context: HydraContext, task: TaskFunction, config: DictConfig, arguments: list[str]
) -> Swept:
    sweep = cast(Config, OmegaConf.to_container(config.hydra.sweeper))
    if settings.split_metrics(sweep["metric"]) != ["test_acc"] and not sweep["name"]:
        sweep["name"] = f"Runs by {sweep['metric']}"  # unnamed sweeps share a table of accuracy
    launching.check(config)
    composer = Composer(context.config_loader, config.hydra.job.config_name)
    composed = [composer.compose(lines) for lines in grids.expand(sweep, arguments, composer)]
    runs = _plan(composed, remote=launching.is_remote(config))
    manifest = {key: sweep[key] for key in ("name", "title", "paper_table", "metric", "report")}
    manifest |= {
        "arguments": [*usercode.config_dirs(), *map(grids.as_typed, arguments)],
        "runs": [run.expected for run in runs],
    }

    runs = [run for run in runs if "status" not in run.expected]  # the others are not applicable
    pending = [run for run in runs if run.is_due()]
    skipped = len(runs) - len(pending)
    say(f"{len(runs)} runs: {skipped} already finished, {len(pending)} to do")
    if composed[0].config["dry_run"]:
        return Swept(manifest, [], 0, skipped, 0, would_run=pending)

    output_dir = Path(str(config.output_dir))
    for folder in (output_dir / "runs", output_dir / "sweeps", cache_folder()):
        remove_leftovers(folder)
    store.write_manifest(output_dir, manifest)
    notes = launching.launch(pending, sweep["name"], context, task, config) if pending else []
    ended = Counter(note.status for note in notes)
    done, skipped = ended["ok"] + ended["diverged"], skipped + ended["skipped"]
    return Swept(manifest, list(_results(runs)), done, skipped, len(runs) - done - skipped)


def _results(runs: list[PlannedRun]) -> Iterator[Result]:
    for run in runs:
        with suppress(DataError):  # its job was lost, and the table shows it as missing
            yield store.read_result(run.path)


def _plan(composed: list[Composed], remote: bool) -> list[PlannedRun]:
    """The distinct runs. An axis that does not apply to a run makes duplicates of it."""
    for key, error in composed[0].unknown.items():
        if all(key in run.unknown for run in composed):
            raise error
    for key, error in composed[0].ignored.items():
        if all(key in run.ignored for run in composed):
            say(f"warning: in every run, {error}")
    for run in composed:
        checks.check(run.config)

    from fgnn.experiment.job import Job  # imports torch, so it comes after the quick checks

    here = {"device": "cpu"} if remote else {}  # a cluster's login node may have no GPU
    runs: dict[str, PlannedRun] = {}
    with progress("Checking the runs", len(composed)) as advance:
        for count, run in enumerate(composed, 1):
            try:
                job = Job.prepare(run.config | here)
            except SettingError as error:
                raise SettingError(f"{error}\nIn the run: {' '.join(run.overrides)}") from error
            except SystemExit as error:
                raise SettingError(
                    f"A part called sys.exit({error.code!r}) while it was built.\n"
                    f"In the run: {' '.join(run.overrides)}"
                ) from error
            settled = job.config | {"device": run.config["device"]}
            expected = {"id": job.id, "config": settled, "provenance": job.origin}
            if job.not_applicable:
                expected |= {"status": "not applicable", "error": job.not_applicable}
            runs.setdefault(job.id, PlannedRun(run.overrides, run.config, expected))
            advance(count, f"{count} of {len(composed)}")
    return list(runs.values())
