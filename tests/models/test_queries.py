"""Cheap queries, against whole passes on graphs that are built the usual way."""

import numpy as np
import pytest
import torch
from torch_geometric.nn import GCN as TheirGCN

from fgnn import kernels, models
from fgnn.graph import Graph
from fgnn.models.adapter import adapted
from fgnn.models.changes import Edges, side_by_side
from fgnn.models.queries import Queries
from fgnn.solvers.integrate import Solver
from fgnn.threats.edges import Flips, apply_flips

NODES = 600
MODELS = {
    "gcn": lambda: models.GCN(5, 3),
    "deep gcn": lambda: models.GCN(5, 3, layers=3),
    "gat": lambda: models.GAT(5, 3),
    "sage": lambda: models.GraphSAGE(5, 3),
    "appnp": lambda: models.APPNP(5, 3, hops=3),
    "rung": lambda: models.RUNG(5, 3, layers=3),
    "fallback_mlp": lambda: models.FallbackMLP(5, 3, threshold=0.37),
    "sign": lambda: models.SIGN(5, 3),
    "sgformer": lambda: models.SGFormer(5, 3),
    "rgcn": lambda: models.RGCN(5, 3),
    "f_grand": lambda: models.GRAND(5, 3, Solver(0.6, 2, 1)),
    "dopri5": lambda: models.GRAND(5, 3, Solver(1, 1, 1, "dopri5")),
    "pyg": lambda: adapted(TheirGCN(5, 8, 2, 3)),
}


def chain(directed):
    """A ring with some short chords and uneven weights, in which few hops reach few nodes."""
    nodes = torch.arange(NODES)
    pairs = torch.cat([torch.stack([nodes, nodes + 1]), torch.stack([nodes, nodes + 2])[:, ::3]], 1)
    graph = Graph.from_edges(torch.randn(NODES, 5), pairs[:, :0])
    graph = Graph(graph.x, graph.adjacency, directed=directed)
    return graph.with_pairs(pairs % NODES, 1 + torch.rand(pairs.shape[1]))


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("name", MODELS)
def test_queries_give_the_outputs_of_whole_passes(name, directed):
    graph, model, nodes = chain(directed), MODELS[name]().eval(), torch.randperm(NODES)[:400]
    few = [[[3], [4]], [[10, 50], [300, 51]], [[0], [NODES - 1]]]
    many = [[list(range(0, 200, 2)), list(range(201, 401, 2))], few[0]]
    queries, edges = Queries(model, graph), Edges.of(graph, graph.new_weight)
    for sets in (few, many):
        found = queries.after(edges, [np.array(x) for x in sets], nodes)
        for pairs, outputs in zip(sets, found, strict=True):
            whole = apply_flips(graph, Flips(torch.tensor(pairs)), 100)
            with torch.no_grad():
                torch.testing.assert_close(outputs, model.logits(whole, nodes), atol=2e-5, rtol=0)


def test_a_query_computes_only_what_its_flips_reach_and_the_features_once(monkeypatch):
    graph, model, sizes, products = chain(False), models.GCN(5, 3).eval(), [], []
    logits, multiply = models.GCN.logits, models.layers.multiply
    monkeypatch.setattr(
        models.GCN, "logits", lambda self, g, n: sizes.append(g.num_nodes) or logits(self, g, n)
    )
    monkeypatch.setattr(
        models.layers, "multiply", lambda x, w: products.append(x is graph.x) or multiply(x, w)
    )
    flips = [np.array([[i], [i + 300]]) for i in range(5)]
    list(Queries(model, graph).after(Edges.of(graph, 1.0), flips, torch.arange(NODES)))
    assert sizes[0] == NODES > sizes[1]  # the graph as it is, and then all five parts at once
    assert (len(sizes), sum(products)) == (2, 1)


def test_rungs_step_in_one_pass_is_its_definition():
    edges, (x, anchor) = chain(True).adjacency, torch.randn(2, NODES, 7)
    arguments = edges, torch.rand(NODES), x, anchor, 0.01, 0.2, 0.1
    with torch.no_grad():
        fused = kernels.robust_step(*arguments)
    torch.testing.assert_close(fused, kernels.portable.robust_step(*arguments), atol=1e-4, rtol=0)


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("path", ["auto", "portable"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_layer_without_a_gradient_is_the_dense_formula(dtype, path, threads):
    torch.set_num_threads(threads)
    edges = chain(True).adjacency
    edges = edges.with_values(edges.values.to(dtype))
    x, weight = torch.randn(20, NODES, dtype=dtype).t(), torch.randn(7, 20, dtype=dtype).t()
    with torch.no_grad(), kernels.use(path):
        found = kernels.convolve(edges, kernels.product(x, weight))
    looped = edges.to_dense() + torch.eye(NODES)
    scale = looped.sum(1).rsqrt()
    torch.testing.assert_close(found, scale[:, None] * looped * scale @ x @ weight)


@pytest.mark.parametrize("directed", [False, True])
def test_flipped_graphs_side_by_side_are_the_blocks_of_one_matrix(directed):
    graph = chain(directed)
    edges, none = Edges.of(graph, graph.new_weight), torch.zeros(2, 0, dtype=torch.long)
    ends = torch.tensor([[0, 0, 7, NODES - 2], [1, NODES - 1, 90, NODES - 1]])
    sets = [ends, graph.pairs, none]
    found = side_by_side([edges.flipped(x.numpy()) for x in sets], graph.device)
    blocks = [apply_flips(graph, Flips(x), x.shape[1]).adjacency.to_dense() for x in sets]
    assert found.to_dense().equal(torch.block_diag(*blocks))
    assert found.pattern.indptr.diff().equal(found.to_dense().count_nonzero(1))
