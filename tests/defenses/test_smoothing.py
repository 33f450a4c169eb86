from functools import partial
from itertools import combinations

import numpy as np
import pytest
import torch
from scipy.optimize import brentq
from scipy.stats import binomtest, chisquare
from torch_geometric.nn import GCN, GCNConv

import fgnn as package
from fgnn import models
from fgnn.api import certify
from fgnn.attacks import GRBCD, LRBCD, PRBCD, FeatureAttack, RandomFlips
from fgnn.data.convert import to_data
from fgnn.data.synthetic import generate
from fgnn.defenses import GNNGuard, Jaccard, Smoothing
from fgnn.defenses.certificate import Certificate, lower_bound, worst_share
from fgnn.defenses.noise import EdgeNoise, new_seed
from fgnn.errors import DivergedError, SettingError
from fgnn.foreign import seeded
from fgnn.graph import Graph

AUTHORS = EdgeNoise(0.01, 0.6)
QUICK = Smoothing(p_add=0.01, p_delete=0.3, samples=60, votes=15, alpha=0.05)
WHITE_BOX = {"white_box": True, "knows_labels": True}


@pytest.fixture(scope="module")
def dataset():
    return generate(nodes=60, edges=150, features=16, signal=0.5)


@pytest.fixture(scope="module")
def data(dataset):
    return to_data(dataset)


@pytest.fixture(scope="module")
def model(data):
    return package.train(models.GCN, data, epochs=30, defense=QUICK)


def radii(certificate):
    (most,) = certificate.max_deletions
    return (most >= 0).sum() - 1, most[0]


def test_the_authors_figures():
    unanimous = Certificate.of_votes(np.array([[10**5, 0]]), np.array([0]), AUTHORS, 0.01, False)
    assert radii(unanimous) == (6, 18)
    for share, expected in [(0.99, (3, 7)), (0.9, (1, 3))]:
        bounds = np.array([share]), np.array([1 - share])
        assert radii(Certificate.of_bounds(*bounds, AUTHORS)) == expected
    for changes, least in [((0, 1), 0.6970), ((1, 0), 0.825)]:
        found = brentq(lambda p, x=changes: worst_share(p, *x, AUTHORS) - 0.5, 0.5, 1)
        assert found == pytest.approx(least, abs=5e-5)
    assert worst_share(0.99, 1, 2, AUTHORS) == pytest.approx(0.5974, abs=5e-5)


def test_the_bound_is_clopper_and_pearsons():
    for k in (0, 1, 70, 100):
        exact = binomtest(k, 100, alternative="greater").proportion_ci(0.99).low
        assert lower_bound(np.array(k), np.array(100), 0.01) == pytest.approx(exact)


def test_a_narrow_majority_abstains_unless_it_need_only_beat_the_runner_up():
    votes, classes = np.array([[500, 250, 250], [340, 330, 330], [0, 1000, 0]]), np.zeros(3, int)
    for multiclass, expected in [(False, [0, 0, 0]), (True, [1, 0, 0])]:
        certificate = Certificate.of_votes(votes, classes, AUTHORS, 0.01, multiclass)
        assert certificate.holds(0, 0).tolist() == expected


@pytest.mark.parametrize("multiclass", [False, True])
@pytest.mark.parametrize("noise", [EdgeNoise(0.2, 0.5), EdgeNoise(0, 0.6), EdgeNoise(0.6, 0)])
def test_no_graph_within_the_radius_breaks_a_certificate(noise, multiclass):
    """There are 1,024 graphs on five nodes, so the smoothed model is known exactly on each."""
    pairs = torch.tensor(list(combinations(range(5), 2))).t()
    graphs = (np.arange(1024)[:, None] >> np.arange(10) & 1).astype(bool)
    adjacency = torch.eye(5).repeat(1024, 1, 1)
    adjacency[:, pairs[0], pairs[1]] = adjacency[:, pairs[1], pairs[0]] = torch.tensor(graphs) * 1.0
    scale = adjacency.sum(2, keepdim=True).rsqrt()
    logits = (scale * adjacency * scale.mT) @ torch.randn(5, 40 * 3)  # forty one-layer GCNs
    predictions = logits.view(1024, 200, 3).argmax(2).numpy()
    ones, zeros = graphs.astype(int), 1 - graphs
    added, deleted = zeros @ ones.T, ones @ zeros.T  # from the row's graph to the column's
    chances = noise.p_add**added * (1 - noise.p_add) ** (zeros @ zeros.T)
    chances = chances * noise.p_delete**deleted * (1 - noise.p_delete) ** (ones @ ones.T)
    shares = np.stack([chances @ (predictions == x) for x in range(3)], axis=2)
    smoothed, clean = shares.argmax(2), 0b0110100101
    rival, share = np.sort(shares[clean])[:, 1:].T
    share = share.clip(max=1) - 1e-9
    certificate = Certificate.of_bounds(share, rival + 1e-9 if multiclass else 1 - share, noise)
    holds = np.stack(list(map(certificate.holds, added[clean], deleted[clean])))
    is_changed = smoothed != smoothed[clean]
    assert not (holds & is_changed).any()
    assert is_changed.sum() > 1000 < holds.sum()  # so neither side is empty


