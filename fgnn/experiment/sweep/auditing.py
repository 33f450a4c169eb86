"""The audit's plan and the command line → the overrides of each run of `+sweeps=audit`."""

from collections.abc import Iterator
from dataclasses import fields, replace
from typing import Any
from uuid import uuid4

from fgnn.attacks import Attack
from fgnn.console import say
from fgnn.data.dataset import Dataset
from fgnn.errors import SettingError
from fgnn.evaluation import compatibility
from fgnn.evaluation.auditing import plan
from fgnn.evaluation.auditing.estimate import estimate
from fgnn.evaluation.scoring import suited_metric
from fgnn.experiment.config import checks, parts
from fgnn.experiment.config.composer import Composer
from fgnn.experiment.run.job import Job
from fgnn.experiment.run.pretrained import Pretrained
from fgnn.experiment.sweep.execution import PlannedRun
from fgnn.experiment.sweep.grids import expand as expand_grids
from fgnn.results.settings import RUNTIME_KEYS, Config, shipped_parts

# Of the command line, only these sections reach a control.
SHARED = ("dataset", "attack", "metric", "sweeps", *(x for x in RUNTIME_KEYS if x != "save"))
CHOICES = ("threats", "controls", "seed")  # they shape the plan, and are no run's overrides
_PROTOCOLS = {"evasion": "audit", "poisoning": "audit_poisoning"}
_STAND_INS = {"gcn": "gcn", "floor": "mlp"}  # the protocol chooses the real ones


def expand(sweep: Config, arguments: list[str], composer: Composer) -> Iterator[list[str]]:
    """Yield the override lines of each run, for each model and dataset of the `arguments`."""
    given: dict[str, list[Any]] = {}
    of_attack, of_victim = list[str](), list[str]()
    for line in arguments:
        override = composer.parse(line)
        if (key := override.key_or_group) in CHOICES:
            value = (
                list(override.sweep_iterator())
                if override.is_sweep_override()
                else override.value()
            )
            given[key] = value if isinstance(value, list) else [value]
        elif _section(line) == "protocol":
            raise SettingError(f"{line} is not allowed: an audit has its own protocols.")
        else:
            (of_attack if _section(line) == "attack" else of_victim).append(line)
    if "threats" in given and any(x.startswith("attack=") for x in of_attack):
        raise SettingError("attack=… takes the place of threats=…: give one of them.")
    for victim in _crossed(sweep["params"], of_victim, composer):
        yield from _runs(victim, of_attack, given, composer)


def announce(due: list[PlannedRun]) -> None:
    """Print how long the runs will take."""
    known: dict[str, Job] = {}
    runs = []
    for run in due:  # the jobs differ in their attacks alone, as far as their time goes
        role = run.config["protocol"]["role"]
        if role not in known:
            known[role] = Job.prepare(run.config | {"device": "cpu"}, run.command)
        runs.append((role, replace(known[role], attack=parts.build_attack(run.config))))
    if runs and not (own := known.get("audited", runs[0][1])).broken:
        say(estimate(own, runs))


def _runs(
    victim: list[str], of_attack: list[str], given: dict[str, list[Any]], composer: Composer
) -> Iterator[list[str]]:
    """Those of one model on one dataset, which the lines of the `victim` choose."""
    config = composer.compose([*victim, "protocol=evasion"]).config
    checks.check(config)
    dataset, checkpoint = parts.build_dataset(config), Pretrained.of(config)
    if config["metric"] == "accuracy" and "metric" not in map(_section, victim):
        victim = [*victim, f"metric={suited_metric(dataset)}"]
    seeds, own = _seeds(given.get("seed"), checkpoint)
    if dataset.has_graphs and checkpoint and "fingerprints" in checkpoint.content:
        own["protocol.is_unseen"] = True  # its run is refused unless it had this split
    if checkpoint is None and not dataset.has_graphs:
        job = Job.prepare(config | {"device": "cpu"}, uuid4().hex[:12])
        if not job.broken and compatibility.has_node_parameters(
            job.recipe.new_model(), dataset.graph
        ):
            own["protocol.hides"] = False

    if any(x.startswith("attack=") for x in of_attack):
        chosen = _crossed({}, of_attack, composer)
        trials = [plan.Trial(x, harms_floor=True) for x in chosen if "attack=none" not in x]
    else:
        trials = [
            replace(trial, attack=lines)
            for trial in plan.default_trials(given.get("threats"), dataset, checkpoint is not None)
            for lines in _crossed(_axes(trial.attack, dataset), of_attack, composer)
        ]
    shared = [x for x in victim if _section(x) in SHARED]
    for step in plan.steps(trials, seeds):
        models = {"audited": victim} if step.role == "audited" else {}
        if step.role in _STAND_INS:
            models = {step.role: [*shared, f"model={_STAND_INS[step.role]}"]}
        yield from (_lines(step, role, lines, own) for role, lines in models.items())
        for name in given.get("controls", []) if step.role == "gcn" else []:
            yield _lines(step, "control", [*shared, f"model={name}"], own)


def _seeds(given: list[int] | None, checkpoint: Pretrained | None) -> tuple[list[int], Config]:
    """The model's seeds, and its protocol's settings. A checkpoint is one training."""
    seeds = list(dict.fromkeys(given or plan.default_seeds(checkpoint is not None)))
    if checkpoint is None:
        return seeds, {}
    if "drawn_from" in checkpoint.content.get("fingerprints", {}):  # its seed has hidden targets
        return [checkpoint.content["config"]["seed"]], {"protocol.is_unseen": True}
    if len(seeds) > 1:
        say(f"model.checkpoint is one training, so it runs with seed={seeds[0]} alone.")
    return seeds[:1], {}


def _lines(step: plan.Step, role: str, model: list[str], own: Config) -> list[str]:
    settings = {"protocol": _PROTOCOLS[step.stage], "protocol.role": role, "seed": step.seed}
    if step.stage == "evasion":
        settings |= {"protocol.targets": step.targets} | (own if role == "audited" else {})
    return [*model, *(step.attack or ["attack=none"]), *(f"{k}={x}" for k, x in settings.items())]


def _axes(attack: Attack, dataset: Dataset) -> Config:
    """The overrides that build `attack`. They name its size, which a dataset's file may set."""
    searching = attack.for_graphs() if dataset.has_graphs else attack
    own = ((x.name, getattr(searching, x.name), x.default) for x in fields(searching))  # type: ignore[arg-type]
    settings = {k: x for k, x, usual in own if x != usual or k in ("nodes", "edges")}
    name = shipped_parts()[type(attack).__name__][1]
    return {"attack": name} | {f"attack.{key}": x for key, x in settings.items()}


def _crossed(axes: Config, arguments: list[str], composer: Composer) -> list[list[str]]:
    """The lines for each point of the `axes`, with those of the command line in their place."""
    return list(expand_grids({"params": axes, "grids": [], "controls": []}, arguments, composer))


def _section(line: str) -> str:
    return line.lstrip("+~").partition("=")[0].partition(".")[0]
