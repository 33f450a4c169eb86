"""`fgnn.audit`."""

import html
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, is_dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from torch import nn
from torch_geometric.data import Data

from fgnn.analysis.audit import attack_labels, audits, other_warnings
from fgnn.api import arguments
from fgnn.api.arguments import Defenses, Model
from fgnn.api.running import warn
from fgnn.attacks import (
    PRBCD,
    Attack,
    FeatureAttack,
    MetaPGD,
    Metattack,
    PGDInjection,
    RandomFlips,
    WorstCase,
)
from fgnn.attacks.targeted.base import is_targeted
from fgnn.console import progress
from fgnn.errors import DivergedError, SettingError, check_integer
from fgnn.evaluation import steps
from fgnn.evaluation.compatibility import name_of, review, sets_own_seed
from fgnn.evaluation.filtering import Filter
from fgnn.evaluation.outcome import Findings
from fgnn.evaluation.protocols import Poisoning, Protocol, evade
from fgnn.evaluation.scenario import Scenario
from fgnn.foreign import is_foreign
from fgnn.models import GCN, MLP
from fgnn.models.prepared import Transform
from fgnn.report import html as html_report
from fgnn.report.audit import audit_report, verdict
from fgnn.results.runs import Run
from fgnn.results.settings import Config, shipped_parts
from fgnn.results.store import Result
from fgnn.results.table import runs_table
from fgnn.storage import write_text

# Those of sweeps/audit.yaml.
RATES, RADII, INJECTED = (0.05, 0.1, 0.2), (0.003, 0.01), (20, 60)
ATTACKS = (
    *(RandomFlips(rate) for rate in RATES),
    *(PRBCD(rate, white_box=False) for rate in RATES),
    *(WorstCase(rate) for rate in RATES),
    *(
        FeatureAttack(epsilon=radius, white_box=white_box)
        for radius in RADII
        for white_box in (False, True)
    ),
    *(
        PGDInjection(nodes=nodes, edges=20, steps=100, white_box=white_box, homophily=homophily)
        for nodes in INJECTED
        for white_box, homophily in ((False, 0), (True, 0), (True, 1))
    ),
)
POISONS = Metattack(0.25), MetaPGD(0.1, white_box=False)
CONTROLS = {"gcn": GCN, "mlp": MLP}


@dataclass(frozen=True, repr=False)
class Audit:
    """What `fgnn.audit` found about the model `name`. A notebook shows it as a page."""

    name: str
    results: list[Result]  # as in result.json, for the model and the controls

    @cached_property
    def verdict(self) -> str:
        """In plain words, and then for each threat: is the model more robust than GCN?"""
        return verdict(self.results, self.name)

    @property
    def table(self) -> pd.DataFrame:
        """The model's `accuracy` by `threat`, `attack` and `budget`, beside the controls'.

        Each is a fraction, and the mean over the seeds. An attack that could not run has no row.
        """
        done = [Run(x) for x in self.results if x["status"] == "ok"]
        rows = pd.DataFrame(map(_row, done)).assign(attack=attack_labels(done))
        keys = ["threat", "attack", "budget"]
        table = rows.pivot_table("accuracy", keys, "model", sort=False).rename_axis(columns=None)
        return table.rename(columns={self.name: "accuracy"}).dropna(subset="accuracy").reset_index()

    @property
    def runs(self) -> pd.DataFrame:
        """A row for each run, as from `fgnn.load_results`. `error` says why one has no accuracy."""
        return runs_table(self.results)

    def to_html(self, path: str | Path | None = None) -> str:
        """The audit's page with its plots, which is also written to `path` if there is one."""
        page = html_report.html(audit_report(self.results))
        if path is not None:
            write_text(Path(path), page)
        return page

    def __repr__(self) -> str:
        return f"{self.verdict}\n\n{self.table.to_string(index=False, float_format='%.3f')}"

    def _repr_html_(self) -> str:
        """In a frame, so that the page's styles stay out of the notebook's."""
        style = "width: 100%; height: 40em; border: 0"
        return f'<iframe style="{style}" srcdoc="{html.escape(self.to_html())}"></iframe>'


