"""`fgnn.audit`."""

import html
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from torch import Tensor, nn
from torch_geometric.data import Data

from fgnn.analysis import audit as analysis
from fgnn.analysis.floor import Floors
from fgnn.analysis.outcomes import Outcome
from fgnn.api import arguments
from fgnn.api.arguments import Defenses, Model, Setup
from fgnn.api.audit_runs import Entrant, Runner
from fgnn.api.graphs import with_training
from fgnn.api.running import warn
from fgnn.attacks import Attack
from fgnn.attacks.base import threat_of
from fgnn.attacks.target import Target
from fgnn.attacks.targeted.base import is_targeted
from fgnn.data.collection import is_collection
from fgnn.data.dataset import Dataset
from fgnn.errors import SettingError, check_integer
from fgnn.evaluation.auditing import plan
from fgnn.evaluation.scoring import suited_metric, task_for
from fgnn.models.prepared import Transform
from fgnn.report import html as html_report
from fgnn.report.audit.page import pages
from fgnn.report.audit.verdicts import verdict_on, who_knew_labels
from fgnn.results.runs import Run
from fgnn.results.store import Result
from fgnn.results.table import runs_table
from fgnn.storage import write_text

_COLUMNS = {"GCN": "gcn", "the floor": "mlp"}  # of `Audit.table`
_RESERVED = {*_COLUMNS, *_COLUMNS.values(), "threat", "attack", "budget", "score", "accuracy"}


@dataclass(frozen=True, repr=False)
class Audit:
    """What `fgnn.audit` found. A notebook shows it as a page."""

    results: list[Result]  # as in result.json, for the model and the controls

    @cached_property
    def _evidence(self) -> analysis.Audit:
        (found,) = analysis.audits(list(map(Run, self.results)), as_one=True)
        return found

    @property
    def name(self) -> str:
        """The model's, as the verdict and the page have it."""
        return next(iter(self._evidence.outcomes))

    @property
    def outcomes(self) -> dict[str, Outcome]:
        """For each threat: `outcome`, which is more, less, same or undecided, and its `reasons`."""
        return self._evidence.outcomes[self.name]

    @property
    def verdict(self) -> str:
        """The `outcomes` in words."""
        return f"{verdict_on(self.name, self._evidence)}\n{who_knew_labels(self._evidence)}"

    @property
    def frame(self) -> pd.DataFrame:
        """What the `outcomes` are decided from: a row for each target of each run."""
        return self._evidence.frame

    @property
    def table(self) -> pd.DataFrame:
        """The model's `score` and `accuracy` by `threat`, `attack` and `budget`.

        Beside them are the controls' scores, with the floor's as `mlp`. Each is a fraction, and the
        mean over the seeds. An attack that could not run has no row.
        """
        runs, keys = self._evidence.runs.query("status == 'ok'"), ["threat", "attack", "budget"]
        runs = runs.replace({"threat": {"clean": "none"}})
        stages = set(runs.stage[(runs.model == self.name) & (runs.threat != "none")])
        if (stage := "poisoning" if stages == {"poisoning"} else "evasion") == "poisoning":
            runs = runs[runs.stage == stage]  # its clean scores are of other nodes
        is_clean, is_floor = runs.threat == "none", runs.role == "floor"
        # A control's clean score is that of its first threat, as the GCN is tuned for each.
        first = runs[runs.threat == runs.groupby("model").threat.transform("first")]
        first = first[(first.stage == stage) | ~is_floor[first.index]]
        clean = first.assign(threat="none", attack="none", budget=0.0, value=first.clean)
        table = pd.concat([clean, runs[~is_clean]]).pivot_table("value", keys, "model", sort=False)
        own = runs[runs.model == self.name]
        own = own.assign(accuracy=[run.value("test_acc") for run in own.run]).groupby(keys)
        floors = runs[is_clean & is_floor].groupby("stage").value.mean()
        unharmed = own.stage.first().map(floors).mask(own.changes_features.any())
        table = table.dropna(subset=self.name).fillna({"the floor": unharmed}) / 100
        table.insert(1, "accuracy", own.accuracy.mean())
        table = table.rename(columns=_COLUMNS | {self.name: "score"})
        return table.rename_axis(columns=None).reset_index()

    @property
    def runs(self) -> pd.DataFrame:
        """A row for each run, as from `fgnn.load_results`. `error` says why one has no score."""
        return runs_table(self.results)

    def to_html(self, path: str | Path | None = None) -> str:
        """The audit's page with its plots, which is also written to `path` if there is one."""
        return _written(html_report.html(list(pages([self._evidence], [], Floors()))), path)

    def to_json(self, path: str | Path | None = None) -> str:
        """The `outcomes` as `fgnn report --format json` has them, also written to a `path`."""
        return _written(json.dumps(list(self._evidence.to_dicts()), indent=1) + "\n", path)

    def __repr__(self) -> str:
        return f"{self.verdict}\n\n{self.table.to_string(index=False, float_format='%.3f')}"

    def _repr_html_(self) -> str:
        """In a frame, so that the page's styles stay out of the notebook's."""
        style = "width: 100%; height: 40em; border: 0"
        return f'<iframe style="{style}" srcdoc="{html.escape(self.to_html())}"></iframe>'