def test_the_noise_has_its_distribution():
    """Over all 8 graphs on three nodes, which also tells that the pairs are independent."""
    graph = Graph.undirected(torch.zeros(3, 1), torch.tensor([[0], [2]]))
    seen = np.zeros(8)
    for _ in range(1500):
        noisy = EdgeNoise(0.2, 0.3).sample(graph, new_seed())
        assert noisy.adjacency.to_dense().equal(noisy.adjacency.to_dense().t())
        seen[int((2 ** (noisy.pairs.sum(0) - 1)).sum())] += 1
    present, bits = np.array([0.2, 0.7, 0.2]), np.arange(8)[:, None] >> np.arange(3) & 1
    assert chisquare(seen, 1500 * np.where(bits, present, 1 - present).prod(1)).pvalue > 0.01


def test_a_relaxed_graph_with_whole_flips_meets_the_same_noise(dataset):
    graph, noise = dataset.graph, EdgeNoise(0.1, 0.3)
    kept = graph.edge_index.sum(0) % 3 > 0
    expected = noise.sample(Graph(graph.x, graph.adjacency.keep(kept)), 7).adjacency.to_dense()
    for weights in (kept.float(), kept.float().requires_grad_()):
        assert noise.sample(graph.with_weights(weights), 7).adjacency.to_dense().equal(expected)


@pytest.mark.parametrize(
    "build",
    [
        models.GCN,
        models.GraphSAGE,
        lambda *sizes: models.GRAND(*sizes, package.Solver(0.6, 2, 1)),
        lambda *sizes: GNNGuard().wrap(models.GCN(*sizes)),
    ],
)
def test_the_votes_are_the_models_predictions_on_the_noisy_copies(build, dataset):
    base, graph = build(16, 4).eval(), dataset.graph
    with seeded(1):
        votes = QUICK.wrap(base).count_votes(graph, 5)
    with seeded(1):
        copies = [QUICK.noise.sample(graph, new_seed()) for _ in range(5)]
    assert votes.equal(sum(torch.eye(4).long()[base.logits(x).argmax(1)] for x in copies))
    assert all(weight.requires_grad for weight in base.parameters())


class Net(torch.nn.Module):
    def __init__(self, in_channels, out_channels, cached=False):
        super().__init__()
        self.conv = GCNConv(in_channels, out_channels, cached=cached)

    def forward(self, x, edge_index, edge_weight=None):
        return self.conv(x, edge_index, edge_weight)


def test_a_users_module_meets_every_copy_although_it_caches_its_graph(data):
    plain, caching = (
        certify(partial(Net, cached=cached), data, defense=QUICK, epochs=10)
        for cached in (False, True)
    )
    assert plain.nodes.equals(caching.nodes)
    assert plain.nodes.deletions.nunique() > 1


class Reseeding(Net):
    def forward(self, x, edge_index):
        torch.manual_seed(0)
        return super().forward(x, edge_index)


def test_a_module_that_sets_the_seed_in_its_forward_gets_the_same_certificate(data):
    plain, reseeding = package.train(Net, data, epochs=10), Reseeding(16, 4)
    reseeding.load_state_dict(plain.state_dict())
    expected, found = (certify(x, data, defense=QUICK) for x in (plain, reseeding))
    assert found.nodes.equals(expected.nodes)


class Holding(Net):
    def __init__(self, edges):
        super().__init__(16, 4)
        self.register_buffer("edges", edges)

    def forward(self, x, edge_index):
        return super().forward(x, self.edges)


def test_a_module_that_holds_its_own_graph_gets_no_certificate(data):
    with pytest.raises(SettingError, match="Holding holds a graph of its own in edges"):
        certify(Holding(data.edge_index), data, defense=QUICK)


def test_the_table_counts_the_nodes_that_are_right_and_certified(model, data):
    result = certify(model, data)
    nodes = result.nodes
    right = nodes[nodes.prediction == nodes.label]
    assert result.accuracy == len(right) / len(nodes) > 0.5
    assert result.abstentions == pytest.approx(nodes.abstains.mean())
    for deletions, share in result.table.loc[0].items():
        assert share == pytest.approx((right.deletions >= deletions).sum() / len(nodes), abs=1e-5)
    assert result.score == pytest.approx(result.table.to_numpy().ravel()[1:].sum(), abs=1e-4)
    assert result.score > 0


def test_training_prediction_and_certificate_each_have_noise_of_their_own(data, monkeypatch):
    seen, sample = [], EdgeNoise.sample
    monkeypatch.setattr(EdgeNoise, "sample", lambda *x: seen.append(x[2]) or sample(*x))
    certify(models.GCN, data, defense=QUICK, epochs=4)
    assert len(set(seen) - {0}) == 4 + QUICK.votes + QUICK.samples


