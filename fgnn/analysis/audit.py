"""Sort an audit's runs by model, threat and attack, and gather their statistics."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import pandas as pd

from fgnn.analysis import robustness
from fgnn.analysis.outcomes import Outcome, decide
from fgnn.analysis.reasons import TOLERANCE
from fgnn.analysis.robustness import ADAPTIVE, CELL, RANDOM, SEEDS, TRANSFERRED
from fgnn.analysis.summary import average, differences
from fgnn.analysis.targets import with_targets
from fgnn.results.labels import details, identify, label, label_runs, measure
from fgnn.results.runs import MODELS, VICTIM, Run, natural
from fgnn.results.threats import budget_text

PROTOCOLS = ("audit", "audit_poisoning")  # those that can show a lead
CONTROLS = {"gcn": "GCN", "floor": "the floor"}  # the labels of fgnn's own, by their roles
_KINDS = {"white-box": ADAPTIVE, "black-box": TRANSFERRED, "random": RANDOM}  # by their access
_NOT_EVASION = ("clean", "poisoning")
_ORDER = ("clean", "edges", "features", "injection", "poisoning")


class Audit:
    """The evidence on one dataset. Scores are in %.

    A model is one choice of architecture, defence and settings. Its family is all of that but β and
    T, and the other members of a family serve only to compare it with its twin.

    Attributes:
        runs: A row for each run, also those of the families.
        models: The label of each model, in the page's order, and one of its runs.
        controls: The labels of those that the others are compared with.
        metric: The score's name in the results.
        is_transductive: Whether it is of a protocol that trains with the attacked nodes.
        has_graphs: Whether the targets are whole graphs.
        clean: The models' clean runs.
        attacked: Their other runs.
        evasion: Those under attacks on the trained model.
        on_features: The threats that change the features, and so harm the floor too.
        units: That of each threat's budgets.
    """

    def __init__(self, dataset: str, runs: list[Run]) -> None:
        self.dataset, self.metric = dataset, runs[0].record["task"]["metric"]
        self.is_transductive, self.has_graphs = not _can_decide(runs[0]), runs[0].has_graphs
        frame, self.models = _label_models(_label_attacks(runs))
        self.runs = _with_clean(frame)
        self.controls = [label for label, run in self.models.items() if role_of(run) != "audited"]
        own = self.runs[self.runs.model.isin(self.models)]
        self.clean = own[(own.threat == "clean") & (own.stage == "evasion")]
        self.attacked = own[own.threat != "clean"]
        self.evasion = own[~own.threat.isin(_NOT_EVASION)]
        self.threats = sorted(set(self.evasion.threat))
        self.on_features = set(self.evasion.threat[self.evasion.changes_features])
        self.units = dict(zip(self.runs.threat, self.runs.unit, strict=True))

    @cached_property
    def numbered(self) -> list[Run]:
        """The runs of the page's models, each at its number in `frame`."""
        return list(self._in_order.run)

    @cached_property
    def frame(self) -> pd.DataFrame:
        """The tidy one, as `fgnn.analysis.outcomes` describes it."""
        runs = self._in_order
        facts = pd.DataFrame(list(map(_facts, runs.run)), runs.index)
        named = ["model", "role", "threat", "stage", "attack", "kind", "budget", "changes_features"]
        runs = runs[["run", *named, *SEEDS, "status", "clean", "value"]].join(facts)
        return with_targets(runs.assign(metric=self.metric))

    @cached_property
    def _in_order(self) -> pd.DataFrame:
        runs = self.runs[self.runs.model.isin(self.models)]
        places = runs.model.map(list(self.models).index), runs.threat.map(_threat_place)
        runs = runs.assign(first=places[0], second=places[1])
        return runs.sort_values(["first", "second", "threat", "attack", "budget", *SEEDS])

    @cached_property
    def outcomes(self) -> dict[str, dict[str, Outcome]]:
        """By the audited model's label, and then by threat."""
        return decide(self.frame)

    @cached_property
    def poisoning(self) -> pd.DataFrame:
        """The score under attacks before training, by model, attack, budget and seed."""
        poisoned = self.attacked[self.attacked.threat == "poisoning"]
        return average(poisoned, ["model", "attack", "budget", *SEEDS])

    @cached_property
    def unshared(self) -> pd.DataFrame:
        """The adaptive runs that the GCN did not meet, such as the quick ones of a (β, T) grid."""
        adaptive = self.evasion[self.evasion.kind == ADAPTIVE]
        of_gcn = adaptive[adaptive.model == self.control("gcn")]
        return adaptive[adaptive.threat.isin(of_gcn.threat) & ~adaptive.attack.isin(of_gcn.attack)]

    @cached_property
    def curves(self) -> pd.DataFrame:
        """The score under each other evasion attack, by model, budget and seed, from budget 0."""
        return robustness.from_clean(self.evasion.drop(self.unshared.index))

    @cached_property
    def worst(self) -> pd.DataFrame:
        """The lowest of the `curves`."""
        return robustness.worst_case(self.curves)

    @cached_property
    def areas(self) -> pd.DataFrame:
        return robustness.areas(self.worst)

    @cached_property
    def weak_attacks(self) -> pd.DataFrame:
        return robustness.weak_attacks(self.curves, TOLERANCE)

    @cached_property
    def rises(self) -> pd.DataFrame:
        return robustness.rises(self.curves, TOLERANCE)

    @cached_property
    def without_adaptive(self) -> set[tuple[str, str]]:
        """Each model and threat whose worst case lacks an adaptive attack that could harm it."""
        found = set(map(tuple, robustness.without_adaptive(self.curves).to_numpy()))
        return found - {(self.control("floor"), x) for x in set(self.threats) - self.on_features}

    def to_dicts(self) -> Iterator[dict[str, Any]]:
        """For JSON: each audited model with its `outcomes`."""
        for model, found in self.outcomes.items():
            outcomes = {key: x.to_dict() | {"unit": self.units[key]} for key, x in found.items()}
            yield {"dataset": self.dataset, "model": model, "metric": self.metric} | {
                "outcomes": outcomes
            }

    def budget_text(self, threat: str, budget: float) -> str:
        """A budget with its unit."""
        unit = self.units[threat]
        return f"{100 * budget:g}%" if unit.startswith("of ") else budget_text(unit, budget)

    def control(self, role: str) -> str | None:
        """The label of the control with that `role`, if there is one."""
        return next((x for x in self.controls if role_of(self.models[x]) == role), None)

    def missed(self, model: str) -> pd.DataFrame:
        """Where an `unshared` attack leaves less than the worst case, by the points in `value`."""
        own = average(self.unshared[self.unshared.model == model], [*CELL, "attack", *SEEDS])
        gaps = average(differences(own, self.worst, [*CELL, *SEEDS]), [*CELL, "attack"])
        return gaps.assign(value=-gaps.value)[gaps.value < -TOLERANCE]