def audit(
    model: Model,
    data: Any,
    *,
    trained_on: Any = None,
    threats: Sequence[str] | None = None,
    attacks: Sequence[Attack] | None = None,
    controls: Mapping[str, Model] | None = None,
    metric: str | None = None,
    seeds: Sequence[int] | None = None,
    defense: Defenses = None,
    transform: Transform | None = None,
    new_edges: Mapping[str, Any] | None = None,
    device: str | torch.device | None = None,
    **settings: Any,
) -> Audit:
    """Decide for each threat whether `model` is more robust than a tuned GCN.

    The attacker sees each model and knows the labels. Under evasion it attacks test nodes that
    training has not seen. An attack that cannot run on the model is reported, and the others go on.

    Args:
        model: As for `fgnn.attack`. One that is built here is also poisoned.
        data: As for `fgnn.attack`. Graphs in one sequence are split 80/10/10, as the controls need
            some to train on. Of (train, val, test), a trained model must not have seen the last.
        trained_on: The first graph of `fgnn.holdout`, if the model has seen no other. Without it,
            a module that comes trained cannot be `more`.
        threats: Some of `edges`, `features`, `injection` and `poisoning`. By default all. A set
            of graphs has the first two.
        attacks: In place of the `threats` and their attacks. All evade.
        controls: Further models to beat, by name: a class or function that builds each.
        metric: As for `fgnn.attack`. By default, imbalanced classes are not scored by accuracy.
        seeds: Of the trainings, targets and attacks: by default 0 to 4, or 0 for a trained module.
        defense: As for `fgnn.train`. The controls do not get it.
        transform: As for `fgnn.train`. The controls get the graph without it.
        new_edges: As for `fgnn.attack`.
        device: As for `fgnn.train`.
        **settings: Those of `fgnn.train`, for a model that is built here. The controls have theirs.
    """
    is_trained = isinstance(model, nn.Module)
    training = arguments.check_training(settings, needed=not is_trained)
    seeds = _checked_seeds(plan.default_seeds(is_trained) if seeds is None else seeds, is_trained)
    if threats is not None and attacks is not None:
        raise SettingError("`attacks` takes the place of `threats`: give one of them.")
    _check_controls(controls := {} if controls is None else controls)
    if trained_on is not None and is_collection(data):
        data = with_training(data, trained_on)
    given = model, data, device, transform, new_edges, is_trained, metric
    with arguments.session(*given, has_controls=True) as setup:
        if metric is None and (setup.graphs or data.get("metric") is None):
            setup = replace(setup, task=task_for(suited_metric(setup.dataset), setup.dataset))
        if trained_on is not None and not setup.graphs:
            setup = replace(setup, dataset=_with_unseen_tests(setup.dataset, data, trained_on))
        is_unseen = trained_on is not None or bool(
            is_trained and setup.graphs and setup.graphs.is_split
        )
        trials = _trials(threats, attacks, setup, is_trained)
        runner = Runner(setup, Entrant(model, defense, training), controls, is_unseen)
        found = Audit(runner.run(list(plan.steps(trials, seeds))))
    warn(_doubts(found._evidence.runs))
    return found


