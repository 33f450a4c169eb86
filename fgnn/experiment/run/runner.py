"""Carry out one job, and record whatever comes of it."""

import time
import traceback
from pathlib import Path

from fgnn import reads
from fgnn.console import say
from fgnn.errors import DivergedError
from fgnn.evaluation import runtime
from fgnn.evaluation.floor import floor_scores
from fgnn.evaluation.outcome import Findings
from fgnn.evaluation.steps import STABILITY_ADVICE
from fgnn.experiment.config import parts
from fgnn.experiment.config.spelling import in_config_terms, naming_keys
from fgnn.experiment.run import saved, summary
from fgnn.experiment.run.job import Job
from fgnn.experiment.run.provenance import provenance
from fgnn.experiment.run.tracking import Tracker
from fgnn.results import store
from fgnn.results.settings import describe
from fgnn.results.store import Result
from fgnn.storage import DiskFullError
from fgnn.training.loop import Epoch


def run(job: Job, sweep: str | None, backlog: Path) -> tuple[Result, Path, str | None]:
    """Carry out the `job`. Its result is on disk before W&B hears of it.

    Args:
        job: What to run.
        sweep: The name of its sweep.
        backlog: Notes the run if W&B's server misses it.

    Returns:
        The result, its file, and where W&B has it.
    """
    result: Result = job.description | {"status": "ok", "error": None}
    tracker, is_measured = Tracker(result, sweep, backlog), False
    try:
        unsaved = _measure(job, result, tracker)
        is_measured = True
        path = store.write_result(result)
        if unsaved:
            raise unsaved
    except DiskFullError:
        if is_measured:  # a full disk loses no accuracy
            say(summary.one_line(result))
        raise
    finally:
        tracker.finish(result if is_measured else None)
    return result, path, tracker.location


def _measure(job: Job, result: Result, tracker: Tracker) -> DiskFullError | None:
    """Fill in the `result`. Returns the error if the disk had no room for its model or graph."""
    # Before the clocks start, and before a user's protocol can change the data.
    floor = floor_scores(job.dataset, job.recipe.task, job.stage, job.config["kernels"])
    config, start, cpu_start = job.config, time.perf_counter(), time.process_time()
    found, unsaved, since = Findings(), None, len(reads.opened)
    runtime.keep_freed_memory()
    with runtime.configured(config, job.dataset.graph.num_nodes) as device:

        def on_epoch(epoch: Epoch) -> None:
            curves = {"train/loss": epoch.train_loss, "val/loss": epoch.val_loss}
            score = {f"val/{job.recipe.task.metric}": epoch.val_score}
            tracker.log_epoch(epoch.number, curves | score | epoch.diagnostics)

        try:
            with naming_keys(config):
                if job.broken:
                    raise job.broken
                outcome = job.protocol(job, on_epoch)
            found = Findings(warnings=list(job.warnings)) | outcome.findings
            try:
                saved.save_wanted(store.result_path(config, result["id"]).parent, job, outcome)
            except DiskFullError as error:
                unsaved = error
        except DivergedError as error:
            advice = in_config_terms(STABILITY_ADVICE, config, "train")
            result.update(status="diverged", error=f"{error} {advice}")
        except DiskFullError:
            raise
        except (Exception, SystemExit) as error:
            reason = f"{type(error).__name__}: {error}"
            result.update(status="failed", error=reason, traceback=traceback.format_exc())
        result["provenance"] = provenance(device) | result["provenance"]
    result["provenance"]["code"] = parts.with_files(result["provenance"]["code"], config, since)

    # A run that did not finish keeps no accuracy, not even one from before it went wrong.
    metrics = found.metrics | floor if result["status"] == "ok" else {}
    result["warnings"] = [in_config_terms(x, config, "train") for x in found.warnings]
    for warning in result["warnings"]:
        say(f"warning: {describe(config)}: {warning}")
    metrics["run_seconds"] = time.perf_counter() - start
    metrics["cpu_seconds"] = time.process_time() - cpu_start
    result.update(metrics=metrics, curves=found.curves, perturbation=found.perturbation)
    return unsaved
