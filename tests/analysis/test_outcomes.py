"""The audit's rules and intervals, on made-up runs."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from fgnn.analysis.gaps import gap, shares
from fgnn.analysis.outcomes import decide

TARGETS = 200
USUAL = {"threat": "edges", "stage": "evasion", "attack": "a", "kind": "adaptive", "budget": 0.1}
USUAL |= {"split_seed": -1, "status": "ok", "flags": "", "metric": "acc", "constant": 30.0}
USUAL |= {"changes_features": False, "reads_edges": True, "is_one_training": False, "exposure": ""}
USUAL |= {"is_ensemble": True}


def runs(model, role, clean, attacked, seeds=range(5), **changes):
    """Each seed has targets of its own, of which the first so many % are right."""
    place = 100 * np.arange(TARGETS) / TARGETS
    for seed in seeds:
        row = USUAL | {"model": model, "role": role, "seed": seed, "targets": seed}
        row |= {"clean": clean, "value": attacked} | changes
        own = {"clean_share": 100.0 * (place < clean), "share": 100.0 * (place < attacked)}
        yield pd.DataFrame(row | own | {"node": row["targets"] * TARGETS + np.arange(TARGETS)})


def outcome(*own, gcn=(80, 50), floor=70, others=(), of_gcn=None, **shared):
    """Against a GCN and a floor. The model's runs are each of `own`."""
    clean = {"threat": "clean", "attack": "none", "budget": 0, "reads_edges": False}
    parts = [*own, *others, runs("GCN", "gcn", *gcn, **shared | (of_gcn or {}))]
    parts.append(runs("the floor", "floor", floor, floor, **shared | clean))
    frames = [x for part in parts for x in part]
    frame = pd.concat([x.assign(run=number) for number, x in enumerate(frames)], ignore_index=True)
    return decide(frame)["mine"]["edges"]


def mine(clean, attacked, **changes):
    return runs("mine", "audited", clean, attacked, **changes)


@pytest.mark.parametrize(
    ("scores", "changes", "expected", "reason"),
    [
        ((80, 65), {}, "more", "lead"),
        ((80, 35), {}, "less", "loses_more"),
        ((65, 35), {}, "less", "keeps_less"),
        ((80, 50.5), {}, "same", "noise"),
        ((95, 65), {}, "same", "only_accurate"),
        ((70, 69), {}, "undecided", "no_gain"),
        ((30, 30), {}, "undecided", "constant"),
        ((80, 65), {"exposure": "trained"}, "undecided", "trained"),
        ((80, 50), {"exposure": "trained"}, "same", "trained"),
        ((80, 35), {"exposure": "trained"}, "less", "loses_more"),
        ((80, 65), {"flags": "no_gradient"}, "undecided", "flagged"),
        ((80, 35), {"flags": "no_gradient"}, "less", "loses_more"),
        ((80, 65), {"kind": "transferred"}, "undecided", "not_adaptive"),
        ((80, 65), {"is_ensemble": False}, "undecided", "single_attack"),
        ((80, 65), {"attack": "weaker"}, "undecided", "spared"),
        ((80, 65), {"budget": 0.05}, "undecided", "no_result"),
        ((75, 80), {}, "undecided", "rises"),
        ((80, 80), {"reads_edges": False}, "same", "reads_no_edges"),
        ((60, 60), {"reads_edges": False}, "less", "reads_no_edges"),
    ],
)
def test_the_rules(scores, changes, expected, reason):
    found = outcome(mine(*scores, **changes))
    assert (found.outcome, reason in found.why) == (expected, True), found


@pytest.mark.parametrize(("of_gcn", "expected"), [(20, "more"), (70, "undecided")])
def test_beating_the_floor_on_features_is_no_lead_where_a_gcn_keeps_more(of_gcn, expected):
    floor = runs("the floor", "floor", 70, 10, reads_edges=False, changes_features=True)
    own = mine(70, 30, reads_edges=False, changes_features=True)
    found = outcome(own, gcn=(80, of_gcn), others=[floor], changes_features=True)
    assert (found.outcome, "below_gcn" in found.why) == (expected, expected != "more")


def test_the_gap_is_the_clean_lead_less_the_extra_loss():
    found = outcome(mine(84, 65))
    assert (found.gap, found.clean.mean, found.loss.mean) == pytest.approx((15, 4, -11))
    assert found.interval[0] < 15 < found.interval[1]
    assert "to 65.0 against 70.0" in found.why["below_floor"]
    assert json.loads(json.dumps(found.to_dict(), allow_nan=False))["gap"] == found.gap


