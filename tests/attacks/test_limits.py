"""The user's own attacker, and the score at which it aims."""

import pytest
import torch
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

import fgnn as library
from fgnn.attacks import GRBCD, LRBCD, PRBCD, MetaPGD, RandomFlips, WorstCase
from fgnn.data.convert import to_data
from fgnn.data.synthetic import generate
from fgnn.defenses import Smoothing
from fgnn.errors import SettingError, ThreatModelError
from fgnn.graph import Graph
from fgnn.models import GCN
from fgnn.tasks import NodeClassification
from fgnn.threats import EdgeFlips
from fgnn.threats.edges import Flips
from fgnn.threats.limits import Limits

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

QUICK = {"block_size": 1000, "iterations": 4}
ATTACKS = {
    "random": RandomFlips,
    "prbcd": lambda *rate, **x: PRBCD(*rate, **QUICK, **x),
    "grbcd": lambda *rate, **x: GRBCD(*rate, **QUICK, **x),
    "meta_pgd": lambda *rate, **x: MetaPGD(*rate, white_box=False, **QUICK, **x),
    "worst_case": WorstCase,
}
MINE = list(range(0, 150, 10))


@pytest.fixture(scope="module")
def data():
    dataset = generate(nodes=150)
    return to_data(dataset, dataset.graph)


@pytest.fixture(scope="module")
def gcn(data):
    return library.train(GCN, data, epochs=20)


def adjacency(data):
    return torch.zeros(150, 150).index_put(tuple(data.edge_index), torch.ones(1))


@pytest.mark.usefixtures("brief_attacks", "brief_surrogates")
@pytest.mark.parametrize("only", ["additions", "deletions"])
@pytest.mark.parametrize("name", ATTACKS)
def test_an_attack_keeps_to_all_limits_and_still_flips(name, only, gcn, data):
    attack = ATTACKS[name](0.025, only=only, controlled_nodes=MINE, local_rate=0.5)
    result = library.attack(gcn, data, attack)
    change = adjacency(result.data) - adjacency(data)
    others = [x for x in range(150) if x not in MINE]
    assert change.unique().tolist() == ([0, 1] if only == "additions" else [-1, 0])
    assert not change[others][:, others].any()
    assert (change.abs().sum(1) <= adjacency(data).sum(1) // 2).all()
    assert "budget_unspent" not in result.perturbation.get("flags", {})
    assert result.threat["constraints"].items() >= {"only": only, "controlled_nodes": 15}.items()


def test_a_rate_can_be_a_share_of_the_edges_at_the_targets(gcn, data):
    data = data.clone()
    data.test_mask[data.test_mask.nonzero()[20:]] = False
    at_targets = int(data.test_mask[data.edge_index].any(0).sum()) // 2
    result = library.attack(gcn, data, RandomFlips(0.5, relative_to="targets"))
    assert result.perturbation["spent"] == at_targets // 2 < data.num_edges // 8
    assert result.threat["unit"] == "of the edges at the targets"


@pytest.mark.parametrize(
    ("limits", "pairs", "message"),
    [
        (Limits(only="additions"), [[0], [1]], "other flips than additions"),
        (Limits(only="deletions"), [[0], [2]], "other flips than deletions"),
        (Limits(controlled=torch.tensor([3])), [[0, 0], [3, 2]], r"\[0, 2\], and controls neither"),
        (Limits(local_rate=0.5), [[1, 1], [2, 3]], "Node 1 is an end of 2 flips, and may be of 1"),
    ],
)
def test_the_threat_model_refuses_what_breaks_a_limit(limits, pairs, message):
    path = Graph.undirected(torch.ones(5, 1), torch.tensor([[0, 1, 2, 3], [1, 2, 3, 4]]))
    with pytest.raises(ThreatModelError, match=message):
        EdgeFlips(9, limits=limits).apply(path, Flips(torch.tensor(pairs)))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: WorstCase(0.1, only="adds"), "only"),
        (lambda: WorstCase(0.1, relative_to="nodes"), "relative_to"),
        (lambda: WorstCase(0.1, controlled_nodes=[]), "is empty"),
        (lambda: WorstCase(0.1, controlled_nodes=[0.5]), "no id"),
        (lambda: WorstCase(flips=2, local_rate=0.5), "goes with a `rate`"),
        (lambda: LRBCD(flips=2, only="additions"), "goes with a `rate`"),
    ],
)
def test_a_bad_limit_is_refused(build, message):
    with pytest.raises(SettingError, match=message):
        build()


