"""The audit's rules: is a model more robust than its controls?

All is decided from one DataFrame, with a row for each target of each run. A run that stored no
targets has one row. Scores are in %.

    run                   A number for each run
    model, role           A label; and `audited`, `gcn`, `floor` or `control`
    threat, stage         The first is `clean` without an attack
    attack, kind, budget  A label; `adaptive`, `transferred` or `random`; and its size
    is_ensemble           Whether the attack is one, knows the labels, and may flip any edge
    changes_features      Whether the attack does, and so can harm a model that reads no edge
    seed, split_seed, targets    The last is the seed that drew the targets
    status, flags         The second has the names of the signs that the attack has failed
    metric, constant      The score's name, and what a constant answer gets
    clean, value          The score before the attack and under it. NaN without a result
    reads_edges, is_one_training    Of the model
    exposure              What of it the attack may not reach: keys of `EXPOSURES`
    node, clean_share, share        The target, and its `shares` in the two scores
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from fgnn.analysis.gaps import Gap, gap
from fgnn.analysis.robustness import ADAPTIVE, SEEDS

OUTCOMES = MORE, LESS, SAME, UNDECIDED = "more", "less", "same", "undecided"
ALPHA = 0.05  # shared among the models that are judged together
# In points: a sanity check forgives the first, and less than the second counts as nothing.
TOLERANCE, NEGLIGIBLE = 1.0, 2.0

EXPOSURES = {
    "trained": "It came trained, and may remember its answers for the targets. Give a function "
    "that builds it. Or train it on the first graph of `training, data = fgnn.holdout(data)`, and "
    "audit it with trained_on=training.",
    "checkpoint": "Its checkpoint may have seen the targets, and so remember its answers for them. "
    "Leave out model.checkpoint, or train that under protocol=holdout.",
    "pretrained": "Its builder gives the same weights for every seed, or a model that answers well "
    "untrained, so it may bring what it has learnt of the targets. Let it draw fresh weights, with "
    "no torch.manual_seed, or train that part on the first graph of fgnn.holdout(data), and give "
    "trained_on.",
    "attribute": "It reads an attribute of the nodes beside x, which no attack changes and no "
    "control gets. Put that into data.x, or derive it from the graph in `transform`.",
    "random": "It answers at random, which undoes a finely aimed attack but stops no attacker who "
    "asks again. Let it answer alike each time, or use the defence smoothing.",
    "new_edges": "`new_edges` limits the attack on it, and not that on the controls. Leave that "
    "out, so that the attacker chooses what an added edge carries.",
    "repeated_edges": "The data repeats many edges, so an added one counts less for it "
    "than for the controls. Give data.coalesce().",
    "per_node": "It has parameters for each node, which keep what the clean graph has taught them "
    "of the targets. Let it compute all from the features and the edges.",
    "copies": "Many test graphs are copies of those for training or validation, so it may remember "
    "its answers for them. Leave the copies out of one part.",
    "own_training": "Its loss, defence or teacher acts in training in ways that the poison may not "
    "follow. Attack it with a poison of your own, by fgnn.attack.",
    "protocol": "This protocol cannot show a lead: the GCN is untuned, and under evasion the model "
    "was trained with the attacked nodes in its graph. Run +sweeps=audit.",
}
_OF_ADDED_EDGES = {"new_edges", "repeated_edges"}  # no concern under an attack on the features


@dataclass(frozen=True)
class Outcome:
    """A model against a control, under one threat. Scores are in %, and gaps in points.

    Attributes:
        outcome: `more`, `less`, `same` or `undecided`.
        control: The label of the control that has decided it.
        why: A sentence or two for each reason, by its code.
        attacked: The model's score minus the control's, under the worst attack at each of the
            `budgets`, as the mean over those. None without a result for both.
        clean: The same before the attack.
        loss: What the attack takes from the model, minus what it takes from the control.
        scores: The model's, before the attack and under it.
        control_scores: The control's.
        budgets: Those that both have met.
        seeds: How many the intervals rest on.
        others: The outcomes against the other controls.
    """

    outcome: str
    control: str
    why: dict[str, str]
    attacked: Gap | None = None
    clean: Gap | None = None
    loss: Gap | None = None
    scores: tuple[float, float] | None = None
    control_scores: tuple[float, float] | None = None
    budgets: tuple[float, ...] = ()
    seeds: int = 0
    others: tuple["Outcome", ...] = field(default=(), repr=False)

    @property
    def gap(self) -> float | None:
        """The lead under attack."""
        return None if self.attacked is None else self.attacked.mean

    @property
    def interval(self) -> tuple[float, float] | None:
        """That of the `gap`."""
        return _interval(self.attacked)

    @property
    def reasons(self) -> list[str]:
        """Why it is this outcome, and what to do about it."""
        return list(self.why.values())

    def to_dict(self) -> dict[str, Any]:
        """As plain values, for JSON."""
        plain: dict[str, Any] = {"outcome": self.outcome, "control": self.control}
        for prefix, x in (("", self.attacked), ("clean_", self.clean), ("loss_", self.loss)):
            plain |= {f"{prefix}gap": x and x.mean, f"{prefix}interval": _interval(x)}
        plain |= {x: getattr(self, x) for x in ("scores", "control_scores", "budgets", "seeds")}
        plain["reasons"] = [{"code": code, "text": text} for code, text in self.why.items()]
        return plain | {"others": [x.to_dict() for x in self.others]}


def decide(frame: pd.DataFrame) -> dict[str, dict[str, Outcome]]:
    """For each audited model, the outcome under each threat that it has met."""
    audited = frame[frame.role == "audited"]
    level = confidence(frame)
    return {
        model: {
            threat: _decide(frame, rows, level)
            for threat, rows in own[own.threat != "clean"].groupby("threat", sort=False)
        }
        for model, own in audited.groupby("model", sort=False)
    }


def confidence(frame: pd.DataFrame) -> float:
    """The level of each interval, after Bonferroni's correction for the audited models."""
    return 1 - ALPHA / max(1, int(frame.model[frame.role == "audited"].nunique()))


