"""Expand a sweep, check every run, skip the finished ones, and launch the rest."""

import os
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, OmegaConf

from fgnn.console import progress, say
from fgnn.errors import DataError, SettingError, check_choice
from fgnn.experiment.config import checks
from fgnn.experiment.config.composer import Composed, Composer
from fgnn.experiment.run.tracking import keeping_backlog
from fgnn.experiment.sweep import grids, launching
from fgnn.experiment.sweep.execution import PlannedRun
from fgnn.results import settings, store
from fgnn.results.settings import Config
from fgnn.results.store import Manifest, Result
from fgnn.storage import cache_folder, remove_leftovers


@dataclass(frozen=True)
class SweepOutcome:
    """A sweep that has ended. A run whose job was lost has no result, and counts as failed."""

    manifest: Manifest
    results: list[Result]
    done: int
    skipped: int
    failed: int
    would_run: list[PlannedRun] | None = None  # only in a dry run


def run_sweep(
    config: DictConfig, overrides: list[str], composer: Composer, command: str
) -> SweepOutcome:
    """Plan a sweep, write its manifest, and execute the runs that are due.

    Args:
        config: Has the sweep's grids in `hydra.sweeper`, and its launcher in `hydra.launcher`.
        overrides: Those of the command line, without Hydra's own.
        composer: Composes each run's configuration.
        command: A token that the sweep's runs share.
    """
    sweep = cast(Config, OmegaConf.to_container(config.hydra.sweeper))
    if settings.split_metrics(sweep["metric"]) != ["test_acc"] and not sweep["name"]:
        sweep["name"] = f"Runs by {sweep['metric']}"  # unnamed sweeps share a table of accuracy
    check_choice("hydra.sweeper.plan", sweep["plan"], (None, "audit"))
    if sweep["plan"]:
        from fgnn.experiment.sweep import auditing  # it imports torch

    expanded = (auditing.expand if sweep["plan"] else grids.expand)(sweep, overrides, composer)
    composed = [composer.compose(lines, number) for number, lines in enumerate(expanded)]
    _check_keys(composed, {composer.parse(line).key_or_group for line in overrides})
    for each in composed:
        checks.check(each.config)
    dry_run = composed[0].config["dry_run"]
    config.output_dir = str(composed[0].config["output_dir"])  # the launcher's logs go there too
    HydraConfig.instance().set_config(config)  # for ${hydra:…} in the launcher's settings
    launching.check(config, dry_run)
    flags = [f"--config-dir={os.path.relpath(x)}" for x in composer.loader.config_dirs]
    manifest = {key: sweep[key] for key in ("name", "title", "paper_table", "metric", "report")}

    with keeping_backlog(config.output_dir, command) as backlog:
        checked = _checked(composed, launching.launcher_name(config) == "slurm", command)
        runs = [
            PlannedRun(x.overrides, x.config, y, sweep["name"], backlog, command)
            for x, y in checked
        ]
        runs = runs if sweep["plan"] else _one_seed_for_checkpoints(runs)
        manifest |= {"arguments": flags + overrides, "runs": [run.expected for run in runs]}
        runs = [x for x in _with_swept(runs) if "status" not in x.expected]  # those that apply
        exported = _exported(sweep["resume"], runs)
        pending = [run for run in runs if run.is_due() and run.expected["id"] not in exported]
        skipped = len(runs) - len(pending)
        say(f"{len(runs)} runs: {skipped} already finished, {len(pending)} to do")
        if sweep["plan"]:
            auditing.announce(pending)
        if dry_run:
            return SweepOutcome(manifest, [], 0, skipped, 0, would_run=pending)
        _write_manifests(manifest)
        statuses = launching.launch(pending, config, composer.loader) if pending else []

    ended = Counter(x.status for x in statuses)
    done, skipped, results = ended["ok"] + ended["diverged"], skipped + ended["skipped"], []
    for run in runs:
        with suppress(DataError):  # its job was lost, and the table shows it as missing
            results.append(exported.get(run.expected["id"]) or store.read_result(run.path))
    return SweepOutcome(manifest, results, done, skipped, len(runs) - done - skipped)


def _exported(file: str | None, runs: list[PlannedRun]) -> dict[str, Result]:
    """By their ids, the finished results in a CSV `file` that make one of the `runs` needless."""
    if file is None:
        return {}
    from fgnn.results.read_csv import read_runs  # it imports pandas

    expected = {x.expected["id"]: x.expected for x in runs if not x.config["rerun"]}
    finished = (x for x in read_runs(Path(file))[0] if x["status"] != "failed")
    known = (x for x in finished if x["id"] in expected)
    return {x["id"]: x for x in known if store.is_same_experiment(x, expected[x["id"]])}