def _trials(
    threats: Sequence[str] | None, attacks: Sequence[Attack] | None, setup: Setup, is_trained: bool
) -> list[plan.Trial]:
    if attacks is None:
        chosen = None if threats is None else _listed("threats", threats)
        return plan.default_trials(chosen, setup.dataset, is_trained)
    trials = []
    for attack in _listed("attacks", attacks):
        arguments.check_attack(attack, "attacks")
        searching = attack.for_graphs() if setup.dataset.has_graphs else attack
        if is_targeted(searching):
            raise SettingError(
                f"attacks has {type(attack).__name__} with targets, and an audit draws its own. "
                "Give it to fgnn.attack."
            )
        changes = threat_of(searching, Target.of(setup.dataset)).changes
        trials.append(plan.Trial(attack, harms_floor="features" in changes))
    return trials


def _with_unseen_tests(dataset: Dataset, data: Data, trained_on: Data) -> Dataset:
    """`dataset` with only those test nodes that `trained_on` lacks."""
    remedy = (
        "Give the first graph of `training, data = fgnn.holdout(data)`, with the second as data."
    )
    seen = trained_on.get("n_id") if isinstance(trained_on, Data) else None
    if not isinstance(seen, Tensor) or len(seen) != trained_on.num_nodes:
        raise SettingError(f"`trained_on` has no n_id that says which nodes it has. {remedy}")
    ids = data.n_id.cpu() if "n_id" in data else torch.arange(dataset.graph.num_nodes)
    if not torch.isin(seen := seen.cpu(), ids).all():
        raise SettingError(f"`trained_on` has nodes that data has not. {remedy}")
    test = dataset.split.test
    if not torch.isin((~torch.isin(ids, seen)).nonzero().flatten(), test).all():
        raise SettingError(
            f"`trained_on` lacks other nodes than test nodes, as a mini-batch would. {remedy}"
        )
    if not len(unseen := test[~torch.isin(ids[test], seen)]):
        raise SettingError(
            f"`trained_on` has all test nodes, so none is new to the model. {remedy}"
        )
    if len(unseen) == len(test):
        return dataset
    return replace(dataset, split=replace(dataset.split, test=unseen), published=None)


def _checked_seeds(seeds: Any, is_trained: bool) -> list[int]:
    for seed in _listed("seeds", seeds):
        check_integer("seeds", seed)
    if is_trained and len(seeds) > 1:
        raise SettingError(
            f"seeds={seeds} would pass one training for several, as a module is taken as trained. "
            "Give one seed, or give `model` as a function that builds it."
        )
    return list(dict.fromkeys(seeds))


def _check_controls(controls: Any) -> None:
    example = "as in {'RUNG': fgnn.models.RUNG}"
    if not isinstance(controls, Mapping) or not all(isinstance(x, str) and x for x in controls):
        raise SettingError(f"`controls` is a dictionary by name, {example}.")
    for name, model in controls.items():
        if name in _RESERVED:
            raise SettingError(f"`controls` has the name {name!r}, which is taken. Choose another.")
        if isinstance(model, nn.Module):
            raise SettingError(
                f"The control {name} comes trained, and so may have seen the targets. Give a class "
                f"or function that builds it, {example}."
            )


def _listed(argument: str, values: Any) -> list[Any]:
    if not isinstance(values, list | tuple | range) or not values:
        raise SettingError(f"{argument}={values!r} is not allowed: give a list of at least one.")
    return list(values)


def _doubts(runs: pd.DataFrame) -> list[str]:
    """The runs' warnings. A flag is given once for each model, as its numbers vary."""
    flags = {(x.model, name): text for x in runs.itertuples() for name, text in x.run.flags.items()}
    others = [text for run in runs.run for text in analysis.other_warnings(run)]
    return [*others, *(f"{model}: {text}" for (model, _), text in flags.items())]


def _written(text: str, path: str | Path | None) -> str:
    if path is not None:
        write_text(Path(path), text)
    return text