def worst_runs(rows: pd.DataFrame) -> pd.DataFrame:
    """Of one model's `rows` under one threat, the lowest run's for each seed and budget."""
    runs = rows.drop_duplicates("run").dropna(subset="value").sort_values("value", kind="stable")
    return rows[rows.run.isin(runs.drop_duplicates([*SEEDS, "budget"]).run)]


class _Comparison:
    """Two models' rows under one threat, on the seeds and budgets at which both have a result.

    A model that was trained once meets each of the other's seeds on the same targets.
    """

    def __init__(self, own: pd.DataFrame, other: pd.DataFrame, level: float) -> None:
        self.model, self.control = own.model.iloc[0], other.model.iloc[0]
        has_one_seed = own.seed.nunique() == 1
        if has_one_seed:
            own = own.drop(columns="seed").merge(other[SEEDS].drop_duplicates())
            own["run"] = own.run * (own.seed.max() + 1) + own.seed
        self.budgets = sorted(set(own.budget[own.value.notna()]) & set(other.budget))
        sides = [x[x.budget.isin(self.budgets)] for x in (own, other)]
        numbers = pd.concat(sides)[SEEDS].groupby(SEEDS).ngroup().to_numpy()
        parts = zip(sides, np.split(numbers, [len(sides[0])]), strict=True)
        sides = [x.assign(draw=draws) for x, draws in parts]  # a number for the three seeds
        shared = set(sides[0].draw) & set(sides[1].draw)
        self.runs = [x[x.draw.isin(shared) & ~x.run.duplicated()] for x in sides]
        whole = set.intersection(*(_whole_draws(x, len(self.budgets)) for x in self.runs))
        self.seeds = len(whole)
        if not whole:
            return
        self.worst = [worst_runs(x[x.draw.isin(whole)]) for x in sides]
        clean, attacked = (self._tables(x) for x in ("clean_share", "share"))
        losses = [x - y for x, y in zip(clean, attacked, strict=True)]
        once = has_one_seed or bool(own.is_one_training.any())
        self.clean, self.attacked, self.loss = (
            gap(first, second, once, level) for first, second in (clean, attacked, losses)
        )
        self.scores = [(_mean(x), _mean(y)) for x, y in zip(clean, attacked, strict=True)]
        self.constant = self.worst[0].constant.mean()
        self.sampling_error = np.nan_to_num(clean[0].mean().sem())  # of the model's clean score

    def _tables(self, share: str) -> list[pd.DataFrame]:
        """For each side, [seeds, nodes]: the mean over the budgets."""
        has_nodes = all((x.node >= 0).all() for x in self.worst)
        sides = self.worst if has_nodes else (x.assign(node=-1) for x in self.worst)
        return [x.groupby(["draw", "node"])[share].mean().unstack() for x in sides]

    def outcome(self, outcome: str, why: dict[str, str]) -> Outcome:
        gaps, (own, other) = (self.attacked, self.clean, self.loss), self.scores
        budgets = tuple(map(float, self.budgets))
        return Outcome(outcome, self.control, why, *gaps, own, other, budgets, self.seeds)


