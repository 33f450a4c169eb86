import json
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from fgnn.attacks import Nettack
from fgnn.attacks.modification import deeprobust
from fgnn.attacks.modification.objective import Trace
from fgnn.attacks.run import run_attack
from fgnn.attacks.target import Target
from fgnn.attacks.targeted import search
from fgnn.attacks.targeted.base import Turn
from fgnn.attacks.targeted.linear import LinearSurrogate, logits_after_flips
from fgnn.attacks.targeted.nettack import greedy_flips
from fgnn.attacks.targeted.selection import select_targets
from fgnn.data import published, sources
from fgnn.data.synthetic import generate
from fgnn.errors import SettingError
from fgnn.graph import Graph
from fgnn.graph.pairs import no_pairs
from fgnn.models import GCN
from fgnn.tasks.margins import margins
from fgnn.training.victim import Victim
from tests.attacks.test_metattack import passes_degree_test


def dense_logits(adjacency, own_logits):
    looped = adjacency.double() + torch.eye(len(adjacency))
    scale = looped.sum(1).rsqrt()
    normalised = scale[:, None] * looped * scale
    return normalised @ normalised @ own_logits.double()


def attacked(attack, dataset):
    target = replace(Target.of(dataset, True), target_nodes=select_targets(attack, dataset, 0))
    return run_attack(attack, target, 0)


@pytest.mark.parametrize("weighted", [False, True])
def test_each_score_is_that_of_the_flipped_dense_graph(weighted):
    pairs = (torch.rand(14, 14) < 0.3).triu(1).nonzero().t()  # node 14 has no edge
    own_logits = torch.randn(15, 3)
    graph = Graph.undirected(
        own_logits, pairs, torch.rand(pairs.shape[1]) * 3 if weighted else None
    )
    for u in (0, 5, 14):
        found = logits_after_flips(graph, own_logits, u)
        for v in set(range(15)) - {u}:
            adjacency = graph.adjacency.to_dense()
            adjacency[u, v] = adjacency[v, u] = float(adjacency[u, v] == 0)
            torch.testing.assert_close(found[v], dense_logits(adjacency, own_logits)[u])


@pytest.mark.filterwarnings("ignore")
def test_it_chooses_deeprobusts_flips_on_the_same_surrogate(monkeypatch):
    pytest.importorskip("deeprobust")
    theirs = deeprobust.load("targeted_attack.nettack")
    for name in ("compute_new_a_hat_uv", "connected_after"):  # compiling takes longer than running
        monkeypatch.setattr(theirs, name, getattr(theirs, name).py_func)
    dataset = generate(nodes=70, edges=170, features=16)
    connected = dataset.graph.count_neighbours().nonzero().squeeze(1)  # as their code needs
    graph, labels = dataset.graph.subgraph(connected), dataset.labels[connected]
    data = deeprobust.Arrays.of(Target.of(dataset, True))
    kept = connected.numpy()
    adjacency, features = data.adjacency[kept][:, kept], data.features[kept]
    model = LinearSurrogate(16, dataset.num_classes).requires_grad_(False)
    sizes = {"nclass": dataset.num_classes, "nfeat": 16, "hidden_sizes": [16]}
    surrogate = SimpleNamespace(gc1=model.first, gc2=model.second, **sizes)
    unconstrained = 0
    for node in range(0, 20, 4):
        attack = theirs.Nettack(surrogate, nnodes=graph.num_nodes)
        attack.attack(features, adjacency, labels.numpy(), node, 3, verbose=False)
        inputs = Turn(graph, node, 3, no_pairs()), model.own_logits(graph), int(labels[node])
        ours = greedy_flips(*inputs).tolist()
        assert ours == [partner for _, partner in attack.structure_perturbations]
        unconstrained += ours != greedy_flips(*inputs, degree_test=False).tolist()
    assert unconstrained  # so the degree test has decided some of them


def test_no_flip_isolates_a_node():
    own_logits = torch.tensor([[0.0, 0], [9, 0], [0, 0], [0, 0]])  # node 1 holds node 0 in class 0
    graph = Graph.undirected(own_logits, torch.tensor([[0, 0, 2], [1, 2, 3]]))
    assert (
        margins(logits_after_flips(graph, own_logits, 0), torch.zeros(4).long())[1:].argmin() == 0
    )
    assert greedy_flips(Turn(graph, 0, 1, no_pairs()), own_logits, 0, False).tolist() != [1]


