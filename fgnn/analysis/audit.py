"""Sort an audit's runs by model, threat and attack, and gather their statistics."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from fgnn.analysis import robustness
from fgnn.analysis.robustness import ADAPTIVE, CELL, RANDOM, SEEDS, TRANSFERRED
from fgnn.analysis.summary import average, differences, intervals
from fgnn.results.labels import details, identify, label, label_runs, measure
from fgnn.results.runs import MODELS, VICTIM, Run, natural
from fgnn.results.threats import budget_text

# A mean difference of fewer points than this is taken for noise.
TOLERANCE = 1.0
# One seed gives no interval. A smaller difference than this, in points, may be the seed's doing.
ONE_SEED_POINTS = 2
_KINDS = {"white-box": ADAPTIVE, "black-box": TRANSFERRED, "random": RANDOM}  # by their access
_NOT_EVASION = ("clean", "poisoning")
_FAILED_ASCENT = {"no_gradient", "loss_stalled"}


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
        unshared: Their accuracy under the adaptive attacks that the GCN control did not meet,
            such as the quick one of the (β, T) grid. Nothing below counts these.
        curves: Their accuracy under each other evasion attack, by budget and seed, from budget 0.
        budgets: The budgets of each model and threat.
        worst, areas, weak_attacks, rises, without_adaptive: What the functions of
            `fgnn.analysis.robustness` give for `curves`.
        on_features: The threats that change the features, and so harm the MLP too.
        units: That of each threat's budgets.
    """

    def __init__(self, dataset: str, runs: list[Run]) -> None:
        self.dataset = dataset
        self.runs, self.models = _label_models(_label_attacks(runs))
        self.controls = [label for label, run in self.models.items() if _is_control(run)]
        own = self.runs[self.runs.model.isin(self.models)]
        self.clean = own[own.threat == "clean"]
        self.evasion = own[~own.threat.isin(_NOT_EVASION)]
        poisoned = own[own.threat == "poisoning"]
        self.poisoning = average(poisoned, ["model", "attack", "budget", *SEEDS])
        self.threats = sorted(set(self.evasion.threat))
        adaptive = self.evasion[self.evasion.kind == ADAPTIVE]
        of_gcn = adaptive[adaptive.model == self.control("gcn")]
        extra = adaptive[adaptive.threat.isin(of_gcn.threat) & ~adaptive.attack.isin(of_gcn.attack)]
        self.unshared = average(extra, [*CELL, "attack", *SEEDS])
        shared = self.evasion.drop(extra.index)
        by_threat = shared.groupby(["model", "threat"]).budget
        self.budgets = {key: sorted(set(budgets)) for key, budgets in by_threat}
        self.curves = robustness.from_clean(shared, self.clean)
        self.worst = robustness.worst_case(self.curves)
        self.areas = robustness.areas(self.worst)
        self.weak_attacks = robustness.weak_attacks(self.curves, TOLERANCE)
        self.rises = robustness.rises(self.curves, TOLERANCE)
        self.without_adaptive = set(map(tuple, robustness.without_adaptive(self.curves).to_numpy()))
        self.on_features = {x.threat for x in self.evasion.itertuples() if x.run.attacks_features}
        harmless = set(self.threats) - self.on_features
        self.without_adaptive -= {(self.control("mlp"), x) for x in harmless}
        self.units = dict(zip(self.runs.threat, self.runs.unit, strict=True))

    def budget_text(self, threat: str, budget: float) -> str:
        """A budget with its unit."""
        return budget_text(self.units[threat], budget)

    def control(self, name: str, model: str | None = None) -> str | None:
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

    def poison_gap(self, model: str, other: str, budget: float) -> Any:
        """The same for the worst case over the poisons of one `budget`.

        It is None unless both met an adaptive poison, and have a result for some seed.
        """
        runs = self.poisoning[self.poisoning.budget == budget]
        if not {model, other} <= set(runs.model[runs.is_adaptive & runs.value.notna()]):
            return None
        worst = robustness.worst_case(runs)
        pairs = differences(worst[worst.model == model], worst[worst.model == other], SEEDS)
        return next(intervals(pairs, ["model"]).itertuples(), None)

    def spared(self, model: str, other: str, threat: str) -> list[str]:
        """The attacks of a `threat` that have a result for `other`, and none for `model`."""
        runs = self.poisoning if threat == "poisoning" else self.curves
        runs = runs[runs.value.notna() & (runs.budget > 0)]
        attacks = (
            set(runs.attack[(runs.model == x) & (runs.threat == threat)]) for x in (other, model)
        )
        return sorted(set.difference(*attacks))

    def has_misled(self, model: str, threat: str) -> bool:
        """Whether its gradient made an adaptive attack fail, with no ensemble to fall back on."""
        runs = self.runs[(self.runs.model == model) & (self.runs.threat == threat)]
        adaptive = list(runs.run[runs.is_adaptive & runs.value.notna()])
        has_ensemble = any("member" in run.record.get("perturbation", {}) for run in adaptive)
        return not has_ensemble and any(run.flags.keys() & _FAILED_ASCENT for run in adaptive)

    def missed(self, model: str) -> pd.DataFrame:
        """Where an `unshared` attack leaves less than the worst case, by the points in `value`."""
        own = self.unshared[self.unshared.model == model]
        gaps = average(differences(own, self.worst, [*CELL, *SEEDS]), [*CELL, "attack"])
        return gaps.assign(value=-gaps.value)[gaps.value < -TOLERANCE]

    def below_mlp(self, model: str, threat: str) -> pd.DataFrame:
        """By budget: `model`'s `own` mean worst case, wherever it is below that of the `mlp`."""
        mlp, own = self.control("mlp", model), self.worst_by_budget(model, threat)
        floor = self.worst_by_budget(mlp, threat).reindex(own.index)
        if (
            threat not in self.on_features
        ):  # the MLP reads no edge, so it need not have met the attack
            floor = floor.fillna(self.clean.value[self.clean.model == mlp].mean())
        below = (own.round(1) < floor.round(1)) & (own.index > 0)
        return pd.DataFrame({"own": own, "mlp": floor})[below]