def audits(runs: list[Run], as_one: bool = False) -> Iterator[Audit]:
    """One for each dataset, metric and protocol. It takes the attacks that have a budget.

    Evasion without the test labels is another threat model than attacks with them, and gets an
    audit of its own, unless the runs were made `as_one`, with the same attacks for every model.
    """
    runs = [x for x in runs if (_is_baseline(x) if x.is_clean else x.budget_key)]
    runs = [_without_flags(x) if _cannot_be_harmed(x) else x for x in runs]
    for dataset, own in _by_page(runs):
        sides = {run: side for run in own if (side := _knows_labels(run)) is not None}
        if as_one or len(set(sides.values())) < 2:
            yield Audit(dataset, own)
            continue
        for side, name in ((True, dataset), (False, f"{dataset}, without the test labels")):
            here = {_victim(run) for run in sides if sides[run] == side}
            elsewhere = {_victim(run) for run in sides} - here
            kept = [x for x in own if sides.get(x, side) == side and _victim(x) not in elsewhere]
            yield Audit(name, kept)


def role_of(run: Run) -> str:
    """`audited`, `gcn`, `floor` or `control`. Under other protocols, the plain GCN and MLP."""
    if _can_decide(run):
        return str(run.settings.get("protocol.role", "audited"))
    if not run.is_plain("gcn", "mlp") or "model.checkpoint" in run.settings:
        return "audited"
    return "gcn" if run.is_plain("gcn") else "floor"