def _decide(frame: pd.DataFrame, own: pd.DataFrame, level: float) -> Outcome:
    """`more` has to hold against every control."""

    def against(role: str) -> list[_Comparison]:
        rivals = frame[frame.role == role].groupby("model", sort=False)
        met = [rows for _, x in rivals if len(rows := _under_threat(x, own))]
        return [_Comparison(own, rows, level) for rows in met]

    gcn, floor = (next((x for x in against(y) if x.seeds), None) for y in ("gcn", "floor"))
    reads_edges = own.reads_edges.any()
    if gcn is None or (first := gcn if reads_edges else floor) is None:
        return _without_result("GCN" if gcn is None else "the floor")
    obstacles = dict(_obstacles(gcn))
    codes = set(" ".join(own.exposure.unique()).split())
    codes -= _OF_ADDED_EDGES if own.threat.iloc[0].startswith("features") else set()
    barred = {code: text for code, text in EXPOSURES.items() if code in codes}
    if not reads_edges and gcn.attacked.is_negative:  # the floor falls to features, too
        barred["below_gcn"] = "It keeps less under attack than a plain GCN does. Add a defence."
    compared = [first, *(against("control") if reads_edges else [])]
    found = [_judge(x, obstacles, barred, floor) for x in compared]
    order = [LESS, UNDECIDED, SAME, MORE]
    deciding, *others = sorted(found, key=lambda x: (order.index(x.outcome), x.gap or 0))
    notes = _below_floor(floor) if reads_edges else _without_edges(deciding.control)
    return replace(deciding, why=deciding.why | notes, others=tuple(others))


def _under_threat(rows: pd.DataFrame, own: pd.DataFrame) -> pd.DataFrame:
    """A control's `rows` under the threat of `own`. Where that cannot harm it, the clean ones."""
    first = own.iloc[0]
    if (rows.role != "floor").any() or first.changes_features:
        return rows[rows.threat == first.threat]
    clean = rows[(rows.threat == "clean") & (rows.stage == first.stage)]
    clean = clean.drop(columns="budget").merge(own[["budget"]].drop_duplicates(), how="cross")
    return clean.assign(run=clean.groupby(["run", "budget"]).ngroup())


