import numpy as np
import pytest
import torch

from fgnn import Graph
from fgnn.defenses import SVD, Jaccard, svd
from fgnn.errors import NotApplicableError
from fgnn.models.layers import propagate

SMALL = "run dataset.nodes=200 train.epochs=20"


@pytest.mark.parametrize(
    ("defense", "kept"),
    [
        (Jaccard(), [[0, 1], [0, 2]]),
        (Jaccard(0.5), [[0, 1]]),
        (Jaccard(0.5, "cosine"), [[0, 2]]),
    ],
)
def test_jaccard_keeps_similar_ends_and_drops_featureless_ones(defense, kept):
    x = torch.tensor([[1.0, 9, 0], [9, 1, 0], [0, 9, 1], [0, 0, 0], [0, 0, 0]])
    graph = Graph.undirected(x, torch.tensor([[0, 0, 0, 3], [1, 2, 3, 4]]))
    assert defense(graph).pairs.T.tolist() == kept


@pytest.mark.parametrize("x", [torch.eye(3, 5), torch.rand(3, 5) + 1])
def test_jaccard_is_not_applicable_where_supports_say_nothing(x):
    with pytest.raises(NotApplicableError):
        Jaccard().check(Graph.undirected(x, torch.tensor([[0], [1]])))


@pytest.mark.parametrize("rank", [5, 60, 200])
def test_svd_is_the_truncated_decomposition(rank, small):
    u, s, v = np.linalg.svd(small.graph.adjacency.to_dense().double().numpy())
    dense = torch.tensor(u[:, :rank] * s[:rank] @ v[:rank]).float()
    scale = (dense.sum(1).clamp(min=0) + 1).rsqrt()
    graph = SVD(rank)(small.graph)
    expected = scale[:, None] * (dense + torch.eye(200)) * scale
    torch.testing.assert_close(propagate(graph, torch.eye(200)), expected)
    torch.testing.assert_close(graph.adjacency.values, dense[*graph.edge_index].clamp(0, 1))


def test_filters_take_a_graph_without_edges(small):
    graph = Graph.undirected(small.graph.x, small.graph.pairs[:, :0])
    for defense in (Jaccard(), SVD()):
        torch.testing.assert_close(
            propagate(defense(graph), torch.ones(200, 16)), torch.ones(200, 16)
        )


@pytest.mark.parametrize(
    "model", ["f_grand", "f_graphbel", "f_graphcon", "gcn", "gat", "sage", "rgcn", "st_sparse_gcn"]
)
def test_each_defence_reaches_each_model(model, fgnn, monkeypatch):
    losses = set()
    monkeypatch.setattr(
        "fgnn.experiment.run.tracking.Tracker.log_epoch",
        lambda _, n, x: losses.add(x["train/loss"]),
    )
    done = fgnn(f"{SMALL} -m train.epochs=1 model={model} defense=none,jaccard,svd")
    assert [result["status"] for result in done.results] == ["ok"] * 3
    assert len(losses) == 3


@pytest.mark.parametrize(("module", "status"), [("GCN", 0), ("GAT", 1)])
def test_svd_is_refused_for_a_module_that_ignores_weights(module, status, fgnn):
    model = (
        f"model._target_=torch_geometric.nn.{module} +model.hidden_channels=8 +model.num_layers=2"
    )
    done = fgnn(f"{SMALL} defense=svd model=custom {model}")
    assert (done.status, "ignores edge weights" in done.err) == (status, status == 1)


@pytest.mark.real_data
def test_jaccard_on_polblogs_is_an_error_alone_and_a_marked_cell_in_a_sweep(fgnn):
    alone = fgnn("run dataset=polblogs model=gcn defense=jaccard")
    assert (alone.status, alone.results) == (1, [])
    assert "identity features" in alone.err
    swept = fgnn("run -m dataset=polblogs model=gcn defense=none,jaccard train.epochs=2")
    assert (swept.status, len(swept.results)) == (0, 1)
    assert "| not applicable" in swept.out


def test_svd_solves_once_for_the_same_edges_and_rank(small, monkeypatch):
    graph, solve, ranks = small.graph.clone(), svd._largest_eigenpairs, []
    monkeypatch.setattr(svd, "_largest_eigenpairs", lambda x, k: ranks.append(k) or solve(x, k))
    shifted, fewer = graph.with_features(graph.dense_x + 1), graph.with_pairs(graph.pairs[:, 1:])
    for rank, given in ((5, graph), (5, shifted), (6, graph), (5, fewer)):
        assert SVD(rank)(given).x is given.x
    assert ranks == [5, 6, 5]