def audits(runs: list[Run], as_one: bool = False) -> Iterator[Audit]:
    """One for each dataset. It takes the clean runs of evasion, and the attacks with a budget.

    Evasion without the test labels is another threat model than attacks with them, and gets an
    audit of its own, unless the runs were made `as_one`, with the same attacks for every model.
    """
    runs = [x for x in runs if (not x.is_poisoned if x.is_clean else x.budget_key)]
    runs = [_without_flags(x) if _cannot_be_harmed(x) else x for x in runs]
    for dataset, own in label_runs(runs).groupby("dataset", sort=False) if runs else []:
        sides = {run: side for run in own.run if (side := _knows_labels(run)) is not None}
        if as_one or len(set(sides.values())) < 2:
            yield Audit(dataset, list(own.run))
            continue
        for side, name in ((True, dataset), (False, f"{dataset}, without the test labels")):
            here = {run.victim() for run in sides if sides[run] == side}
            elsewhere = {run.victim() for run in sides} - here
            kept = [
                x for x in own.run if sides.get(x, side) == side and x.victim() not in elsewhere
            ]
            yield Audit(name, kept)


def other_warnings(run: Run) -> list[str]:
    """A run's warnings but for its flags, as one text, since that is how a CSV export has them."""
    text = " ".join(run.record.get("warnings") or [])
    for sentence in run.flags.values():
        text = text.replace(sentence, "")
    return [" ".join(text.split())] if text.strip() else []


def is_measurable(gap: Any) -> bool:
    """Whether a row of `intervals` differs from 0 by more than the seeds explain."""
    if gap.n > 1:
        return bool(round(abs(gap.mean) - gap.margin, 9) > 0)
    return bool(round(abs(gap.mean), 9) >= ONE_SEED_POINTS)


def attack_labels(runs: list[Run]) -> list[str]:
    """A label names each setting in which attacks of one name and kind differ."""
    named = details(runs, ("attack",), _attack_group)
    kinds = {run: [_kind(run)] * (_kind(run) != RANDOM and not run.is_clean) for run in runs}
    return [label(x.settings["attack.name"], kinds[x] + named[x]) for x in runs]


def _label_attacks(runs: list[Run]) -> pd.DataFrame:
    frame = measure(identify(runs), "test", 100).fillna({"budget": 0})
    threat = frame.threat.mask(frame.stage == "poisoning", "poisoning").mask(
        frame.budget == 0, "clean"
    )
    return frame.assign(threat=threat, kind=frame.access.map(_KINDS), attack=attack_labels(runs))


def _label_models(runs: pd.DataFrame) -> tuple[pd.DataFrame, dict[str, Run]]:
    """Add `model` and `family`, and find the audited models."""
    victims = runs.run.map(Run.victim)
    families = runs.run.map(lambda run: run.victim("solver.beta", "solver.T"))
    # The mere points of a (β, T) grid meet no evasion attack but an adaptive one.
    in_full = ~runs.threat.isin(_NOT_EVASION) & (runs.kind != ADAPTIVE)
    audited = victims.isin(victims[in_full]) | ~families.isin(families[in_full])
    firsts = list(runs.run[audited & ~victims.duplicated()])
    named = details(firsts, VICTIM, lambda run: run.defender)
    models = dict(sorted(((label(x.defender, named[x]), x) for x in firsts), key=_place))
    labels = {run.victim(): name for name, run in models.items()}
    return runs.assign(model=[labels.get(x, x) for x in victims], family=families), models


def _knows_labels(run: Run) -> bool | None:
    """None for the runs that audits with and without the test labels share."""
    is_shared = run.is_clean or _kind(run) == RANDOM or run.is_poisoned
    return run.sees_test_labels or (None if is_shared else False)


def _cannot_be_harmed(run: Run) -> bool:
    """The MLP reads no edge, so an attack on the graph that fails on it is no cause for doubt."""
    return run.is_plain("mlp") and not run.attacks_features


def _without_flags(run: Run) -> Run:
    perturbation = run.record.get("perturbation", {}) | {"flags": {}}
    return Run(run.record | {"warnings": other_warnings(run), "perturbation": perturbation})


def _is_control(run: Run) -> bool:
    return run.is_plain("gcn", "mlp") and "model.checkpoint" not in run.settings


def _attack_group(run: Run) -> tuple[object, ...]:
    return run.is_poisoned, run.is_clean, run.settings["attack.name"], _kind(run)


def _kind(run: Run) -> str:
    return _KINDS[run.threat["access"]]


def _place(model: tuple[str, Run]) -> tuple[object, ...]:
    """A user's model first, then the papers' order, which ends with the controls."""
    name = model[1].settings["model.name"]
    place = list(MODELS).index(name) if name in MODELS else -1
    return name in ("gcn", "mlp"), place, natural(model[0])