def _judge(
    pair: _Comparison,
    obstacles: dict[str, str],
    barred: dict[str, str],
    floor: _Comparison | None,
) -> Outcome:
    """The outcome against one control.

    Args:
        pair: The model and the control.
        obstacles: Why this threat ranks nothing, if so.
        barred: Why the model cannot be `more`, if so.
        floor: The model and the floor.
    """
    if not pair.seeds:
        return _without_result(pair.control)
    if np.isnan(pair.attacked.margin):
        obstacles = obstacles | {"one_seed": "One seed gives no interval. Give more seeds."}
    if obstacles:
        return pair.outcome(UNDECIDED, obstacles | barred)
    if pair.attacked.is_negative:
        if doubts := dict(_failed_attacks(pair, 1)):
            return pair.outcome(UNDECIDED, doubts | barred)
        return pair.outcome(LESS, _why_less(pair))
    doubts = dict(_failed_attacks(pair, 0))
    if pair.attacked.is_positive and pair.loss.is_negative:
        doubts = (doubts | barred) or _single_attack(pair) or _no_gain_from_edges(floor, pair)
        text = "It keeps more under attack, and loses less."
        if _is_poisoned(pair.runs[0]):
            text += " The poison is a short search by its gradient: confirm this with WorstCase."
        return pair.outcome(UNDECIDED, doubts) if doubts else pair.outcome(MORE, {"lead": text})
    if not (pair.attacked.mean > 0 and doubts):  # of the others, only a missing attack matters
        both = doubts | dict(_failed_attacks(pair, 1))
        doubts = {code: text for code, text in both.items() if code == "not_adaptive"}
    if doubts:
        return pair.outcome(UNDECIDED, doubts | barred)
    if pair.attacked.margin > (loss := pair.scores[1][0] - pair.scores[1][1]) > NEGLIGIBLE:
        text = (
            f"The noise is larger than the {loss:.1f} points that {pair.control} loses, so even a "
            "perfect defence could not show. Give more seeds, or more test nodes."
        )
        return pair.outcome(UNDECIDED, {"too_noisy": text} | barred)
    return pair.outcome(SAME, _why_same(pair) | barred)


def _obstacles(gcn: _Comparison) -> Iterator[tuple[str, str]]:
    """Why the threat ranks nothing, from the model's comparison with the GCN."""
    (clean, attacked), (gcn_clean, gcn_attacked) = gcn.scores
    if round(clean - 2 * gcn.sampling_error - gcn.constant, 9) <= 0:
        yield (
            "constant",
            f"Its clean score of {clean:.1f} is not measurably better than a constant answer's "
            f"{gcn.constant:.1f}. Train it until it is, and then audit it.",
        )
    if gcn_clean - gcn_attacked < NEGLIGIBLE:
        yield (
            "idle_attack",
            f"The attacks take only {gcn_clean - gcn_attacked:z.1f} points from {gcn.control}, so "
            "they test nothing. Give budgets that change this data, as the default attacks do if "
            "it has edges and features that vary.",
        )
    elif max(attacked, gcn_attacked) < NEGLIGIBLE:
        yield "wiped_out", f"The attacks take it and {gcn.control} to zero. Give smaller budgets."


def _failed_attacks(pair: _Comparison, side: int) -> Iterator[tuple[str, str]]:
    """Signs that the worst case of one `side`, 0 for the model and 1 for the control, is higher."""
    runs, name = pair.runs[side], (pair.model, pair.control)[side]
    if not (runs.reads_edges.any() or runs.changes_features.any() or _is_poisoned(runs)):
        return
    too_high = f"so the score of {name} is probably too high."
    adaptive = runs[(runs.kind == ADAPTIVE) & runs.value.notna()]
    if set(adaptive.budget) != set(pair.budgets):
        remedy = "Use an attack that is made for the model and runs on it"
        yield "not_adaptive", f"No adaptive attack could be run, {too_high} {remedy}."
    lost = runs.attack[runs.value.isna() & (runs.status != "not applicable")]
    decisive = set(pair.worst[1 - side].attack) - {"none"}
    if spared := sorted({*lost, *decisive - set(runs.attack[runs.value.notna()])}):
        remedy = "The runs' errors say why; mend that, and repeat the audit"
        yield "spared", f"Results of {', '.join(spared)} are missing, {too_high} {remedy}."
    if flags := sorted(set(" ".join(runs["flags"]).split())):
        remedy = "Let gradients reach its features and edge_weight, or give it a soften()"
        yield "flagged", f"The attack raised the flag {', '.join(flags)}, {too_high} {remedy}."
    means = runs.groupby(["kind", "attack", "budget"])[["clean", "value"]].mean()
    lowest = means.value.groupby(["kind", "budget"]).min().unstack("kind")
    if ADAPTIVE in lowest and (lowest[ADAPTIVE] - lowest.min(axis=1) > TOLERANCE).any():
        text = f"The adaptive attack is weaker than one that was not made for it, {too_high}"
        yield "weak_attack", f"{text} Look for what hides its gradient."
    earlier = np.fmin(means.value.groupby("attack").cummin(), means.clean)
    if (means.value - earlier > TOLERANCE).any():
        text = f"An attack leaves more than a smaller one or none, {too_high}"
        yield "rises", f"{text} Look for what hides its gradient."