@pytest.mark.parametrize(
    ("own", "gcn", "reason"), [((95, 95), (80, 79), "idle_attack"), ((80, 1), (80, 0), "wiped_out")]
)
def test_budgets_that_test_nothing_decide_nothing(own, gcn, reason):
    found = outcome(mine(*own), gcn=gcn)
    assert (found.outcome, reason in found.why) == ("undecided", True)


def test_an_interval_that_could_show_nothing_is_not_called_the_same():
    found = outcome(mine(80, 40, seeds=[0]), mine(80, 60, seeds=[1]))
    assert (found.outcome, "too_noisy" in found.why) == ("undecided", True)


def test_a_flag_on_the_leading_control_spares_the_model():
    assert outcome(mine(80, 35), of_gcn={"flags": "no_gradient"}).outcome == "undecided"


def test_the_worst_attack_counts_and_a_weak_adaptive_one_gives_no_lead():
    found = outcome(mine(80, 75), mine(80, 65, attack="b", kind="transferred"))
    assert (found.outcome, found.gap, "weak_attack" in found.why) == ("undecided", 15, True)


def test_a_model_cannot_win_by_failing_on_a_seed():
    found = outcome(mine(80, 65, seeds=range(4)), mine(np.nan, np.nan, seeds=[4], status="failed"))
    assert (found.outcome, found.seeds, "spared" in found.why) == ("undecided", 4, True)


def test_a_model_has_to_beat_every_control():
    found = outcome(mine(80, 65), others=[runs("RUNG", "control", 80, 65)])
    assert (found.outcome, found.control) == ("same", "RUNG")
    assert [(x.outcome, x.control) for x in found.others] == [("more", "GCN")]


def test_more_audited_models_widen_the_interval():
    alone = outcome(mine(80, 65))
    among = outcome(mine(80, 65), others=[runs(x, "audited", 80, 50) for x in "abc"])
    widening = stats.t.ppf(1 - 0.025 / 4, 4) / stats.t.ppf(0.975, 4)
    assert among.attacked.margin == pytest.approx(widening * alone.attacked.margin)


def test_one_training_meets_all_seeds_of_the_controls():
    found = outcome(mine(80, 65, seeds=[0]), targets=0)
    assert (found.outcome, found.seeds) == ("more", 5)
    assert "one_seed" in outcome(mine(80, 65, seeds=[0])).why


@pytest.mark.parametrize("design", ["own targets", "same targets", "one training"])
def test_an_interval_covers_training_and_targets(design):
    """Two models that are equally good, though each is better at some nodes."""
    rng, seeds, nodes, covered = np.random.default_rng(0), 5, 100, []
    for _ in range(400):
        tables = []
        for is_once in (design == "one training", False):
            skill = rng.normal(size=(seeds if design == "own targets" else 1, nodes))
            luck = rng.normal(size=(1 if is_once else seeds, nodes))
            training = 0.3 * rng.normal(size=(len(luck), 1))
            right = np.broadcast_to(1.0 * (2 * skill + luck + training > 0), (seeds, nodes))
            if design == "own targets":
                right = np.where(np.eye(seeds).repeat(nodes, 1), np.tile(right, seeds), np.nan)
            tables.append(pd.DataFrame(right))
        found = gap(*tables, design == "one training", 0.95)
        covered.append(abs(found.mean) <= found.margin)
    assert 0.93 <= np.mean(covered) < 0.999


@pytest.mark.parametrize("metric", ["acc", "balanced_acc", "auc"])
def test_the_shares_have_the_noise_of_their_metric(metric):
    rng, labels = np.random.default_rng(0), np.repeat([0, 1], [320, 80])
    suspicion = rng.normal(size=(2000, len(labels))) + labels - 0.5
    is_right = (suspicion > 0) == labels
    scores = {
        "acc": is_right.mean(1),
        "balanced_acc": (is_right[:, :320].mean(1) + is_right[:, 320:].mean(1)) / 2,
        "auc": (suspicion[:, 320:, None] > suspicion[:, None, :320]).mean((1, 2)),
    }[metric]
    margins = suspicion[0] * (2 * labels - 1)
    targets = pd.DataFrame({"label": labels, "is_right": is_right[0], "margin": margins})
    found = shares(metric, targets, scores[0])
    assert found.mean() == pytest.approx(scores[0])
    assert found.sem() == pytest.approx(scores.std(), rel=0.15)
