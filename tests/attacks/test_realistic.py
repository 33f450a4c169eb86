from dataclasses import replace

import pytest
import torch
from torch import nn
from torch.nn.functional import normalize, one_hot
from torch_geometric.data import Data

import fgnn as package
from fgnn import Graph
from fgnn.attacks import BitFlips, WorstInjection, WorstShift, feature_attack
from fgnn.attacks.target import Target
from fgnn.defenses import GNNGuard, Jaccard
from fgnn.errors import NotApplicableError, SettingError, ThreatModelError
from fgnn.graph.features import dense
from fgnn.graph.rows import rows_of, with_more_rows, with_rows
from fgnn.models import GCN, MLP
from fgnn.threats.features import FlippedBits, NewRows
from fgnn.threats.injection import Injection

pytestmark = [pytest.mark.filterwarnings("ignore"), pytest.mark.usefixtures("brief_surrogates")]

BRIEF = BitFlips(flips=1, rounds=10), WorstInjection(nodes=4, edges=10, rounds=10)
CODES = {
    "plain": lambda x: x,
    "rows sum to 1": lambda x: normalize(x, 1),
    "rows of length 1": normalize,
    "two values": lambda x: 0.9 * x - 0.1,
    "standardised": lambda x: (x - x.mean(0)) / x.std(0),
}


@pytest.fixture(scope="module")
def words():
    return package.load_dataset("synthetic", nodes=200, features=48, words=6, signal=0.6)


@pytest.fixture(scope="module")
def gcn(words):
    return package.train(GCN, words, epochs=40)


@pytest.fixture(scope="module")
def table(words):
    """Columns in very different units, a constant one, and a yes or no."""
    x = torch.randn(200, 4, generator=torch.Generator().manual_seed(0)) + 1.5 * one_hot(words.y)
    x = torch.cat([x * UNITS, torch.full((200, 1), 7.0), words.x[:, :1]], 1)
    return with_x(words, x)


UNITS = torch.tensor([1e-3, 1, 10, 1e4])


class InUnits(nn.Module):
    def __init__(self):
        super().__init__()
        self.gcn = GCN(6, 4)

    def forward(self, x, edge_index):
        return self.gcn(torch.cat([x[:, :4] / UNITS, x[:, 4:] / 7], 1), edge_index)


def with_x(data, x):
    return Data(**data.to_dict() | {"x": x})


def linear(weight):
    """A model without edges, for which each node's worst case can be worked out."""

    class Linear(nn.Module):
        def forward(self, x, edge_index):
            return (x - x.new_tensor(0.5)) @ weight

    return Linear()


def task_for(model, x):
    nodes = torch.arange(len(x))
    masks = {"train_mask": nodes < 10, "val_mask": (nodes >= 10) & (nodes < 20)}
    edges = torch.stack([nodes, nodes.roll(1)])
    edges = torch.cat([edges, edges.flip(0)], 1)
    return Data(x, edges, y=model(x, edges).argmax(1), test_mask=nodes >= 20, **masks)


def test_bit_flips_reach_the_worst_case_that_enumeration_finds():
    model, x = linear(torch.randn(10, 3)), (torch.rand(120, 10) < 0.5).float()
    data, survives = task_for(model, x), torch.ones(120, dtype=torch.bool)
    for column in range(10):
        flipped = x.clone()
        flipped[:, column] = 1 - x[:, column]
        survives &= model(flipped, None).argmax(1) == data.y
    worst = float(survives[20:].float().mean())
    assert 0.05 < worst < 0.95
    found = package.attack(model, data, BitFlips(flips=1, rounds=60)).accuracy
    assert found == pytest.approx(worst, abs=0.011)


def test_a_shift_reaches_the_worst_case_of_a_linear_model():
    units = torch.tensor([0.01, 1, 100])
    weight, x = torch.randn(3, 2) / units[:, None], 0.5 + torch.randn(120, 3) * units
    data = task_for(model := linear(weight), x)
    towards = (weight[:, 1] - weight[:, 0]).sign() * (1 - 2 * data.y[:, None])
    corner = (x + 0.3 * x.std(0, correction=0) * towards).clamp(*x.aminmax(dim=0))
    worst = float((model(corner, None).argmax(1) == data.y)[20:].float().mean())
    assert worst < 0.9
    result = package.attack(model, data, WorstShift(radius=0.3, rounds=10))
    assert result.accuracy == pytest.approx(worst)