def other_warnings(run: Run) -> list[str]:
    """A run's warnings but for its flags, as one text, since that is how a CSV export has them."""
    text = " ".join(run.record.get("warnings") or [])
    for sentence in run.flags.values():
        text = text.replace(sentence, "")
    return [" ".join(text.split())] if text.strip() else []


def attack_labels(runs: list[Run]) -> list[str]:
    """A label names each setting in which attacks of one name and kind differ."""
    named = details(runs, ("attack",), _attack_group)
    kinds = {run: [_kind(run)] * (_kind(run) != RANDOM and not run.is_clean) for run in runs}
    return [label(x.settings["attack.name"], kinds[x] + named[x]) for x in runs]


def _by_page(runs: list[Run]) -> Iterator[tuple[str, list[Run]]]:
    """A name says the protocol or the metric only where a dataset has several."""
    for dataset, rows in label_runs(runs).groupby("dataset", sort=False) if runs else []:
        pages: dict[tuple[bool, str], list[Run]] = {}
        for run in rows.run:
            pages.setdefault((not _can_decide(run), run.record["task"]["metric"]), []).append(run)
        protocols, metrics = (set(x) for x in zip(*pages, strict=True))
        for (is_transductive, metric), own in sorted(pages.items()):
            name = f"{dataset}, by {metric}" if len(metrics) > 1 else dataset
            yield f"{name}, transductive" if is_transductive and len(protocols) > 1 else name, own


def _label_attacks(runs: list[Run]) -> pd.DataFrame:
    """Budgets in different units cannot be averaged, so each unit is a threat of its own."""
    frame = measure(identify(runs), "test", 100).fillna({"budget": 0})
    threat = frame.threat.mask(frame.stage == "poisoning", "poisoning")
    threat = threat.mask(frame.budget == 0, "clean")
    is_mixed = (frame.unit.groupby(threat).transform("nunique") > 1) & (threat != "clean")
    return frame.assign(
        threat=threat.mask(is_mixed, threat + " (" + frame.unit + ")"),
        kind=list(map(_kind, runs)),
        attack=attack_labels(runs),
        role=list(map(role_of, runs)),
        targets=[run.settings.get("protocol.targets", -1) for run in runs],
        changes_features=[run.attacks_features for run in runs],
    )


def _label_models(runs: pd.DataFrame) -> tuple[pd.DataFrame, dict[str, Run]]:
    """Add `model` and `family`, and find the models of the page."""
    victims = runs.run.map(_victim)
    families = runs.run.map(lambda run: _victim(run, "solver.beta", "solver.T"))
    # The mere points of a (β, T) grid meet no evasion attack but an adaptive one.
    in_full = ~runs.threat.isin(_NOT_EVASION) & (runs.kind != ADAPTIVE)
    shown = victims.isin(victims[in_full]) | ~families.isin(families[in_full])
    firsts = list(runs.run[(shown | runs.run.map(_can_decide)) & ~victims.duplicated()])
    taken = {_name(x) for x in firsts if role_of(x) != "audited" and _can_decide(x)}

    def name(run: Run) -> str:
        return (
            f"your {_name(run)}"
            if role_of(run) == "audited" and _name(run) in taken
            else _name(run)
        )

    named = details(firsts, VICTIM, name)
    models = dict(sorted(((label(name(x), named[x]), x) for x in firsts), key=_place))
    labels = {_victim(run): text for text, run in models.items()}
    return runs.assign(model=[labels.get(x, x) for x in victims], family=families), models