def _is_poisoned(runs: pd.DataFrame) -> bool:
    """A model that reads no edge when it is tested may still have read them in training."""
    return bool((runs.threat == "poisoning").any())


def _single_attack(pair: _Comparison) -> dict[str, str]:
    """A model may mislead any one search. For a threat of the user's, fgnn has no ensemble."""
    runs = pair.runs[0]
    if not runs.threat.iloc[0].startswith(("edges", "features", "injection")):
        return {}
    if set(runs.budget[runs.is_ensemble]) == set(pair.budgets):
        return {}
    text = (
        "It has met only single attacks, or limited ones. Add WorstCase, BitFlips, WorstShift or "
        "WorstInjection at each budget, with the labels and no limits, or leave out `attacks`."
    )
    return {"single_attack": text}


def _no_gain_from_edges(floor: _Comparison | None, pair: _Comparison) -> dict[str, str]:
    """Any model can seem robust by all but ignoring the edges, and paying for it when clean."""
    if pair.runs[0].changes_features.any():
        return {}
    if floor is None:
        return {"no_floor": "The floor has no result on these targets. Repeat the audit."}
    if floor.clean.is_positive:
        return {}
    text = (
        f"Its clean score is not measurably above that of {floor.control}, at {floor.clean} "
        "points, and that model reads no edge. Let it gain from the edges, or give more seeds."
    )
    return {"no_gain": text}


def _why_less(pair: _Comparison) -> dict[str, str]:
    if pair.loss.is_positive:
        return {"loses_more": "It keeps less under attack, and loses more. Add a defence."}
    return {"keeps_less": "It keeps less under attack. Raise its clean score, or add a defence."}


def _why_same(pair: _Comparison) -> dict[str, str]:
    if pair.attacked.is_positive:
        text = (
            "It keeps more under attack, but is not shown to lose less: more accurate is not more "
            "robust. Add a defence, or give more seeds."
        )
        return {"only_accurate": text}
    text = "That is within the noise. Add a defence, or let fgnn train it with more seeds."
    return {"noise": text}


def _below_floor(floor: _Comparison | None) -> dict[str, str]:
    if floor is None:
        return {}
    own, other = (x.drop_duplicates("run").groupby("budget").value.mean() for x in floor.worst)
    if not (below := own.index[own.round(1) < other.round(1)]).size:
        return {}
    it = "It" if len(below) == len(own) else "At the larger budgets it"
    text = (
        f"{it} falls below {floor.control}, which reads no edge: to {own[below[0]]:.1f} "
        f"against {other[below[0]]:.1f}."
    )
    return {"below_floor": text}


def _without_edges(floor: str) -> dict[str, str]:
    text = (
        f"It reads no edge, so it is compared with {floor}, the best such model of fgnn's. To be "
        "compared with GCN, let it use the edges that it is given."
    )
    return {"reads_no_edges": text}


def _without_result(control: str) -> Outcome:
    text = (
        f"It and {control} have no result on the same seeds and budgets. The runs' errors say why; "
        "mend that, or give other attacks."
    )
    return Outcome(UNDECIDED, control, {"no_result": text})


def _whole_draws(runs: pd.DataFrame, budgets: int) -> set[int]:
    counts = runs.budget.where(runs.value.notna()).groupby(runs.draw).nunique()
    return set(counts.index[counts == budgets])


def _mean(table: pd.DataFrame) -> float:
    return float(table.mean(axis=1).mean())


def _interval(difference: Gap | None) -> tuple[float, float] | None:
    return None if difference is None or np.isnan(difference.margin) else difference.interval