def audit(
    model: Model,
    data: Data,
    *,
    attacks: Sequence[Attack] | None = None,
    seeds: Sequence[int] | None = None,
    defense: Defenses = None,
    transform: Transform | None = None,
    new_edges: Mapping[str, Any] | None = None,
    device: str | torch.device | None = None,
    **settings: Any,
) -> Audit:
    """Attack `model` in many ways, and compare it with a GCN and an MLP under the same attacks.

    The usual attacks know the test labels, but for the random one and Metattack. An attack that
    cannot run on the model is reported, and the others go on.

    Args:
        model: As for `fgnn.attack`. One that is built here is also poisoned.
        data: As for `fgnn.attack`.
        attacks: In place of the usual ones on edges and features and by injection. All evade.
        seeds: Of the trainings and the attacks: by default 0 to 2, or 0 alone for a trained module.
        defense: As for `fgnn.train`. The controls do not get it.
        transform: As for `fgnn.train`. The controls get the graph without it.
        new_edges: As for `fgnn.attack`.
        device: As for `fgnn.train`.
        **settings: Those of `fgnn.train`, for a model that is built here and for the controls.
    """
    is_trained = isinstance(model, nn.Module)
    training = arguments.check_training(settings, needed=not is_trained)
    seeds = _listed("seeds", ([0] if is_trained else [0, 1, 2]) if seeds is None else seeds)
    plan = [("evasion", x) for x in _listed("attacks", ATTACKS if attacks is None else attacks)]
    plan += [("poisoning", x) for x in POISONS] * (attacks is None and not is_trained)
    for _, attack in plan:
        arguments.check_attack(attack, "attacks")
        if is_targeted(attack):
            raise SettingError(
                f"attacks has {type(attack).__name__} with targets, and an audit compares the "
                "accuracy on all test nodes. Give it to fgnn.attack."
            )
    for seed in seeds:
        check_integer("seeds", seed)
    if is_trained and len(seeds) > 1:
        raise SettingError(
            f"seeds={seeds} would give an interval from one training, as a module is taken as "
            "trained. Give one seed, or give `model` as a function that builds it."
        )

    results: list[Result] = []
    total = len(seeds) * (1 + len(CONTROLS)) * (1 + len(plan))
    with (
        arguments.session(model, data, device, transform, new_edges, is_trained) as setup,
        progress("Audit", total) as advance,
    ):
        plain = replace(setup, preparation=None)
        for seed in seeds:
            subject = arguments.scenario(model, setup, defense, training, seed)
            review(subject[1], subject[0])  # no attack could run on a stored graph
            name = name_of(subject[1])
            name = f"your {name}" if name.lower() in CONTROLS else name
            if results and sets_own_seed(subject[0]):  # its clean run has warned
                break
            victims = {name: subject} | {
                control: arguments.scenario(kind, plain, None, settings, seed)
                for control, kind in CONTROLS.items()
            }
            for victim, (job, bare) in victims.items():
                for result in _results(victim, job, bare, plan):
                    results.append(result | {"id": str(len(results))})
                    advance(len(results), f"run {len(results)} of {total}")
    warn([x for found in audits(list(map(Run, results)), as_one=True) for x in _doubts(found.runs)])
    return Audit(name, results)


def _doubts(runs: pd.DataFrame) -> list[str]:
    """The runs' warnings. A flag is given once for each model, as its numbers vary."""
    flags = {(x.model, name): text for x in runs.itertuples() for name, text in x.run.flags.items()}
    others = [text for run in runs.run for text in other_warnings(run)]
    return [*others, *(f"{model}: {text}" for (model, _), text in flags.items())]


def _listed(argument: str, values: Any) -> list[Any]:
    if not isinstance(values, list | tuple | range) or not values:
        raise SettingError(f"{argument}={values!r} is not allowed: give a list of at least one.")
    return list(values)


def _results(
    name: str, job: Scenario, bare: nn.Module, plan: list[tuple[str, Attack]]
) -> Iterator[Result]:
    """One victim's clean run, whose failure ends the audit, and then each of the `plan`."""
    victim, found = steps.train(job, defend := Filter(job.recipe))
    yield _record(name, job, evade(job, victim, defend, found).findings)
    for stage, attack in plan:
        attacked, ending = replace(job, stage=stage, attack=attack), {}
        try:
            attacked = arguments.with_attack(attacked, bare, attack)
            if stage == "evasion":
                found = evade(attacked, victim, Filter(job.recipe), Findings()).findings
            else:
                found = Poisoning()(attacked).findings
        except SettingError as error:
            found, ending = Findings(), {"status": "not applicable", "error": str(error)}
        except Exception as error:
            status = "diverged" if isinstance(error, DivergedError) else "failed"
            ending = {"status": status, "error": f"{type(error).__name__}: {error}"}
            found = Findings(warnings=[f"{type(attack).__name__} {status} on {name}: {error}"])
        yield _record(name, attacked, found) | ending


def _record(name: str, job: Scenario, found: Findings) -> Result:
    """The run as the command line would store it, as far as the audit's page reads it."""
    dataset, recipe, attack = job.dataset, job.recipe, job.attack
    config = {
        "dataset": {"name": dataset.published or "data"},
        "protocol": {"name": job.stage},
        "attack": {"name": "none"}
        if attack is None
        else {"name": _name(attack), **_settings(attack)},
        "defense": {"name": "+".join(map(_name, recipe.defense.defenses)) or "none"},
        "model": {"name": name},
        "train": vars(recipe.training) if recipe.training else {},
        "seed": recipe.seed,
    }
    data = {"fingerprints": dataset.fingerprints, "generated": dataset.generated}
    return {
        "status": "ok",
        "error": None,
        "warnings": found.warnings,
        "config": config,
        "threat": job.threat.describe(),
        "task": recipe.task.describe(),
        "metrics": found.metrics,
        "perturbation": found.perturbation,
        "provenance": data | {"code": {"protocol": f"v{Protocol.version}"}},
    }


def _name(part: object) -> str:
    kind = type(part).__name__
    return kind if is_foreign(type(part)) else shipped_parts().get(kind, ("", kind))[1]


def _settings(attack: Attack) -> Config:
    known: Config = (
        {x.name: getattr(attack, x.name) for x in fields(attack)} if is_dataclass(attack) else {}
    )
    plain = {key: x for key, x in known.items() if isinstance(x, int | float | str)}
    return plain | {"white_box": attack.sees_victim() or plain.get("white_box")}


def _row(run: Run) -> dict[str, Any]:
    return {
        "threat": "poisoning" if run.is_poisoned else run.threat["kind"],
        "budget": run.budget or 0,
        "model": run.settings["model.name"],
        "accuracy": run.value("test"),
    }
