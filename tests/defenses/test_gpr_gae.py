"""GPR-GAE against its equations on a dense adjacency, and as a trained defence."""

import pytest
import torch
from torch.nn.functional import elu
from torch_geometric.nn import GCN as TheirGCN

import fgnn as package
from fgnn.attacks import PRBCD
from fgnn.data.synthetic import generate
from fgnn.defenses import GPRGAE, SelfTraining
from fgnn.defenses.gpr_gae import Purified
from fgnn.errors import NotApplicableError, SettingError
from fgnn.graph import Graph
from fgnn.models import GCN, MLP, probes

QUICK = GPRGAE(width=4, hops=2, epochs=2)
RUN = "run model=gcn defense=gpr_gae defense.width=4 defense.epochs=2 train.epochs=3"


@pytest.fixture
def graph():
    return generate(nodes=40, features=16).graph


def purified(steps=3):
    model = GPRGAE(width=3, hops=3, steps=steps, features=16).wrap(GCN(16, 4))
    for weight in model.autoencoder.parameters():
        weight.data.normal_(std=0.4)
    model.set_extra_state(torch.tensor(True))
    return model.eval()


def dense_scores(own, x, a):
    """As the paper has it: an MLP on the joined codes of every pair."""
    degrees = a.sum(1, keepdim=True).clamp(min=1e-6)
    a, h = a / (degrees * degrees.T).sqrt(), x @ own.embed[1].weight + own.embed[1].bias
    filters = [
        sum(own.gamma[k - 1, m] * a.matrix_power(m) for m in range(k + 1)) @ h for k in (1, 2, 3)
    ]
    z = torch.cat([h, *filters], 1)
    joined = torch.cat(torch.broadcast_tensors(z[:, None], z[None]), 2)
    hidden = elu(joined) @ torch.cat([own.source.weight, own.target.weight]) + own.source.bias
    scores = (elu(hidden) @ own.score.weight + own.score.bias).squeeze(2).sigmoid()
    return (scores + scores.T) / 2


def test_purification_and_its_gradient_follow_the_equations(graph):
    model, weights = purified().double(), torch.rand(graph.pairs.shape[1]).double() + 0.1
    graph = Graph.undirected(graph.dense_x.double(), graph.pairs, weights.requires_grad_())
    expected = given = graph.adjacency.to_dense()
    for _ in range(3):
        expected = given * dense_scores(model.autoencoder, graph.x, expected)
    found, cotangent = model.purify(graph).adjacency.to_dense(), torch.randn(40, 40).double()
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(
        *(torch.autograd.grad(x, weights, cotangent, retain_graph=True) for x in (found, expected))
    )


def test_a_faint_edge_is_no_edge_unless_scores_replace_the_weights(graph, monkeypatch):
    model = purified()
    assert probes.ignores_faint_edges(model, graph)
    monkeypatch.setattr(type(model), "reweigh", lambda _, given, scores: given.with_values(scores))
    assert not probes.ignores_faint_edges(model, graph)


def test_it_learns_to_weigh_unseen_real_edges_above_random_ones():
    data = package.load_dataset("synthetic", nodes=400, homophily=1.0, signal=0.9)
    training, data = package.holdout(data)
    model = package.train(GCN, training, defense=GPRGAE(8, 3, epochs=150), epochs=2)
    graph = Graph.from_edges(data.x, data.edge_index)
    targets = data.test_mask.nonzero().flatten().repeat(2)
    false = torch.stack([targets, (targets + torch.randint(1, 400, targets.shape)) % 400])
    real = graph.pairs[:, data.test_mask[graph.pairs].any(0)]
    with torch.no_grad():
        weights = model.purify(graph.with_pairs(torch.cat([graph.pairs, false], 1)))
    weights = weights.adjacency.to_dense()
    assert weights[*real].mean() > 1.5 * weights[*false].mean()


def test_the_classifier_and_its_teacher_train_on_the_graph_as_it_is(monkeypatch):
    weighted, logits = [], GCN.logits
    monkeypatch.setattr(
        GCN, "logits", lambda self, g, n=None: weighted.append(g.is_weighted) or logits(self, g, n)
    )
    training, _ = package.holdout(package.load_dataset("synthetic", nodes=200))
    model = package.train(GCN, training, defense=[QUICK, SelfTraining()], epochs=3)
    assert len(weighted) >= 13  # two trainings with their validation, and the teacher's answers
    assert not any(weighted)
    model(training.x, training.edge_index)
    assert weighted[-1]


def test_a_saved_and_a_cached_model_still_purify(fgnn, tmp_path, monkeypatch):
    first = fgnn(f"{RUN} protocol=holdout save.model=true save.graph=true")
    (run,) = (x.parent for x in tmp_path.rglob("model.pt"))
    model, data = package.load_model(run), package.load_graph(run)
    graph = Graph.from_edges(data.x, data.edge_index)
    assert model.purify(graph).adjacency.values.max() < 1
    right = model(data.x, data.edge_index).argmax(1) == data.y
    accuracy = first.result["metrics"]["test_acc"]
    assert right[data.test_mask].float().mean().item() == pytest.approx(accuracy)
    monkeypatch.setattr(Purified, "learn", None)  # the next run finds it in the cache
    assert fgnn(f"{RUN} protocol=holdout attack=random save.model=true").status == 0
    for path in tmp_path.rglob("model.pt"):
        again = package.load_model(path.parent)
        assert again(data.x, data.edge_index).equal(model(data.x, data.edge_index))


def test_a_users_model_behind_it_meets_a_white_box_attack():
    data, attack = package.load_dataset("synthetic", nodes=200), PRBCD(iterations=2, block_size=500)
    found = package.attack(
        lambda a, b: TheirGCN(a, 8, 2, b), data, attack, defense=QUICK, protocol="holdout", epochs=3
    )
    assert found.perturbation["spent"] > 0
    assert not found.perturbation.get("flags")


def test_it_is_refused_where_it_would_memorise_the_attacked_edges(fgnn):
    refused = fgnn(f"{RUN} attack=random protocol=evasion")
    assert refused.status != 0
    assert "GPR-GAE learns the edges" in refused.err
    assert fgnn(f"{RUN} attack=random protocol=poisoning").status == 0


def test_what_it_cannot_purify_is_refused(graph):
    with pytest.raises(NotApplicableError, match="MLP reads none"):
        QUICK.check_model(MLP(16, 4), graph, 4)
    with pytest.raises(NotApplicableError, match="undirected"):
        QUICK.check(Graph(graph.x, graph.adjacency, directed=True))
    with pytest.raises(NotApplicableError, match="next to none"):
        purified().learn(*[graph.with_pairs(graph.pairs[:, :0])] * 2, epochs=1)
    with pytest.raises(SettingError, match="the graph has 16"):
        GPRGAE(features=3).resolve_settings(graph)
