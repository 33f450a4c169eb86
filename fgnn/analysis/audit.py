"""Sort an audit's runs by model, threat and attack, and gather their statistics."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from fgnn.analysis import frontier, robustness
from fgnn.analysis.robustness import ADAPTIVE, RANDOM, SEEDS, TRANSFERRED
from fgnn.analysis.summary import average, differences, intervals
from fgnn.results.labels import details, identify, label, label_runs, measure
from fgnn.results.runs import BUDGETS, MODELS, VICTIM, Run, natural

# A mean difference of fewer points than this is taken for noise.
TOLERANCE = 1.0
# One seed gives no interval. A smaller difference than this, in points, may be the seed's doing.
ONE_SEED_POINTS = 2


class Audit:
    """The evidence on one dataset. Accuracies are in %.

    A model is one choice of architecture, defence and settings. Its family is all of that but β and
    T, and the other members of a family serve only to compare it with its twin.

    Attributes:
        runs: A row for each run, also those of the families.
        models: The label of each audited model, in the page's order, and one of its runs.
        controls: The labels of those that are plain GCN or the MLP, trained by the audit.
        clean: Their clean runs.
        evasion: Their runs under attacks on the trained model.
        poisoning: Their accuracy under attacks before training, by attack, budget and seed.
        curves: Their accuracy under each evasion attack, by budget and seed, from budget 0.
        budgets: The budgets of each model and threat.
        worst, areas, weak_attacks, rises, without_adaptive: What the functions of
            `fgnn.analysis.robustness` give for `curves`.
        grids: The points of the (β, T) grids, under each attack that a family met.
    """

    def __init__(self, dataset: str, runs: list[Run]) -> None:
        self.dataset = dataset
        self.runs, self.models = _label_models(_label_attacks(runs))
        self.controls = [label for label, run in self.models.items() if _is_control(run)]
        own = self.runs[self.runs.model.isin(self.models)]
        self.clean = own[own.threat == "clean"]
        self.evasion = own[own.threat.isin(BUDGETS.values())]
        poisoned = own[own.threat == "poisoning"]
        self.poisoning = average(poisoned, ["model", "attack", "budget", *SEEDS])
        self.threats = sorted(set(self.evasion.threat))
        by_threat = self.evasion.groupby(["model", "threat"]).budget
        self.budgets = {key: sorted(set(budgets)) for key, budgets in by_threat}
        self.curves = robustness.from_clean(self.evasion, self.clean)
        self.worst = robustness.worst_case(self.curves)
        self.areas = robustness.areas(self.worst)
        self.weak_attacks = robustness.weak_attacks(self.curves, TOLERANCE)
        self.rises = robustness.rises(self.curves, TOLERANCE)
        self.without_adaptive = set(map(tuple, robustness.without_adaptive(self.curves).to_numpy()))
        self.grids = frontier.grids(_grid_points(self.runs))

    def control(self, name: str, model: str) -> str | None:
        """The label of the control with that `model.name`, if there is one other than `model`."""
        named = (x for x in self.controls if self.models[x].is_plain(name))
        return next((x for x in named if x != model), None)

    def worst_by_budget(self, model: str | None, threat: str) -> pd.Series:
        """The worst case's mean over the seeds, at each budget that has a result."""
        worst = self.worst[(self.worst.model == model) & (self.worst.threat == threat)]
        return worst.groupby("budget").value.mean().dropna()

    def area_gap(self, model: str, other: str, threat: str) -> Any:
        """One model's area minus the other's, paired by seed, as a row of `intervals`.

        It is None unless both have an area for some seed, over the same budgets.
        """
        areas = self.areas[self.areas.threat == threat]
        pairs = differences(areas[areas.model == model], areas[areas.model == other], SEEDS)
        if pairs.empty or self.budgets[model, threat] != self.budgets[other, threat]:
            return None
        return next(intervals(pairs, ["model"]).itertuples())

    def below_mlp(self, model: str, threat: str) -> pd.DataFrame:
        """By budget: `model`'s `own` mean worst case, wherever it is below that of the `mlp`."""
        mlp, own = self.control("mlp", model), self.worst_by_budget(model, threat)
        floor = self.worst_by_budget(mlp, threat).reindex(own.index)
        if threat != "features":  # the MLP reads no edge, so it need not have met the attack
            floor = floor.fillna(self.clean.value[self.clean.model == mlp].mean())
        below = (own.round(1) < floor.round(1)) & (own.index > 0)
        return pd.DataFrame({"own": own, "mlp": floor})[below]