def _with_clean(runs: pd.DataFrame) -> pd.DataFrame:
    """Add the `clean` score: the run's own, or where it has none that of the model's clean run."""
    is_clean, keys = runs.threat == "clean", ["model", *SEEDS]
    known = runs[is_clean & (runs.stage == "evasion")].groupby(keys).value.mean().rename("clean")
    own = measure(runs, "clean_test", 100).value.mask(is_clean, runs.value)
    runs = runs.join(known, keys)
    return runs.assign(clean=own.fillna(runs.clean.mask(runs.run.map(_can_decide))))


def _facts(run: Run) -> dict[str, Any]:
    """What the audit's protocol has found out about the model."""
    notes = run.record.get("perturbation", {})
    reads_edges = notes.get("reads_edges", run.status == "ok" and role_of(run) != "floor")
    exposure = notes.get("exposure", "") if _can_decide(run) else "protocol"
    if "model.checkpoint" in run.settings:
        exposure = " ".join("checkpoint" if x == "trained" else x for x in exposure.split())
    is_limited = (run.threat["kind"] == "edges" or run.has_graphs) and run.threat["constraints"]
    return {
        "flags": " ".join(run.flags),
        "is_ensemble": "member" in notes and run.sees_test_labels and not is_limited,
        "reads_edges": bool(reads_edges),
        "is_one_training": bool(notes.get("is_one_training")),
        "exposure": exposure,
    }


def _name(run: Run) -> str:
    """A user's model or defence goes by its class."""
    if _can_decide(run) and role_of(run) in CONTROLS:
        return CONTROLS[role_of(run)]
    model, plus, defense = run.defender.partition(" + ")
    if model in ("custom", "f_custom"):
        model = _class_of(run, "model.field", "model") or model
    members = [
        _class_of(run, "defense.custom", "defense") or x if x == "custom" else x
        for x in defense.split("+")
    ]
    return model + plus + "+".join(members)


def _class_of(run: Run, *keys: str) -> str | None:
    paths = (run.settings.get(f"{key}._target_") for key in keys)
    return next((path.rpartition(".")[2] for path in paths if path), None)


def _victim(run: Run, *without: str) -> str:
    """fgnn's controls choose their own settings, whatever the run's are."""
    role = role_of(run)
    return role if _can_decide(run) and role in CONTROLS else f"{role} {run.victim(*without)}"


def _can_decide(run: Run) -> bool:
    return run.settings["protocol.name"] in PROTOCOLS


def _is_baseline(run: Run) -> bool:
    """Whether this clean run is one that the attacked ones are compared with."""
    return _can_decide(run) or not run.is_poisoned


def _knows_labels(run: Run) -> bool | None:
    """None for the runs that audits with and without the test labels share."""
    is_shared = run.is_clean or _kind(run) == RANDOM or run.is_poisoned
    return run.sees_test_labels or (None if is_shared else False)


def _cannot_be_harmed(run: Run) -> bool:
    """The floor reads no edge, so an attack on the graph that fails on it is no cause for doubt."""
    return role_of(run) == "floor" and not run.attacks_features


def _without_flags(run: Run) -> Run:
    perturbation = run.record.get("perturbation", {}) | {"flags": {}}
    return Run(run.record | {"warnings": other_warnings(run), "perturbation": perturbation})


def _attack_group(run: Run) -> tuple[object, ...]:
    return run.is_poisoned, run.is_clean, run.settings["attack.name"], _kind(run)


def _kind(run: Run) -> str:
    """A poison that was made for the trained model alone is only transferred to its training."""
    kind = _KINDS[run.threat["access"]]
    return TRANSFERRED if kind == ADAPTIVE and not run.threat["adaptive"] else kind


def _threat_place(threat: str) -> int:
    return [*_ORDER, threat].index(threat)


def _place(model: tuple[str, Run]) -> tuple[object, ...]:
    """A user's model first, then the papers' order, and last the controls."""
    name, roles = model[1].settings["model.name"], ["audited", "control", *CONTROLS]
    place = list(MODELS).index(name) if name in MODELS else -1
    return roles.index(role_of(model[1])), place, natural(model[0])
