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
    exposure              What of it the attack may not reach: keys of `reasons.EXPOSURES`
    node, clean_share, share        The target, and its `shares` in the two scores
"""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from fgnn.analysis import reasons
from fgnn.analysis.comparison import Comparison
from fgnn.analysis.gaps import Gap

OUTCOMES = MORE, LESS, SAME, UNDECIDED = "more", "less", "same", "undecided"
ALPHA = 0.05  # shared among the models that are judged together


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


def _decide(frame: pd.DataFrame, own: pd.DataFrame, level: float) -> Outcome:
    """`more` has to hold against every control."""

    def against(role: str) -> list[Comparison]:
        rivals = frame[frame.role == role].groupby("model", sort=False)
        met = [rows for _, x in rivals if len(rows := _under_threat(x, own))]
        return [Comparison(own, rows, level) for rows in met]

    gcn, floor = (next((x for x in against(y) if x.seeds), None) for y in ("gcn", "floor"))
    reads_edges = own.reads_edges.any()
    if gcn is None or (first := gcn if reads_edges else floor) is None:
        return _without_result("GCN" if gcn is None else "the floor")
    obstacles = dict(reasons.obstacles(gcn))
    codes = set(" ".join(own.exposure.unique()).split())
    codes -= reasons.OF_ADDED_EDGES if own.threat.iloc[0].startswith("features") else set()
    barred = {code: text for code, text in reasons.EXPOSURES.items() if code in codes}
    if not reads_edges and gcn.attacked.is_negative:  # the floor falls to features, too
        barred["below_gcn"] = "It keeps less under attack than a plain GCN does. Add a defence."
    compared = [first, *(against("control") if reads_edges else [])]
    found = [_judge(x, obstacles, barred, floor) for x in compared]
    order = [LESS, UNDECIDED, SAME, MORE]
    deciding, *others = sorted(found, key=lambda x: (order.index(x.outcome), x.gap or 0))
    notes = reasons.below_floor(floor) if reads_edges else reasons.without_edges(deciding.control)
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
    pair: Comparison,
    obstacles: dict[str, str],
    barred: dict[str, str],
    floor: Comparison | None,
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
        return _outcome(pair, UNDECIDED, obstacles | barred)
    if pair.attacked.is_negative:
        if doubts := dict(reasons.failed_attacks(pair, 1)):
            return _outcome(pair, UNDECIDED, doubts | barred)
        return _outcome(pair, LESS, reasons.why_less(pair))
    doubts = dict(reasons.failed_attacks(pair, 0))
    if pair.attacked.is_positive and pair.loss.is_negative:
        doubts = (
            (doubts | barred)
            or reasons.single_attack(pair)
            or reasons.no_gain_from_edges(floor, pair)
        )
        text = "It keeps more under attack, and loses less."
        if reasons.is_poisoned(pair.runs[0]):
            text += " The poison is a short search by its gradient: confirm this with WorstCase."
        return _outcome(pair, UNDECIDED, doubts) if doubts else _outcome(pair, MORE, {"lead": text})
    if not (pair.attacked.mean > 0 and doubts):  # of the others, only a missing attack matters
        both = doubts | dict(reasons.failed_attacks(pair, 1))
        doubts = {code: text for code, text in both.items() if code == "not_adaptive"}
    if doubts:
        return _outcome(pair, UNDECIDED, doubts | barred)
    if pair.attacked.margin > (loss := pair.scores[1][0] - pair.scores[1][1]) > reasons.NEGLIGIBLE:
        text = (
            f"The noise is larger than the {loss:.1f} points that {pair.control} loses, so even a "
            "perfect defence could not show. Give more seeds, or more test nodes."
        )
        return _outcome(pair, UNDECIDED, {"too_noisy": text} | barred)
    return _outcome(pair, SAME, reasons.why_same(pair) | barred)


def _outcome(pair: Comparison, outcome: str, why: dict[str, str]) -> Outcome:
    gaps, (own, other) = (pair.attacked, pair.clean, pair.loss), pair.scores
    budgets = tuple(map(float, pair.budgets))
    return Outcome(outcome, pair.control, why, *gaps, own, other, budgets, pair.seeds)


def _without_result(control: str) -> Outcome:
    text = (
        f"It and {control} have no result on the same seeds and budgets. The runs' errors say why; "
        "mend that, or give other attacks."
    )
    return Outcome(UNDECIDED, control, {"no_result": text})


def _interval(difference: Gap | None) -> tuple[float, float] | None:
    return None if difference is None or np.isnan(difference.margin) else difference.interval
