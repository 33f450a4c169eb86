"""Ways in which an attack or an audit could flatter a model without a word."""

import pytest
import torch
from torch import nn

import fgnn
from fgnn.attacks import GRBCD, LRBCD, PRBCD, FeatureAttack, PGDInjection, RandomFlips
from fgnn.data.convert import to_data
from fgnn.errors import SettingError
from fgnn.models import GCN

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

ADAPTIVE = {"white_box": True, "knows_labels": True}
BLOCK = {"block_size": 2000, "iterations": 12, **ADAPTIVE}
SWITCHES = {"round": True}


class Wrapper(nn.Module):
    def __init__(self, inner):
        super().__init__()
        self.inner = inner


class Saturated(Wrapper):
    def forward(self, x, edge_index, edge_weight):
        return (1e4 * self.inner(x, edge_index, edge_weight)).softmax(1)


class Rounding(Wrapper):
    def forward(self, x, edge_index, edge_weight):
        return self.inner(x, edge_index, edge_weight.round() if SWITCHES["round"] else edge_weight)


class NaNAtOneNode(Wrapper):
    def forward(self, x, edge_index, edge_weight):
        harmless = 0 * (edge_weight * (edge_index[0] != 0)).sqrt()
        return self.inner(x, edge_index, edge_weight + harmless)


class OwnSeed(GCN):
    def __init__(self, in_channels, out_channels):
        torch.manual_seed(1234567)
        super().__init__(in_channels, out_channels)


@pytest.fixture(scope="module")
def data(small):
    return to_data(small, small.graph)


@pytest.fixture(scope="module")
def gcn(data):
    return fgnn.train(GCN, data)


@pytest.mark.parametrize(
    "attack",
    [FeatureAttack(epsilon=0.2, **ADAPTIVE), PGDInjection(nodes=5, edges=5, steps=3, **ADAPTIVE)],
)
def test_a_masked_gradient_for_the_features_is_flagged(attack, gcn, data):
    assert "no_gradient" in fgnn.attack(Saturated(gcn), data, attack).perturbation["flags"]
    assert fgnn.attack(gcn, data, attack).warnings == []


@pytest.mark.parametrize(
    ("wrapper", "attack"),
    [(Saturated, FeatureAttack(epsilon=0.2, **ADAPTIVE)), (Rounding, PRBCD(0.2, **BLOCK))],
)
def test_a_failed_attack_gives_no_lead(wrapper, attack, gcn, data):
    (found,) = fgnn.audit(wrapper(gcn), data, attacks=[attack]).outcomes.values()
    assert (found.outcome, found.gap > 0) == ("undecided", True)
    assert "no_gradient" in found.why["flagged"]


@pytest.mark.parametrize("kind", [PRBCD, GRBCD, LRBCD])
def test_a_few_nans_in_the_gradient_are_flagged_and_stop_nothing(kind, gcn, data):
    plain, spoilt = (fgnn.attack(x, data, kind(0.2, **BLOCK)) for x in (gcn, NaNAtOneNode(gcn)))
    assert plain.warnings == []
    assert list(spoilt.perturbation["flags"]) == ["gradient_not_finite"]
    assert spoilt.accuracy < (plain.accuracy + plain.clean_accuracy) / 2


def test_an_attack_on_a_users_model_is_not_taken_from_an_earlier_call(gcn, data, monkeypatch):
    hidden = fgnn.attack(Rounding(gcn), data, PRBCD(0.2, **BLOCK))
    monkeypatch.setitem(SWITCHES, "round", False)
    assert fgnn.attack(Rounding(gcn), data, PRBCD(0.2, **BLOCK)).accuracy < hidden.accuracy - 0.05


def test_the_table_does_not_average_different_attacks(gcn, data):
    attacks = [FeatureAttack(epsilon=0.3, norm=x, **ADAPTIVE) for x in ("l2", "linf")]
    _, data = fgnn.holdout(data)
    table = fgnn.audit(gcn, data, attacks=attacks).table
    expected = [fgnn.attack(gcn, data, attack).accuracy for attack in attacks]
    assert list(table.accuracy[table.threat == "features"]) == expected


def test_one_training_does_not_pass_for_several(gcn, data):
    attacks = [FeatureAttack(epsilon=0.1, **ADAPTIVE)]
    with pytest.raises(SettingError, match="one training"):
        fgnn.audit(gcn, data, attacks=attacks, seeds=[0, 1])
    with pytest.warns(UserWarning, match="OwnSeed sets PyTorch's seed"):
        frame = fgnn.audit(OwnSeed, data, attacks=attacks, epochs=5).frame
    assert frame.is_one_training.equals(frame.role == "audited")


def test_a_rate_below_one_flip_warns(gcn, data):
    (warning,) = fgnn.attack(gcn, data, RandomFlips(1e-5)).warnings
    assert "less than one flip" in warning