@pytest.mark.parametrize("dtype", [torch.bool, torch.uint8, torch.long, torch.float])
def test_controlled_nodes_are_a_set_however_they_are_given(dtype):
    mask = torch.zeros(9, dtype=dtype).index_fill(0, torch.tensor([2, 7]), 1)
    assert WorstCase(controlled_nodes=mask) == WorstCase(controlled_nodes=[7, 2, 7])
    assert WorstCase(controlled_nodes=[1, 0]).controlled_nodes == (0, 1)


@pytest.mark.parametrize("name", ["random", "prbcd", "worst_case"])
@pytest.mark.parametrize(
    ("limit", "cause"),
    [
        ({"controlled_nodes": torch.ones(9, dtype=torch.bool)}, "mask of 9 nodes"),
        ({"local_rate": 0.01}, "a node needs 100 edges"),
    ],
)
def test_a_limit_that_does_not_fit_the_graph_is_refused(data, gcn, name, limit, cause):
    with pytest.raises(SettingError, match=cause):
        library.attack(gcn, data, ATTACKS[name](0.05, **limit))


def test_the_limits_have_keys_and_an_unknown_node_is_named(fgnn):
    run = "run dataset.nodes=100 train.epochs=3 model=gcn attack=random attack.only=additions"
    assert "names 100" in fgnn(run, "attack.controlled_nodes=[3,100]").err
    threat = fgnn(run, "attack.controlled_nodes=[3,4]").result["threat"]
    assert threat["constraints"]["controlled_nodes"] == 2


@pytest.mark.parametrize("scale", [0.001, 1000])
def test_an_added_edge_weighs_as_much_as_the_median_one(scale, gcn, data):
    data = data.clone()
    data.edge_weight = scale * (1.0 + data.edge_index.sum(0) % 3)
    attacked = library.attack(gcn, data, PRBCD(0.05, only="additions", **QUICK)).data
    is_new = adjacency(data)[tuple(attacked.edge_index)] == 0
    assert attacked.edge_weight[is_new].unique().tolist() == pytest.approx([2 * scale])


def test_the_default_block_grows_with_the_budget():
    assert [PRBCD().block_for(x) for x in (100, 25_950)] == [50_000, 103_800]


def test_smoothings_default_noise_is_in_proportion_to_the_edges(fgnn):
    graph = generate(nodes=20_000, features=4).graph
    p_add = Smoothing().resolve_settings(graph)["p_add"]
    assert p_add * 20_000**2 / 2 == pytest.approx(0.65 * graph.pairs.shape[1], rel=0.05)
    run = "run dataset.nodes=100 train.epochs=2 model=gcn defense=smoothing defense.samples=10"
    assert fgnn(run, "defense.votes=2").result["config"]["defense"]["p_add"] == 0.001


@pytest.mark.parametrize("metric", ["auc", "balanced_acc"])
def test_the_steps_that_are_lost_add_up_to_the_score(metric):
    labels = (torch.rand(2000) < 0.1).long()
    logits = torch.randn(2000, 2) + torch.eye(2)[labels]
    task = NodeClassification(metric)
    steps, weights = task.harm(logits, labels).steps(logits)
    lost = (weights * (steps > task.margins(logits, labels)[:, None]).float().mean(1)).mean()
    expected = (
        roc_auc_score(labels, logits[:, 1] - logits[:, 0])
        if metric == "auc"
        else balanced_accuracy_score(labels, logits.argmax(1))
    )
    assert 1 - float(lost) == pytest.approx(expected, abs=0.005)
    assert task.score(logits, labels) == pytest.approx(expected)


@pytest.mark.parametrize("build", [WorstCase, lambda rate: PRBCD(rate, block_size=3000)])
def test_an_attack_lowers_the_auc_more_if_it_aims_at_it(build, shorten_attacks):
    shorten_attacks(lambda steps: steps // 3)
    dataset = generate(nodes=400)
    fraud = to_data(dataset, dataset.graph)
    fraud.y = (fraud.y == 0).long()
    fraud.test_mask[(fraud.test_mask & (fraud.y == 1)).nonzero()[20:]] = False
    model = library.train(GCN, fraud, epochs=30, metric="auc")
    auc, accuracy = (
        library.attack(model, fraud, build(0.025), metric=x) for x in ("auc", "accuracy")
    )
    assert auc.score == auc.auc < accuracy.auc - 0.05


@pytest.mark.usefixtures("brief_attacks")
def test_without_labels_the_auc_of_a_detector_that_flags_nobody_still_falls(data):
    fraud = data.clone()
    fraud.y = (fraud.y == 0).long()
    model = library.train(GCN, fraud, epochs=30, metric="auc")
    model.layers[-1].bias.data[0] += 30
    result = library.attack(model, fraud, WorstCase(0.025, knows_labels=False), metric="auc")
    assert result.nodes.clean_prediction.sum() == 0
    assert result.score < result.clean_score - 0.02
