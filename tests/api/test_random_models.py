"""A model that answers at random is scored as it is deployed: one answer at a time."""

from dataclasses import dataclass

import pytest
import torch
from torch import nn

import fgnn as package
from fgnn.attacks import PRBCD, RandomFlips
from fgnn.data.convert import from_data
from fgnn.defenses import GraphFilter
from fgnn.models import GCN, probes
from fgnn.models.adapter import Adapter
from fgnn.training.victim import SCORING_DRAWS, Victim

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture
def data():
    data = package.load_dataset("synthetic", nodes=200, features=16, classes=2)
    data.x = torch.eye(2)[data.y]
    return data


class Moody(nn.Module):
    """It knows every label, and gives the wrong one in three answers of ten."""

    def __init__(self):
        super().__init__()
        self.scale = nn.Parameter(torch.ones(()))

    def forward(self, x, edge_index):
        return self.scale * torch.where(torch.rand(len(x), 1) < 0.3, 1 - x, x)


@dataclass(frozen=True)
class DropEdges(GraphFilter):
    def __call__(self, graph):
        return graph.with_pairs(graph.pairs[:, torch.rand(graph.pairs.shape[1]) < 0.5])


@pytest.mark.parametrize("protocol", ["evasion", "poisoning"])
def test_the_score_is_the_mean_of_single_answers_and_not_that_of_their_average(data, protocol):
    """One answer's score has a deviation of 0.036, and the average answer would score 1."""
    for seed in range(3):
        result = package.attack(
            Moody, data, RandomFlips(0.1), protocol=protocol, seed=seed, epochs=1
        )
        assert [result.clean_score, result.score] == pytest.approx([0.7, 0.7], abs=0.02)
    assert any("mean over 20 single answers" in x for x in result.warnings)


def test_targets_are_scored_on_all_draws_too(data):
    targets = data.test_mask.nonzero().flatten().tolist()[:5]
    attack = PRBCD(target_nodes=targets, flips=1, white_box=False, iterations=1, block_size=50)
    result = package.attack(Moody(), data, attack)
    assert result.target_accuracy == result.clean_target_accuracy == pytest.approx(0.7, abs=0.12)
    assert round(100 * result.target_accuracy) % 20  # which no single answer for five nodes gives


def test_each_draw_repeats_and_those_that_are_scored_are_not_searched(data):
    victim, graph = Victim(Adapter(Moody()), seed=0), from_data(data).graph
    assert victim.is_random(graph)
    assert victim.outputs(graph, 4).equal(victim.outputs(graph, 4))
    draws = [*range(20), *SCORING_DRAWS]
    assert len({str(victim.outputs(graph, x).tolist()) for x in draws}) == len(draws)


def test_a_users_random_filter_counts_and_dropout_does_not(data):
    model = package.train(GCN, data, epochs=2)
    assert "at random" not in str(package.attack(model, data, RandomFlips(0.1)).warnings)
    assert "at random" in str(
        package.attack(model, data, RandomFlips(0.1), defense=DropEdges()).warnings
    )


def test_a_victim_is_probed_for_fractions_once_however_many_attacks_ask(data, monkeypatch):
    calls = []
    monkeypatch.setattr(probes, "has_gradient", lambda *_: calls.append(1))
    victim, graph = Victim(Adapter(Moody())), from_data(data).graph
    assert not any(victim.differentiable().unmasked().takes_fractions(graph) for _ in range(3))
    assert len(calls) == 1