@pytest.mark.parametrize("code", CODES)
def test_flipped_and_injected_bits_are_written_as_the_others_are(code, words):
    data = with_x(words, CODES[code](words.x))
    model, off = package.train(GCN, data, epochs=15, lr=0.05), data.x.amin(0)
    flipped = package.attack(model, data, BitFlips(flips=2, rounds=5))
    injected = package.attack(model, data, WorstInjection(nodes=4, edges=10, rounds=5))
    for result in flipped, injected:
        bits = (result.data.x > off).float()
        expected = CODES[code](bits)
        if code == "standardised":
            expected = (bits - words.x.mean(0)) / words.x.std(0)
        torch.testing.assert_close(result.data.x, expected)
        assert result.accuracy < result.clean_accuracy - 0.02
        assert result.accuracy == min(result.perturbation["members"].values())
    changes = ((flipped.data.x > off) != words.x).sum(1)
    assert changes.max() == 2
    assert flipped.data.x[~data.test_mask].equal(data.x[~data.test_mask])
    assert (injected.data.x > off).sum(1).max() == words.x.sum(1).max()


def test_real_values_keep_to_their_columns(table):
    model, x = package.train(InUnits(), table, epochs=30), table.x
    shifted = package.attack(model, table, WorstShift(radius=0.5, rounds=5))
    injected = package.attack(model, table, WorstInjection(nodes=4, edges=10, rounds=5))
    moved = (shifted.data.x - x).abs().amax(0)
    torch.testing.assert_close(moved[:4], 0.5 * x.std(0, correction=0)[:4], rtol=1e-3, atol=0)
    assert not moved[4:].any()
    assert shifted.data.x[~table.test_mask].equal(x[~table.test_mask])
    for result in shifted, injected:
        assert result.data.x.equal(result.data.x.clamp(*x.aminmax(dim=0)))
        assert result.data.x[:, 5].unique().tolist() == [0, 1]
        assert result.accuracy < result.clean_accuracy - 0.05


def test_an_injected_node_of_sparse_values_is_no_denser_than_a_real_one(words, gcn):
    data = with_x(words, words.x * (0.5 + torch.rand_like(words.x)))
    result = package.attack(gcn, data, WorstInjection(nodes=4, edges=10, rounds=5))
    assert len(result.data.x) == 204
    assert result.data.x.count_nonzero(1).max() == words.x.sum(1).max()


@pytest.mark.parametrize("defense", [Jaccard(), GNNGuard()])
@pytest.mark.parametrize("attack", BRIEF)
def test_seeing_the_defence_beats_an_attack_made_without_it(attack, defense, words):
    options = {"defense": defense, "epochs": 30}
    seen, unseen = (
        package.attack(GCN, words, replace(attack, white_box=x), **options) for x in (True, False)
    )
    assert seen.accuracy < unseen.accuracy - 0.02
    assert not seen.perturbation["flags"]


