"""Carry out an audit's plan in this process, and record each run as the command line would."""

import json
import time
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, is_dataclass, replace
from typing import Any

import torch
from torch import nn

from fgnn.api import arguments
from fgnn.api.arguments import Defenses, Model, Setup
from fgnn.attacks import Attack
from fgnn.cache import Entry
from fgnn.console import progress, say
from fgnn.errors import DivergedError, SettingError
from fgnn.evaluation import steps
from fgnn.evaluation.auditing import controls
from fgnn.evaluation.auditing.estimate import estimate
from fgnn.evaluation.auditing.plan import Step
from fgnn.evaluation.auditing.protocols import Audited, AuditedEvasion, AuditedPoisoning
from fgnn.evaluation.compatibility import NeedsAllNodesError, name_of, review
from fgnn.evaluation.filtering import Filter
from fgnn.evaluation.outcome import Findings
from fgnn.evaluation.scenario import Scenario
from fgnn.foreign import is_foreign
from fgnn.metrics import METRICS
from fgnn.models import GCN
from fgnn.results.settings import Config, shipped_parts
from fgnn.results.store import Result
from fgnn.training.victim import Victim

_PROTOCOLS = {"evasion": "audit", "poisoning": "audit_poisoning"}


@dataclass(frozen=True)
class Entrant:
    """A `model` with its `defense`, and its training `settings` unless it comes trained."""

    model: Model
    defense: Defenses = None
    settings: dict[str, Any] | None = field(default_factory=dict)


@dataclass
class _Seed:
    """What the runs of one model share, at one stage and with one seed."""

    name: str
    protocol: Audited
    job: Scenario
    bare: nn.Module
    trained: tuple[Victim, Findings] | None = None


@dataclass(frozen=True)
class Runner:
    """Runs the steps for the `audited` model, fgnn's controls and the user's further `controls`.

    `is_unseen` says that the audited model has not seen the test nodes of the `setup`.
    """

    setup: Setup
    audited: Entrant
    controls: Mapping[str, Model]
    is_unseen: bool

    def run(self, plan: list[Step]) -> list[Result]:
        """The results. Only a failure of the audited model's clean run ends the audit."""
        named = [(step, step.role) for step in plan]
        of_gcn = [replace(step, role="control") for step in plan if step.role == "gcn"]
        named += [(step, name) for name in self.controls for step in of_gcn]
        seeds: dict[tuple[str, Step], _Seed] = {}
        for step, name in named:
            if (key := (name, replace(step, attack=None))) not in seeds:
                seeds[key] = self._prepare(step, name)
        runs = [(step, seeds[name, replace(step, attack=None)]) for step, name in named]
        if not self.setup.dataset.has_graphs:  # no attack could run on a stored graph
            review(runs[0][1].bare, runs[0][1].job)
        due = (x for x in runs if _entry(*x).load() is None)
        say(estimate(runs[0][1].job, [(x.role, replace(y.job, attack=x.attack)) for x, y in due]))
        results: list[Result] = []
        with progress("Audit", len(runs)) as advance:
            for number, (step, shared) in enumerate(runs, 1):
                results.append(self._result(step, shared) | {"id": str(number)})
                advance(number, f"run {number} of {len(runs)}")
        return results

    def _prepare(self, step: Step, name: str) -> _Seed:
        """fgnn's own controls start from a plain GCN, which their protocol replaces."""
        is_audited = step.role == "audited"
        setup = self.setup if is_audited else replace(self.setup, preparation=None)
        entrant = self.audited if is_audited else Entrant(self.controls.get(name, GCN))

        def under(protocol: Audited) -> _Seed:
            drawn = replace(setup, dataset=protocol.draw(setup.dataset, step.seed))
            job, bare = arguments.scenario(
                entrant.model, drawn, entrant.defense, entrant.settings, step.seed, step.stage
            )
            return _Seed(name_of(bare) if is_audited else name, protocol, job, bare)

        if step.stage == "poisoning":
            return under(AuditedPoisoning(step.role))
        protocol = AuditedEvasion(step.role, step.targets, is_unseen=is_audited and self.is_unseen)
        try:
            return under(protocol)
        except NeedsAllNodesError:
            return under(replace(protocol, hides=False))

    def _result(self, step: Step, shared: _Seed) -> Result:
        entry, job = _entry(step, shared), replace(shared.job, attack=step.attack)
        record = _record(shared, job, step.attack, self.setup.dataset.published)
        if stored := entry.load():
            return record | dict(json.loads(bytes(stored["findings"])))
        start = time.perf_counter()
        try:
            found = _findings(step, shared)
        except Exception as error:
            if step.role == "audited" and step.attack is None:
                raise
            return record | _failure(error, step, shared.name)
        measured = {x: getattr(found, x) for x in ("metrics", "curves", "perturbation", "warnings")}
        measured["metrics"] |= {"run_seconds": time.perf_counter() - start}
        entry.save({"findings": json.dumps(measured).encode()})
        return record | measured