def test_an_attack_harms_the_smoothed_model_but_no_certified_target(data):
    defense = Smoothing(p_add=0.05, p_delete=0.6, samples=100, votes=20)
    targets = data.test_mask.nonzero().flatten()[:8]
    attack = GRBCD(target_nodes=targets, flips=1, **WHITE_BOX)
    result = package.attack(
        models.GCN, data, attack, protocol="evasion", defense=defense, epochs=30
    )
    nodes = result.nodes
    assert nodes.margin.mean() < nodes.clean_margin.mean()
    assert nodes.margin.abs().max() <= 1  # shares of the votes
    assert (nodes.margin[nodes.certified] > 0).all()
    assert 0 < nodes.certified.sum() < len(nodes)


def test_flips_are_certified_only_if_they_are_so_however_they_are_split():
    certificate = Certificate(np.array([[9, 9, 9], [9, 0, -1], [9, -1, -1], [1, 0, 0], [-1] * 3]))
    most = sum(certificate.holds_for_flips(flips).astype(int) for flips in range(5)) - 1
    assert most.tolist() == [2, 1, 0, 1, -1]


def test_an_attack_that_spends_nothing_does_not_get_its_budget_certified(model, data):
    targets = data.test_mask.nonzero().flatten()[:8]
    attack = LRBCD(target_nodes=targets, flips=3, separate=False, local_rate=0.01)
    result = package.attack(model, data, attack)
    assert result.perturbation["spent"] == 0
    assert not result.nodes.certified.any()


def test_an_attack_through_the_noise_beats_random_flips(model, data):
    adaptive = PRBCD(0.3, iterations=6, block_size=600, lr=100, **WHITE_BOX)
    found, control = (package.attack(model, data, x) for x in (adaptive, RandomFlips(0.3)))
    assert found.accuracy < control.accuracy - 0.1


@pytest.mark.parametrize(
    ("stack", "reason"),
    [
        ([Jaccard(similarity="cosine"), QUICK], "before the noise"),
        ([QUICK, Jaccard(similarity="cosine")], "before the noise"),
        ([QUICK, GNNGuard()], "last in the stack"),
        ([QUICK, QUICK], "twice"),
        ([], "Only a smoothed model"),
    ],
)
def test_a_stack_that_voids_the_certificate_is_refused(stack, reason, data):
    with pytest.raises(SettingError, match=reason):
        certify(models.GCN, data, defense=stack)


def test_a_trained_smoothed_model_refuses_a_filter_and_edge_weights(model, data):
    with pytest.raises(SettingError, match="before the noise"):
        certify(model, data, defense=Jaccard(similarity="cosine"))
    weighted = data.clone()
    weighted.edge_weight = torch.full((data.num_edges,), 0.5)
    with pytest.raises(SettingError, match="without edge weights"):
        certify(model, weighted)


def test_other_threats_are_told_that_the_certificate_is_not_for_them(model, data):
    with pytest.warns(UserWarning, match="flipped edges alone"):
        result = package.attack(model, data, FeatureAttack(epsilon=1, steps=2, **WHITE_BOX))
    assert result.accuracy < result.clean_accuracy
    with pytest.warns(UserWarning, match="Nothing is certified"):
        result = package.attack(models.GCN, data, RandomFlips(0.1), defense=QUICK, epochs=2)
    assert result.certificate is None


@pytest.mark.parametrize(
    "settings",
    [{"p_add": 0, "p_delete": 0}, {"p_add": 0.5, "p_delete": 0.5}, {"samples": 6}, {"alpha": 0}],
)
def test_settings_that_can_certify_nothing_are_refused(settings):
    with pytest.raises(SettingError, match=next(iter(settings))):
        Smoothing(**settings)


def test_an_output_that_is_not_finite_is_no_vote(dataset):
    base = models.GCN(16, 4).eval()
    base.layers[1].bias.data[2] = torch.nan
    with pytest.raises(DivergedError):
        QUICK.wrap(base).logits(dataset.graph)


def test_a_users_saved_model_comes_back_smoothed(fgnn, output_dir):
    run = "run dataset.nodes=60 train.epochs=3 defense=smoothing defense.samples=20 defense.votes=4"
    own = "model=custom model._target_=torch_geometric.nn.GCN +model.hidden_channels=8"
    done = fgnn(f"{run} {own} +model.num_layers=2 save.model=true")
    result = done.result
    assert f"; {result['metrics']['abstain_share']:.2%} abstain" in done.out
    assert result["curves"]["certified_with_additions_0"][0] <= result["metrics"]["test_acc"] + 1e-5
    data = package.load_dataset("synthetic")
    loaded = package.load_model(next(output_dir.rglob("model.pt")), kind=GCN)
    assert set(loaded(data.x, data.edge_index).unique().tolist()) <= {0, 0.25, 0.5, 0.75, 1}
