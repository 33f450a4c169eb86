"""Users' defences and losses, stacks, and GNNGuard beyond GCN."""

import pytest
import torch
from torch_geometric.nn import GCN as PyGGCN

import fgnn
from fgnn.attacks import DICE, PRBCD
from fgnn.data.convert import from_data
from fgnn.data.similarity import edge_cosines
from fgnn.defenses import SVD, AdversarialTraining, Compose, GNNGuard, Jaccard
from fgnn.errors import SettingError
from fgnn.graph import Graph
from fgnn.models import GAT, GCN, RGCN
from tests.fixtures import researchers as users

QUICK = {"epochs": 15, "lr": 0.05}
BLOCK = PRBCD(0.2, white_box=True, block_size=500, iterations=3)


@pytest.fixture(scope="module")
def data():
    return fgnn.load_dataset("synthetic", nodes=users.NODES, features=64, words=8, signal=0.6)


def accuracy(model, data):
    return fgnn.attack(model, data, DICE(0)).accuracy


@pytest.mark.parametrize("how", ["delete", "add", "reweight"])
def test_a_transform_is_the_same_as_training_on_its_graph(how, data):
    graph, rewired = users.Rewire(how).transform(from_data(data).graph), data.clone()
    rewired.edge_index, rewired.edge_weight = graph.edge_index, graph.adjacency.values
    defended = fgnn.train(users.Plain, data, defense=users.Rewire(how), **QUICK)
    bare = fgnn.train(users.Plain, rewired, **QUICK)
    torch.testing.assert_close(defended(data), bare(data.x, graph.edge_index, rewired.edge_weight))
    result = fgnn.attack(defended, data, BLOCK if how == "reweight" else DICE(0.9))
    predicted = defended(result.data).argmax(1)[data.test_mask]
    assert predicted.tolist() == result.nodes.prediction.tolist()
    assert result.accuracy < result.clean_accuracy


@pytest.mark.parametrize(
    ("defense", "message"),
    [
        (users.Rewire("negative"), "negative or not finite"),
        (users.Rewire("shrink"), r"Keep them \[120, 64\]"),
        (users.Rewire("tensor"), "must return a Graph"),
        (users.OwnLoop(steps=0), "left the model untrained"),
        ([users.OwnLoop(), users.Misleads()], "OwnLoop and Misleads cannot be stacked"),
    ],
)
def test_a_defence_that_breaks_its_contract_is_refused(defense, message, data):
    with pytest.raises(SettingError, match=message):
        fgnn.train(GCN, data, defense=defense, epochs=1)


def test_a_white_box_is_refused_where_a_transform_cuts_the_gradient(data):
    with pytest.raises(SettingError, match="with its defence gives none"):
        fgnn.attack(users.Plain(64, 4), data, BLOCK, defense=users.Rewire("delete"))


@pytest.mark.parametrize("kind", [GCN, users.Tutorial])
def test_a_defences_loss_and_its_own_loop_do_the_training(kind, data):
    misled = fgnn.train(kind, data, defense=users.Misleads(), burn_in=0.9, **QUICK)
    looped = fgnn.train(kind, data, defense=[Jaccard(), users.OwnLoop()], epochs=1, lr=1e-9)
    assert accuracy(misled, data) < 0.15 < 0.7 < accuracy(looped, data)


@pytest.mark.parametrize(
    "defense", [None, GNNGuard(), AdversarialTraining("features", steps=1), users.Negates()]
)
def test_an_auxiliary_loss_is_minimised_behind_any_defence(defense, data):
    model = fgnn.train(users.Auxiliary, data, defense=defense, burn_in=0.9, **QUICK)
    (inner,) = (x for x in model.modules() if isinstance(x, users.Auxiliary))
    assert inner.pulled > 0.5


@pytest.mark.parametrize(
    ("kind", "defense"),
    [(users.LogitLoss, GNNGuard()), (users.GraphLoss, users.Negates()), (RGCN, users.Negates())],
)
def test_a_loss_that_is_not_used_behind_a_wrapper_gets_a_warning(kind, defense, data):
    with pytest.warns(UserWarning, match=f"did not use {kind.__name__}.loss"):
        fgnn.train(kind, data, defense=defense, epochs=1)


def test_a_stack_applies_its_members_in_order(data):
    graph, filters = from_data(data).graph, [Jaccard(0.1), SVD(5)]
    stacked, reverse = (Compose(x).transform(graph) for x in (filters, filters[::-1]))
    assert stacked.adjacency.values.equal(filters[1](filters[0](graph)).adjacency.values)
    assert not stacked.adjacency.values.equal(reverse.adjacency.values)


@pytest.mark.parametrize("kind", [GCN, GAT, users.Plain])
def test_a_stack_of_all_three_kinds_meets_a_white_box(kind, data):
    stack = Compose([Jaccard(), GNNGuard(), AdversarialTraining(steps=1, nodes=2, edges=2)])
    result = fgnn.attack(fgnn.train(kind, data, defense=stack, **QUICK), data, BLOCK)
    assert result.accuracy < result.clean_accuracy > 0.7


@pytest.mark.parametrize(
    "build", [GAT, users.Unweighted, lambda i, o: PyGGCN(i, 8, 2, o)], ids=["gat", "own", "pyg"]
)
@pytest.mark.parametrize("space", ["hidden", "input"])
def test_gnnguard_hides_the_edges_between_unlike_nodes(build, space, data):
    graph, model = from_data(data).graph, build(64, 4).eval()
    is_alike = edge_cosines(graph) >= 0.1
    pruned = Graph.from_edges(graph.x, graph.edge_index[:, is_alike])
    guarded = GNNGuard(0.1, space).wrap(model).eval()
    torch.testing.assert_close(guarded.logits(graph), guarded.logits(pruned))
    assert not model(data.x, graph.edge_index).allclose(model(data.x, pruned.edge_index))
