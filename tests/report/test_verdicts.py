import pytest

from fgnn.errors import SettingError
from fgnn.report.audit import verdict
from fgnn.results.collect import collect


@pytest.fixture
def judge(record, output_dir):
    """The verdict on `mine`. Each model is 80% clean, and has a list of attacked accuracies."""

    def judged(white_box=True, **attacked):
        for model, accuracies in attacked.items():
            for seed, accuracy in enumerate(accuracies):
                run = {"seed": seed, "model__name": model, "protocol__name": "evasion"}
                record(0.8, attack__name="none", attack__rate=None, **run)
                record(accuracy, attack__name="prbcd", attack__white_box=white_box, **run)
        return verdict(collect([output_dir])[0], "mine")

    return judged


@pytest.mark.parametrize(
    ("runs", "expected"),
    [
        ({"mine": [0.7, 0.71, 0.72], "gcn": [0.5] * 3}, "more robust than GCN: +10.5 points"),
        ({"mine": [0.5] * 3, "gcn": [0.7, 0.71, 0.72]}, "(95% interval -11.7 to -9.3, 3 seeds)"),
        ({"mine": [0.7, 0.4, 0.7], "gcn": [0.5] * 3}, "not measurably different from GCN: +5.0"),
        ({"mine": [0.46], "gcn": [0.5]}, "less robust than GCN: -2.0 points"),
        ({"mine": [0.53], "gcn": [0.5]}, "not measurably different from GCN: +1.5"),
        ({"mine": [0.7], "gcn": [0.5], "white_box": False}, "cannot be ranked against GCN"),
        ({"mine": [0.9], "gcn": [0.5]}, "A sanity check failed"),
        ({"mine": [0.4], "gcn": [0.5]}, "better than GCN. It is less robust under flipped edges."),
        ({"mine": [0.7]}, "worst-case accuracy of 80.0% clean, 70.0% at 25%."),
        ({"mine": [0.7], "mlp": [0.8]}, "falls below the MLP: 70.0% against 80.0%."),
    ],
)
def test_the_verdict(runs, expected, judge):
    assert expected in judge(**runs)


def test_an_unknown_model_is_refused_with_the_known_ones(judge):
    with pytest.raises(SettingError, match="gcn"):
        judge(gcn=[0.5])


@pytest.fixture
def poison(record, output_dir):
    """The verdict on `mine`, which keeps 20 points more than GCN under this poison."""

    def judged(name, white_box):
        for model, accuracy in {"mine": 0.7, "gcn": 0.5}.items():
            record(accuracy, model__name=model, attack__name=name, attack__white_box=white_box)
        return verdict(collect([output_dir])[0], "mine")

    return judged


@pytest.mark.parametrize(
    ("name", "white_box", "is_lead"),
    [
        ("metattack", None, False),
        ("meta_pgd", False, False),
        ("prbcd", True, False),  # it does not allow for the training that follows
        ("meta_pgd", True, True),
        ("worst_case", True, True),
    ],
)
def test_only_an_adaptive_poison_gives_a_lead(name, white_box, is_lead, poison):
    text = poison(name, white_box)
    assert ("more robust" in text) == ("+20.0 points" in text) == is_lead
    assert ("rank nothing" in text) != is_lead


@pytest.mark.parametrize(
    ("has_failed", "reason"), [(False, "Only GCN met minmax"), (True, "no complete result")]
)
def test_a_lead_needs_every_attack_that_gcn_met(has_failed, reason, record, judge):
    minmax = {"protocol__name": "evasion", "attack__name": "minmax"}
    record(0.4, model__name="gcn", **minmax)
    if has_failed:
        record(None, status="failed", model__name="mine", **minmax)
    text = judge(mine=[0.7], gcn=[0.5])
    assert reason in text
    assert "more robust" not in text