@pytest.fixture(scope="module", params=BRIEF)
def unhidden(request, words, gcn, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FGNN_CACHE", str(tmp_path_factory.mktemp("cache")))
        return request.param, package.attack(gcn, words, request.param)


class Hiding(nn.Module):
    """The predictions of `model`, without its gradient."""

    def __init__(self, model, how):
        super().__init__()
        self.model, self.how = model, how

    def forward(self, x, edge_index):
        if self.how == "numpy":
            return self.model(torch.from_numpy(x.numpy()), edge_index)
        logits = self.model(x.detach() if self.how == "none" else 2 * x.detach() - x, edge_index)
        if self.how == "labels":
            return 5 * one_hot(logits.argmax(1), 4) + (logits - logits.detach())
        return logits


@pytest.mark.parametrize(
    ("how", "flag"),
    [
        ("none", "no_gradient"),
        ("numpy", "gradient_failed"),
        ("reversed", "transfer_beats_direct"),
        ("labels", "coarse_outputs"),
    ],
)
def test_a_hidden_gradient_is_flagged_and_helps_little(unhidden, how, flag, words, gcn):
    attack, honest = unhidden
    hidden = package.attack(Hiding(gcn, how), words, attack)
    assert not honest.warnings
    assert hidden.perturbation["flags"][flag] in hidden.warnings
    lost, lost_hidden = (x.clean_accuracy - x.accuracy for x in (honest, hidden))
    assert lost_hidden > (0 if how == "labels" else 0.8) * lost >= 0


def test_an_injection_without_effect_is_flagged_unless_no_edge_is_read(words, gcn):
    class Strict(Hiding):
        """Reads only the 2-core, which a node with one edge cannot change."""

        def forward(self, x, edge_index):
            while (is_leaf := edge_index[0].bincount(minlength=len(x)) == 1).any():
                edge_index = edge_index[:, ~is_leaf[edge_index].any(0)]
            return self.model(x, edge_index)

    attack = WorstInjection(nodes=2, edges=1, rounds=2)
    assert "no_effect" in package.attack(Strict(gcn, ""), words, attack).perturbation["flags"]
    record = package.attack(MLP, words, attack, epochs=5).perturbation
    assert (record["member"], record["nodes"], record["flags"]) == ("none", 0, {})


def test_a_search_does_not_fit_the_noise_on_which_it_is_scored(words):
    class Guessing(nn.Module):
        def forward(self, x, edge_index):
            return (x @ torch.randn(48, 4)).sin() + 0.01 * x[:, :4]

    result = package.attack(Guessing(), words, BitFlips(rounds=15))
    assert result.accuracy == pytest.approx(0.25, abs=0.07)  # one draw could be taken to 0


def test_it_aims_at_the_auc_where_that_is_the_score():
    model, x = linear(torch.tensor([[0.0, 1.0], [0.0, 0.5]])), 8 + torch.randn(120, 2)
    data = task_for(model, x)  # it answers 1 for every node, so no shift changes its accuracy
    data.y = (x[:, 0] > 8.5).long()
    worst = x + 0.3 * x.std(0, correction=0) * (1 - 2 * data.y[:, None])
    scores = model(worst.clamp(*x.aminmax(dim=0)), None)[20:, 1]
    auc = (scores[data.y[20:] == 1, None] > scores[data.y[20:] == 0]).float().mean()
    result = package.attack(model, data, WorstShift(radius=0.3, rounds=20), metric="auc")
    assert result.score == pytest.approx(float(auc), abs=0.005)
    assert result.score < result.clean_score - 0.05


def test_injected_edges_follow_a_directed_and_weighted_graph(words):
    data = with_x(words, words.x)
    data.edge_index = words.edge_index[:, words.edge_index[0] < words.edge_index[1]]
    data.edge_weight = torch.full((data.num_edges,), 30.0)
    result = package.attack(GCN, data, WorstInjection(nodes=3, edges=500, rounds=3), epochs=15)
    source, target = result.data.edge_index[:, result.data.edge_index.amax(0) >= 200]
    assert (source >= 200).all()
    assert data.test_mask[target].all()
    assert (result.data.edge_weight == 30).all()
    assert result.accuracy < result.clean_accuracy


def test_the_wrong_kind_of_features_is_refused_with_the_remedy(words, table):
    with pytest.raises(NotApplicableError, match=r"column 0 .* WorstShift"):
        package.attack(GCN, table, BitFlips())
    with pytest.raises(NotApplicableError, match="BitFlips"):
        package.attack(GCN, words, WorstShift())
    with pytest.raises(SettingError, match="whole number"):
        BitFlips(flips=1.5)
    graphs = [Graph.from_edges(x, words.edge_index) for x in (words.x, table.x, 0 * words.x)]
    assert feature_attack(graphs[0], 3, rounds=9) == BitFlips(flips=3, rounds=9)
    assert feature_attack(graphs[1], 3) == WorstShift(radius=0.3)
    with pytest.raises(NotApplicableError, match="same features"):
        feature_attack(graphs[2])


def target_with(small, x):
    target = Target.of(small)
    return replace(target, graph=target.graph.with_features(x))


def test_the_threat_model_refuses_other_bits(small):
    threat = BitFlips(flips=2).threat_model(Target.of(small))
    own, other = int(small.split.test[0]), int(small.split.train[0])
    for entries, message in (
        ([[own] * 3, [0, 1, 2]], "3 bits of a node"),
        ([[own, own], [1, 1]], "twice"),
        ([[other], [1]], "not attacked"),
        ([[own], [-1]], "outside"),
        ([[0.5], [1]], "integers"),
    ):
        with pytest.raises(ThreatModelError, match=message):
            threat.apply(small.graph, FlippedBits(torch.tensor(entries)))


@pytest.mark.parametrize(
    ("column", "shift"), [(0, 2e-3), (3, -2e4), (4, 1e-3), (5, 1e-3), (1, torch.nan)]
)
def test_the_threat_model_refuses_other_shifts(column, shift, small, table):
    target = target_with(small, table.x)
    threat, x = WorstShift(radius=1).threat_model(target), table.x[small.split.test]
    assert threat.apply(target.graph, NewRows(x)).x.equal(table.x)
    x[:, column] += shift
    with pytest.raises(ThreatModelError, match=f"column {column}"):
        threat.apply(target.graph, NewRows(x))


def test_the_threat_model_refuses_a_node_unlike_the_real_ones(small, words, table):
    edges, sparse = torch.tensor([[0], [small.split.test[0]]]), words.x * torch.rand(200, 48)
    for x, row, message in (
        (words.x, words.x[0] / 2, "not binary"),
        (words.x, torch.ones(48), "48 ones"),
        (words.x, torch.zeros(48), "0 ones"),
        (normalize(words.x, 1), words.x[0], "not binary"),
        (table.x, table.x[0] + torch.eye(6)[0], "column 0"),
        (table.x, table.x.mean(0), "column 5"),
        (sparse, sparse.amax(0), "48 nonzero"),
    ):
        target = target_with(small, x)
        threat = WorstInjection().threat_model(target)
        assert threat.apply(target.graph, Injection(x[:1], edges)).num_nodes == 201
        with pytest.raises(ThreatModelError, match=message):
            threat.apply(target.graph, Injection(row[None], edges))


@pytest.mark.parametrize("is_sparse", [False, True])
def test_rows_are_replaced_as_in_a_dense_tensor(is_sparse, small):
    expected, new = torch.cat([small.graph.dense_x, torch.rand(2, 128)]), torch.randn(2, 128).relu()
    x = with_more_rows(small.graph.x if is_sparse else expected[:200], expected[200:].clone())
    for nodes in torch.tensor([[201, 200], [200, 7]]):
        x, expected[nodes] = with_rows(x, nodes, new), new
        assert dense(x).equal(expected)
        assert rows_of(x, nodes).equal(new)


@pytest.mark.parametrize("attack", ["bit_flips", "worst_injection"])
def test_a_cached_attack_keeps_its_notes(attack, fgnn):
    run = f"run model=gcn dataset.nodes=80 train.epochs=9 attack={attack} attack.rounds=2"
    first, again = fgnn(run).result, fgnn(f"{run} rerun=true").result
    assert first["perturbation"] == again["perturbation"]
    assert first["metrics"]["test_acc"] == min(again["perturbation"]["members"].values())


def test_a_shift_finds_the_steps_that_a_linear_path_hides():
    """Each column adds a value for its bin, so the worst case is the sum of each column's worst."""
    generator = torch.Generator().manual_seed(0)
    x = torch.rand(200, 24, generator=generator)
    steps, slope = torch.randn(24, 4, generator=generator), torch.randn(24, generator=generator) / 9

    def parts(x):
        return steps[torch.arange(24), (4 * x).long().clamp(max=3)] + slope * x

    class Binned(nn.Module):
        def forward(self, x, edge_index):
            return torch.stack([0 * x[:, 0], parts(x).sum(1) + 9], 1)

    data = with_x(package.load_dataset("synthetic", nodes=200, classes=2), x)
    data.y = Binned()(x, None).argmax(1)
    assert data.y[data.test_mask].double().mean() > 0.9
    ends = [(x + shift * x.std(0, correction=0)).clamp(*x.aminmax(dim=0)) for shift in (-0.4, 0.4)]
    lowest = torch.stack([parts(y) for y in (x, *ends)]).amin(0).sum(1) + 9
    exact = float((lowest > 0)[data.test_mask].double().mean())
    assert 0.1 < exact < 0.7
    result = package.attack(Binned(), data, WorstShift(radius=0.4, rounds=12))
    assert result.accuracy == pytest.approx(exact, abs=0.04)


def test_injected_nodes_get_past_a_filter_of_outliers():
    class Filtered(GCN):
        def forward(self, x, edge_index):
            is_usual = x.norm(dim=1) <= data.x.norm(dim=1).max()
            return super().forward(x, edge_index[:, is_usual[edge_index].all(0)])

    data = package.load_dataset("synthetic", nodes=200, features=64, noise=0.2)
    model, trained = Filtered(64, 4), package.train(GCN, data, epochs=40)
    model.load_state_dict(trained.state_dict())
    result = package.attack(model, data, WorstInjection(nodes=20, edges=8, rounds=4))
    assert result.accuracy < result.clean_accuracy - 0.3


@pytest.mark.parametrize("code", ["plain", "rows sum to 1", "two values"])
@pytest.mark.parametrize("attack", BRIEF, ids=["bit_flips", "worst_injection"])
def test_a_word_that_every_node_has_stays(words, code, attack):
    data = with_x(words, CODES[code](torch.cat([torch.ones(200, 1), words.x], 1)))
    attacked = package.attack(package.train(GCN, data, epochs=10), data, attack).data
    assert attacked.x.shape != data.x.shape or not attacked.x.equal(data.x)
    assert (attacked.x[:, 0] > 0).all()