def test_a_budget_that_the_degree_test_leaves_unspent_is_flagged():
    record = attacked(Nettack(target_nodes=[3], flips=25), generate(nodes=30, features=8)).record
    assert record["spent"] < 25
    assert "degree test" in record["flags"]["budget_unspent"]


def test_all_victims_share_its_flips(fgnn, tmp_path):
    run = "run -m attack=nettack attack.target_nodes=[4,9] attack.flips=2 protocol=evasion"
    done = fgnn(f"{run} dataset.nodes=100 train.epochs=2 model=gcn,mlp hydra.sweeper.isolate=false")
    assert len({x["perturbation"]["fingerprint"] for x in done.results}) == 1 < len(done.results)
    assert len(list(tmp_path.glob("cache/attacks/*.npz"))) == 1


@pytest.mark.real_data
@pytest.mark.parametrize(
    ("name", "flips", "targets", "changed"),
    [
        ("cora", 3, 83, 247),
        ("citeseer", 1, 63, 63),
        ("polblogs", 5, 540, 2694),
        ("pubmed", 2, 186, 372),
    ],
)
def test_a_published_graph_is_read_whole_and_within_its_budgets(name, flips, targets, changed):
    dataset = published.load(name, split_method="nettack" if name == "pubmed" else None)
    found = attacked(Nettack(flips=flips, source="published"), dataset)
    stored = json.loads(sources.fetch(sources.nettack_nodes_file(name)).read_text())
    assert found.targeted.targets.nodes.tolist() == stored["attacked_test_nodes"]
    assert np.isin(stored["attacked_test_nodes"], dataset.split.test).all()
    assert [found.record[x] for x in ("targets", "spent")] == [targets, changed]
    assert found.graph.pairs.equal(published.nettack_pairs(name, flips))


@pytest.mark.real_data
@pytest.mark.parametrize(
    ("name", "settings", "remedy"),
    [
        ("pubmed", {}, "split_method=nettack"),
        ("cora", {"flips": 6}, "from 1 to 5"),
        ("cora", {"flips": 2, "target_nodes": "margin"}, "other settings"),
    ],
)
def test_a_graph_that_was_not_published_is_refused(name, settings, remedy):
    with pytest.raises(SettingError, match=remedy):
        Nettack(source="published", **settings).resolve_settings(Target.of(published.load(name)))


@pytest.fixture(scope="module")
def hub():
    """A node with an edge to each of the 1,499 others of its class."""
    dataset = generate(nodes=3000, features=16, classes=2, signal=0.6)
    graph, node = dataset.graph, int(dataset.split.test[0])
    same = (dataset.labels == dataset.labels[node]).nonzero().flatten()
    spokes = torch.stack([torch.full_like(same, node), same])[:, same != node].sort(0).values
    pairs = torch.cat([graph.pairs, spokes], 1).unique(dim=1)
    return replace(dataset, graph=graph.with_pairs(pairs)), node


def test_a_hub_takes_few_steps_and_no_more_flips_once_it_has_turned(hub):
    (dataset, node), notes = hub, []
    graph, label = dataset.graph, int(dataset.labels[node])
    own_logits = torch.nn.functional.one_hot(dataset.labels).float()
    turn = Turn(graph, node, 2900, no_pairs(), notes.append)
    partners = greedy_flips(turn, own_logits, label, may_stop=True)
    assert len(notes) < 100 < len(partners) < 2400
    assert notes[-1] == f"flip {len(partners):,} of 2,900"
    after = turn.flipped(partners)
    assert (
        after.normalised.to_dense()[node]
        @ after.normalised.to_dense()
        @ (own_logits[:, 1 - label] - own_logits[:, label])
        > 0
    )
    assert passes_degree_test(*(x.count_neighbours().numpy() for x in (graph, after)))
    assert (after.count_neighbours()[graph.count_neighbours() > 0] > 0).all()


def test_stopping_early_is_flagged(hub):
    record = attacked(Nettack(target_nodes=[hub[1]], flips=2900), hub[0]).record
    assert list(record["flags"]) == ["stopped_early"]
    assert f"{record['budget'] - record['spent']:,} flips" in record["flags"]["stopped_early"]


def test_the_greedy_searches_do_not_score_each_flip_of_a_hub(hub):
    (dataset, node), calls = hub, []
    victim = Victim(GCN(16, 2)).freeze()
    victim.model.layers[0].register_forward_hook(lambda *_: calls.append(1))
    objective = search.NodeObjective(
        victim, Turn(dataset.graph, node, 1500, no_pairs()), 0, Trace()
    )
    search.by_gradient(objective, 500)
    assert len(search.by_queries(objective, 6, victim)) > 200 > len(calls)
