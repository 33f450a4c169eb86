"""A model that a change misses is refused: by a cache outside it, or a fixed count of nodes."""

from typing import ClassVar

import pytest
import torch
from torch import nn
from torch.nn.functional import cross_entropy
from torch_geometric.nn import GCNConv, LabelPropagation, SimpleConv

import fgnn as package
from fgnn.attacks import BitFlips, RandomFlips, WorstInjection
from fgnn.errors import SettingError
from fgnn.evaluation.auditing import plan

pytestmark = [pytest.mark.filterwarnings("ignore"), pytest.mark.usefixtures("brief_surrogates")]
NODES, FEATURES, CLASSES = 150, 24, 4
KEYS = {
    "edges": lambda x, edges: edges.numpy().tobytes(),
    "features": lambda x, edges: x.detach().numpy().tobytes(),
    "both": lambda x, edges: x.detach().numpy().tobytes() + edges.numpy().tobytes(),
}


@pytest.fixture(scope="module")
def data():
    return package.load_dataset("synthetic", nodes=NODES, features=FEATURES, words=6)


def caching(key):
    cache = {}

    class Cached(nn.Module):
        def __init__(self):
            super().__init__()
            self.linear = nn.Linear(2 * FEATURES, CLASSES)

        def forward(self, x, edge_index):
            mean = cache.setdefault(key(x, edge_index), SimpleConv("mean")(x.detach(), edge_index))
            return self.linear(torch.cat([x, mean], 1))

    return Cached()


@pytest.mark.parametrize("key", ["edges", "features"])
@pytest.mark.parametrize("attack", [RandomFlips(0.1), BitFlips(rounds=1)])
def test_a_cache_with_half_a_key_is_refused(key, attack, data):
    with pytest.raises(SettingError, match=r"When only the (features|edges) change.*`transform`"):
        package.attack(caching(KEYS[key]), data, attack)


def test_a_cache_with_a_whole_key_is_attacked(data):
    result = package.attack(caching(KEYS["both"]), data, BitFlips(rounds=4))
    assert result.accuracy < result.clean_accuracy


class Net(nn.Module):
    def __init__(self, in_channels, out_channels):
        super().__init__()
        self.conv = GCNConv(in_channels, out_channels)

    def forward(self, x, edge_index, edge_weight=None):
        return self.conv(x, edge_index, edge_weight)


def test_a_model_that_is_deaf_beyond_its_count_of_nodes_is_refused(data):
    class Counted(Net):
        def forward(self, x, edge_index):
            return super().forward(x * (torch.arange(len(x)) < NODES)[:, None], edge_index)

    with pytest.raises(SettingError, match=f"after the first {NODES} unlike"):
        package.attack(Counted(FEATURES, CLASSES), data, WorstInjection(nodes=3, edges=2, rounds=1))


class Taught(Net):
    def loss(self, graph, nodes, labels):
        logits = self(graph.dense_x, graph.edge_index, graph.adjacency.values)
        guesses = self.guesses(graph, nodes, labels)
        return cross_entropy(logits[nodes], labels) + cross_entropy(logits, guesses)

    def guesses(self, graph, nodes, labels):
        known = torch.zeros(graph.num_nodes, CLASSES).index_put((nodes, labels), torch.ones(()))
        return LabelPropagation(4, 0.9)(known, graph.edge_index).argmax(1)


class TaughtOnce(Taught):
    by_size: ClassVar = {}

    def guesses(self, graph, nodes, labels):
        return self.by_size.setdefault(graph.num_nodes, super().guesses(graph, nodes, labels))


@pytest.fixture
def poisoned(data, monkeypatch):
    monkeypatch.setattr(plan, "default_attacks", lambda *_: [RandomFlips(0.1)])
    return lambda model: package.audit(model, data, threats=["poisoning"], seeds=[0], epochs=5)


def test_no_poison_is_scored_on_a_loss_that_keeps_the_clean_graph(poisoned, data):
    class Stored(Taught):
        def guesses(self, graph, nodes, labels):
            return data.x[:, :CLASSES].argmax(1)

    for model in (TaughtOnce, Stored):
        audit = poisoned(model)
        assert audit.outcomes["poisoning"].outcome == "undecided"
        assert audit.runs.error.str.contains("reads stored values for each node").sum() == 1
        assert list(audit.table.threat) == ["none"]


def test_a_loss_of_the_users_is_poisoned_but_gives_no_lead(poisoned):
    outcome = (audit := poisoned(Taught)).outcomes["poisoning"]
    assert "own_training" in outcome.why
    assert "own_training" not in poisoned(Net).outcomes["poisoning"].why
    assert list(100 * audit.table.score) == pytest.approx(outcome.scores)
