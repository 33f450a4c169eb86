"""Carry out one job, and record whatever comes of it."""

import time
import traceback
from dataclasses import dataclass
from pathlib import Path

from fgnn.console import say
from fgnn.errors import DivergedError
from fgnn.evaluation import runtime
from fgnn.evaluation.floor import mlp_floor
from fgnn.evaluation.outcome import Findings
from fgnn.evaluation.steps import STABILITY_ADVICE
from fgnn.experiment.config import parts
from fgnn.experiment.config.advice import in_config_terms, naming_keys
from fgnn.experiment.run import saved, summary
from fgnn.experiment.run.backlog import Backlog
from fgnn.experiment.run.job import Job
from fgnn.experiment.run.provenance import provenance
from fgnn.experiment.run.tracking import Tracker
from fgnn.results import store
from fgnn.results.settings import describe
from fgnn.results.store import Result
from fgnn.storage import DiskFullError
from fgnn.training.loop import Epoch


@dataclass(frozen=True)
class Recorded:
    result: Result
    path: Path
    wandb: str | None


def run(job: Job, sweep: str | None = None, backlog: Backlog | None = None) -> Recorded:
    """The result is on disk before W&B hears of it. The `backlog` notes if it does not."""
    backlog = backlog or Backlog.under(str(job.config["output_dir"]))
    tracker = Tracker(job.config, job.id, job.dataset.generated, sweep, backlog)
    result = None
    try:
        result, unsaved = _measure(job, tracker)
        path = _store(result, unsaved)
    finally:
        tracker.finish(result)
    return Recorded(result, path, tracker.location)


def _store(result: Result, unsaved: DiskFullError | None) -> Path:
    """Write the result, even if its model or graph is `unsaved`. A full disk loses no accuracy."""
    try:
        path = store.write_result(result)
        if unsaved:
            raise unsaved
    except DiskFullError:
        say(summary.one_line(result))
        raise
    return path


def _measure(job: Job, tracker: Tracker) -> tuple[Result, DiskFullError | None]:
    """The run's result, and the error if the disk had no room for its model or graph."""
    # Before the clocks start, and before a user's protocol can change the data.
    floor = mlp_floor(job.dataset, job.config["kernels"])
    config, start, cpu_start = job.config, time.perf_counter(), time.process_time()
    result: Result = {"id": job.id, "status": "ok", "error": None}
    unsaved = None
    runtime.keep_freed_memory()
    with runtime.configured(config, job.dataset.graph.num_nodes) as device:

        def on_epoch(epoch: Epoch) -> None:
            curves = {"train/loss": epoch.train_loss, "val/loss": epoch.val_loss}
            score = {f"val/{job.recipe.task.metric}": epoch.val_score}
            tracker.log_epoch(epoch.number, curves | score | epoch.diagnostics)

        found, optimisation = Findings(), {x: config[x] for x in ("solver", "train")}
        try:
            with naming_keys(parts.by_key(config)):
                if job.broken:
                    raise job.broken
                outcome = job.protocol(job, on_epoch)
            found = outcome.findings
            try:
                saved.save_wanted(store.result_path(config, job.id).parent, job, outcome)
            except DiskFullError as error:
                unsaved = error
        except DivergedError as error:
            advice = in_config_terms(STABILITY_ADVICE, optimisation)
            result.update(status="diverged", error=f"{error} {advice}")
        except DiskFullError:
            raise
        except (Exception, SystemExit) as error:
            reason = f"{type(error).__name__}: {error}"
            result.update(status="failed", error=reason, traceback=traceback.format_exc())
        result |= job.description
        result["provenance"] = provenance(device) | result["provenance"]

    # A run that did not finish keeps no accuracy, not even one from before it went wrong.
    metrics = found.metrics | floor if result["status"] == "ok" else {}
    result["warnings"] = [in_config_terms(x, optimisation) for x in found.warnings]
    for warning in result["warnings"]:
        say(f"warning: {describe(config)}: {warning}")
    seconds = {
        "run_seconds": time.perf_counter() - start,
        "cpu_seconds": time.process_time() - cpu_start,
    }
    result |= {
        "metrics": metrics | seconds,
        "curves": found.curves,
        "perturbation": found.perturbation,
    }
    return result, unsaved