def _findings(step: Step, shared: _Seed) -> Findings:
    job, protocol = shared.job, shared.protocol
    if step.attack is not None:
        job = arguments.with_attack(job, shared.bare, step.attack)
    if not isinstance(protocol, AuditedEvasion) or step.role in ("gcn", "floor"):
        return protocol(job).findings
    if shared.trained is None:  # the cache does not keep all that a user's code may train
        victim, found = steps.train(shared.job, Filter(job.recipe))
        shared.trained = victim, found | protocol.examine(shared.job, victim)
    return protocol.attack(job, *shared.trained).findings


def _entry(step: Step, shared: _Seed) -> Entry:
    """Where a run of fgnn's own control is kept. No key can stand for a user's live code."""
    job = shared.job
    if step.role not in ("gcn", "floor") or (step.attack and is_foreign(type(step.attack))):
        return Entry("models/controls", None)
    attack = step.attack and (type(step.attack).__name__, _settings(step.attack, whole=True))
    key = [step.role, step.stage, step.seed, attack, job.dataset.fingerprints, job.recipe.task]
    key += [controls.GRID, controls.TRAINING, job.recipe.device, torch.get_num_threads()]
    return Entry("models/controls", key)


def _failure(error: Exception, step: Step, model: str) -> Result:
    if isinstance(error, SettingError):
        return {"status": "not applicable", "error": str(error)}
    status = "diverged" if isinstance(error, DivergedError) else "failed"
    what = type(step.attack).__name__ if step.attack else "The clean run"
    warnings = [f"{what} {status} on {model}: {error}"]
    return {"status": status, "error": f"{type(error).__name__}: {error}", "warnings": warnings}


def _record(shared: _Seed, job: Scenario, given: Attack | None, published: str | None) -> Result:
    """The run before it is measured, as far as the audit's page reads it."""
    dataset, recipe, attack = job.dataset, job.recipe, job.attack
    config = {
        "dataset": {"name": published or "data"},
        "protocol": {"name": _PROTOCOLS[job.stage], **vars(shared.protocol)},
        "attack": {"name": _name(given), **_settings(attack)} if attack else {"name": "none"},
        "defense": {"name": "+".join(map(_name, recipe.defense.defenses)) or "none"},
        "model": {"name": shared.name},
        "train": vars(recipe.training) if recipe.training else {},
        "metric": next(name for name, x in METRICS.items() if x == recipe.task.metric),
        "seed": recipe.seed,
    }
    data = {"fingerprints": dataset.fingerprints, "generated": dataset.generated}
    return {"status": "ok", "error": None, "warnings": [], "metrics": {}, "perturbation": {}} | {
        "config": config,
        "threat": job.threat.describe(),
        "task": recipe.task.describe(),
        "provenance": data | {"code": {"protocol": f"v{shared.protocol.version}"}},
    }


def _name(part: object) -> str:
    kind = type(part).__name__
    return kind if is_foreign(type(part)) else shipped_parts().get(kind, ("", kind))[1]


def _settings(attack: Attack, whole: bool = False) -> Config:
    """Its plain settings, or if `whole` a text for each, also for a tensor of any length."""
    known: Config = (
        {x.name: getattr(attack, x.name) for x in fields(attack)} if is_dataclass(attack) else {}
    )
    if whole:
        return {key: repr(x.tolist() if hasattr(x, "tolist") else x) for key, x in known.items()}
    plain = {key: x for key, x in known.items() if isinstance(x, int | float | str)}
    return plain | {"white_box": attack.sees_victim() or plain.get("white_box")}