def _write_manifests(manifest: Manifest) -> None:
    """Each `output_dir` gets the list of its own runs, and loses the partial files of old ones."""
    remove_leftovers(cache_folder())
    for folder in {run["config"]["output_dir"] for run in manifest["runs"]}:
        own = [run for run in manifest["runs"] if run["config"]["output_dir"] == folder]
        remove_leftovers(Path(str(folder), "runs"))
        remove_leftovers(Path(str(folder), "sweeps"))
        store.write_manifest(Path(str(folder)), manifest | {"runs": own})


def _check_keys(composed: list[Composed], given: set[str]) -> None:
    """Refuse a key that no run has, and warn of one that all ignore.

    A sweep file's key is let pass if the command line, whose keys are `given`, has chosen its
    component: `attack=none` leaves no run for the file's `attack.knows_labels`.
    """
    for key, error in (composed[0].unknown | composed[0].ignored).items():
        if key not in given and key.partition(".")[0] in given:
            continue
        if all(key in run.unknown for run in composed):
            raise error
        if all(key in run.ignored for run in composed):
            say(f"warning: in every run, {error}")


def _checked(composed: list[Composed], remote: bool, command: str) -> list[tuple[Composed, Result]]:
    """The distinct runs, each with what is known of its result. An idle axis makes duplicates.

    Args:
        composed: The runs' configurations.
        remote: Whether other machines execute the runs, so that this one may lack the device.
        command: A token that the runs share.
    """
    runs: dict[str, tuple[Composed, Result]] = {}
    checked: dict[str, Result] = {}
    composed = list({str(run.config): run for run in reversed(composed)}.values())[::-1]
    with progress("Checking the runs", len(composed)) as advance:
        for count, run in enumerate(composed, 1):
            # The checks build every component, and their outcome is the same for all seeds.
            if (cell := str(run.config | {"seed": None})) not in checked:
                checked[cell] = _check(run, remote, command)
            elif "drawn_from" in checked[cell]["provenance"]["fingerprints"]:
                checked[cell] = _check(run, remote, command)  # each seed has its own targets
            config = checked[cell]["config"] | {key: run.config[key] for key in ("seed", "device")}
            run_id = settings.run_id(config, checked[cell]["provenance"]["fingerprints"])
            runs.setdefault(run_id, (run, checked[cell] | {"id": run_id, "config": config}))
            advance(count, f"{count} of {len(composed)}")
    return list(runs.values())


def _one_seed_for_checkpoints(runs: list[PlannedRun]) -> list[PlannedRun]:
    """More seeds would give an interval from one training."""
    loaded = [run for run in runs if run.expected["config"]["model"].get("checkpoint_hash")]
    if len({run.config["seed"] for run in loaded}) < 2:
        return runs
    seed = loaded[0].config["seed"]
    say(f"model.checkpoint is one training, so it runs with seed={seed} alone.")
    bound = set(map(id, loaded))
    return [run for run in runs if id(run) not in bound or run.config["seed"] == seed]


def _with_swept(runs: list[PlannedRun]) -> list[PlannedRun]:
    """Give each run the overrides that tell it from the others of the same short name."""
    names, shared = [settings.describe(run.config) for run in runs], dict[str, set[str]]()
    for name, run in zip(names, runs, strict=True):
        shared.setdefault(name, set(run.overrides)).intersection_update(run.overrides)
    return [
        replace(run, swept=tuple(x for x in run.overrides if x not in shared[name]))
        for name, run in zip(names, runs, strict=True)
    ]


def _check(run: Composed, remote: bool, command: str) -> Result:
    """The run's `Job.description`, and its `status` if it does not apply."""
    from fgnn.experiment.run.job import Job  # it imports torch, so only after the quick checks

    where = f"In the run: {' '.join(run.overrides)}"
    try:
        job = Job.prepare(run.config | ({"device": "cpu"} if remote else {}), command)
    except SettingError as error:
        raise SettingError(f"{error}\n{where}") from error
    except SystemExit as error:
        raise SettingError(f"A component called sys.exit({error.code!r}).\n{where}") from error
    refusal = {"status": "not applicable", "error": job.not_applicable}
    return job.description | (refusal if job.not_applicable else {})