def audits(runs: list[Run]) -> Iterator[Audit]:
    """One for each dataset. It takes the clean runs of evasion, and the attacks with a budget."""
    runs = [x for x in runs if (not _poisons(x) if x.is_clean else x.budget_key)]
    for dataset, own in label_runs(runs).groupby("dataset", sort=False) if runs else []:
        yield Audit(dataset, list(own.run))


def is_measurable(gap: Any) -> bool:
    """Whether a row of `intervals` differs from 0 by more than the seeds explain."""
    if gap.n > 1:
        return bool(round(abs(gap.mean) - gap.margin, 9) > 0)
    return bool(round(abs(gap.mean), 9) >= ONE_SEED_POINTS)


def _label_attacks(runs: list[Run]) -> pd.DataFrame:
    """A label names each setting in which attacks of one name and kind differ."""
    named = details(runs, ("attack",), _attack_group)
    frame = measure(identify(runs), "test_acc", 100).fillna({"budget": 0})
    frame["threat"] = list(map(_threat, runs))
    frame["kind"] = [_kind(run) for run in runs]
    kinds = {run: [_kind(run)] * (_kind(run) != RANDOM) for run in runs}
    frame["attack"] = [label(x.settings["attack.name"], kinds[x] + named[x]) for x in runs]
    return frame


def _label_models(runs: pd.DataFrame) -> tuple[pd.DataFrame, dict[str, Run]]:
    """Add `model` and `family`, and find the audited models."""
    victims = runs.run.map(Run.victim)
    families = runs.run.map(lambda run: run.victim("solver.beta", "solver.T"))
    # The mere points of a (β, T) grid meet no evasion attack but an adaptive one.
    in_full = runs.threat.isin(BUDGETS.values()) & (runs.kind != ADAPTIVE)
    audited = victims.isin(victims[in_full]) | ~families.isin(families[in_full])
    firsts = list(runs.run[audited & ~victims.duplicated()])
    named = details(firsts, VICTIM, lambda run: run.defender)
    models = dict(sorted(((label(x.defender, named[x]), x) for x in firsts), key=_place))
    labels = {run.victim(): name for name, run in models.items()}
    return runs.assign(model=[labels.get(x, x) for x in victims], family=families), models


def _grid_points(runs: pd.DataFrame) -> pd.DataFrame:
    """A row for each model, attack and seed, with poisoning first."""
    clean = average(measure(runs[runs.threat == "clean"], "val_acc", 100), ["model", *SEEDS])
    points = average(runs[runs.threat != "clean"], ["model", "threat", "attack", "budget", *SEEDS])
    points["evades"] = points.threat != "poisoning"
    points = points.sort_values(["evades", "threat", "attack", "budget"])
    points["attack"] = [
        f"{'evasion' if x.evades else 'poisoning'} by {x.attack} at {x.budget:g}"
        for x in points.itertuples()
    ]
    for key in ("beta", "T"):
        points[key] = [float(run.settings.get(f"solver.{key}", "nan")) for run in points.run]
    return points.join(clean.set_index(["model", *SEEDS]).value.rename("clean"), ["model", *SEEDS])


def _poisons(run: Run) -> bool:
    return bool(run.settings["protocol.name"] == "poisoning")


def _is_control(run: Run) -> bool:
    return run.is_plain("gcn", "mlp") and "model.checkpoint" not in run.settings


def _attack_group(run: Run) -> tuple[object, ...]:
    return _poisons(run), run.is_clean, run.settings["attack.name"], _kind(run)


def _threat(run: Run) -> str:
    return "clean" if not run.budget else "poisoning" if _poisons(run) else BUDGETS[run.budget_key]


def _kind(run: Run) -> str:
    if run.settings.get("attack.white_box"):
        return ADAPTIVE
    return RANDOM if run.settings["attack.name"] == "random" else TRANSFERRED


def _place(model: tuple[str, Run]) -> tuple[object, ...]:
    """A user's model first, then the papers' order, which ends with the controls."""
    name = model[1].settings["model.name"]
    place = list(MODELS).index(name) if name in MODELS else -1
    return name in ("gcn", "mlp"), place, natural(model[0])
