from functools import partial

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch_geometric.nn import GATConv, GCNConv, SAGEConv

from benchmarks import plain
from fgnn import Graph, Solver, kernels, models
from fgnn.data.synthetic import generate
from fgnn.errors import SettingError
from fgnn.models.dropout import Dropout

FRACTIONAL, INTEGER = Solver(0.6, 3, 0.5), Solver(1, 1.5, 0.5)
DYNAMICS = {"f_grand": models.GRAND, "f_graphbel": models.GraphBel, "f_graphcon": models.GraphCON}
WITH_EDGES = {
    **{name: partial(model, solver=FRACTIONAL) for name, model in DYNAMICS.items()},
    **{name[2:]: partial(model, solver=INTEGER) for name, model in DYNAMICS.items()},
    "printed": partial(models.GraphCON, solver=FRACTIONAL, form="printed", activation="tanh"),
    "corrector": partial(models.GraphCON, solver=Solver(0.6, 1, 0.5, "corrector")),
    "rk4": partial(models.GRAND, solver=Solver(1, 1, 0.5, "rk4")),
    "gcn": models.GCN,
    "gat": models.GAT,
    "sage": models.GraphSAGE,
    "rgcn": models.RGCN,
    "appnp": models.APPNP,
    "gprgnn": models.GPRGNN,
    "rung": models.RUNG,
    "fallback_mlp": partial(models.FallbackMLP, threshold=1, members=2),
    "sign": models.SIGN,
    "sgformer": models.SGFormer,
    "st_sparse_gcn": partial(models.STSparseGCN, hidden=16, alpha=0.5),
}
# Node 5 is isolated, and edge 0 is the only one that reaches node 4.
EDGES = torch.tensor([[3, 0, 1, 1, 2, 2, 0, 3, 2], [4, 1, 0, 2, 1, 0, 2, 2, 3]])


def build(name, inputs=10):
    """In evaluation mode, with attention that is far from uniform."""
    model = WITH_EDGES[name](inputs, 4)
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.normal_(std=0.2)
    for _ in range(3):  # settles the spectral norms
        model(torch.randn(6, inputs), EDGES)
    return model.eval()


@pytest.fixture
def x():
    return torch.randn(6, 10)


@pytest.mark.parametrize("path", ["auto", "portable"])
@pytest.mark.parametrize("name", WITH_EDGES)
def test_edge_weights_run_from_no_edge_to_a_plain_edge(name, path, x):
    model = build(name)
    with kernels.use(path):
        for edge in (0, 3):
            weights = torch.ones(9).repeat(4, 1)
            weights[:, edge] = torch.tensor([0, 1e-6, 1 - 1e-6, 1])
            zero, faint, nearly, one = (model(x, EDGES, weight) for weight in weights)
            removed, whole = model(x, EDGES[:, torch.arange(9) != edge]), model(x, EDGES)
            torch.testing.assert_close([zero, faint], [removed] * 2, rtol=0, atol=1e-4)
            torch.testing.assert_close([nearly, one], [whole] * 2, rtol=0, atol=1e-4)
            assert (whole - removed).abs().max() > 1e-3


@pytest.mark.parametrize("name", WITH_EDGES)
def test_gradients_for_an_attack_match_finite_differences(name, x):
    model, weight = build(name).double(), torch.rand(9, dtype=torch.float64) * 0.8 + 0.1
    inputs = x.double().requires_grad_(), weight.requires_grad_()
    with kernels.use("portable"):
        assert torch.autograd.gradcheck(lambda x, w: model(x, EDGES, w), inputs, fast_mode=True)


@pytest.mark.parametrize(("weight", "step"), [(0, 1e-7), (1, -1e-7)])
@pytest.mark.parametrize("name", WITH_EDGES)
def test_a_nodes_only_edge_has_its_gradient_at_both_ends(name, weight, step, x):
    model, weights = build(name).double(), torch.tensor([weight] + [1.0] * 8, dtype=torch.float64)
    moved = weights + step * (torch.arange(9) == 0).double()
    with kernels.use("portable"):
        here, there = (
            model(x.double(), EDGES, w.requires_grad_())[4].sum() for w in (weights, moved)
        )
    (gradient,) = torch.autograd.grad(here, weights)
    assert gradient[0].item() == pytest.approx((there - here).item() / step, rel=1e-3)


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("name", WITH_EDGES)
def test_tuned_models_match_portable_ones(name, training, small):
    def values_and_gradients(path):
        torch.manual_seed(0)
        model = build(name, small.graph.num_features).train(training)
        weight = torch.rand(small.graph.edge_index.shape[1], requires_grad=True)
        with kernels.use(path):
            out = model.logits(small.graph.with_weights(weight))
        return [out, *torch.autograd.grad(out.sin().mean(), [weight, *model.parameters()])]

    found, expected = values_and_gradients("auto"), values_and_gradients("portable")
    torch.testing.assert_close(found, expected, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("name", DYNAMICS)
def test_fractional_models_match_plain_pyg(name, x):
    ours, theirs = build(name), plain.Fractional(10, 4, name, 0.6, 3, 0.5).eval()
    for layer, own in [(theirs.q, ours.attention.query), (theirs.k, ours.attention.key)]:
        if name == "f_graphbel":
            torch.nn.utils.remove_spectral_norm(layer)
            assert torch.linalg.matrix_norm(own.weight, 2).item() == pytest.approx(1, abs=0.05)
        layer.weight.data, layer.bias.data = own.weight.data, own.bias.data
    for layer, own in [(theirs.encoder[1], ours.encode[1]), (theirs.decoder[2], ours.decode[2])]:
        layer.weight.data, layer.bias.data = own.weight.data.T, own.bias.data
    theirs.encoder[2].load_state_dict(ours.encode[2].state_dict())
    if name == "f_graphcon":
        theirs.g1.data, theirs.g2.data = ours.gates.data
    elif name == "f_grand":
        theirs.g1.data = ours.gate.data
    else:
        ours.gate = None
    torch.testing.assert_close(ours(x, EDGES), theirs(x, EDGES))


def test_printed_graphcon_follows_equation_20():
    model = models.GraphCON(10, 4, Solver(1, 2, 1), form="printed", gamma=0.5, alpha=0.25)
    x0, graph = torch.randn(2, 64), Graph.undirected(torch.ones(2, 1), torch.tensor([[0], [1]]))
    y1 = x0 + x0.flip(0).relu() - 0.5 * x0 - 0.25 * x0
    torch.testing.assert_close(model.evolve(x0, graph.adjacency), 2 * x0 + y1)


def test_graphcon_source_has_a_gradient_only_outside_training(small):
    model, x0 = models.GraphCON(10, 4, Solver(1, 1, 1)), torch.ones(200, 64, requires_grad=True)
    for training, expected in [(True, 1.25), (False, 1.75)]:
        final = model.train(training).evolve(x0, small.graph.adjacency)
        assert torch.autograd.grad(final.sum(), x0)[0].unique().tolist() == [expected]


def test_baseline_layers_match_pyg(x):
    graph = Graph.from_edges(x, EDGES)
    gcn, gat, sage = (build(name).layers[0] for name in ("gcn", "gat", "sage"))
    gcn_state = {"lin.weight": gcn.linear.weight.T, "bias": gcn.bias}
    gat_state = {"lin.weight": gat.linear.weight.T, "bias": gat.bias}
    gat_state |= {"att_src": gat.source[None], "att_dst": gat.target[None]}
    sage_state = {"lin_l.weight": sage.neighbours.weight.T, "lin_l.bias": sage.own.bias}
    sage_state |= {"lin_r.weight": sage.own.weight.T}
    for ours, theirs, state in [
        (gcn, GCNConv(10, 16), gcn_state),
        (gat, GATConv(10, 8, heads=8), gat_state),
        (sage, SAGEConv(10, 16), sage_state),
    ]:
        theirs.load_state_dict(state)
        torch.testing.assert_close(ours(x, graph), theirs(x, EDGES))


def test_mlp_ignores_the_graph(x):
    model = models.MLP(10, 4).eval()
    assert torch.equal(model(x, EDGES), model(x, EDGES[:, :0]))


@pytest.mark.parametrize("name", WITH_EDGES)
def test_sparse_features_give_the_dense_result_even_without_edges(name, x):
    model, x = build(name), x.relu()
    for edges in (EDGES, EDGES[:, :0]):
        torch.testing.assert_close(model(x.to_sparse(), edges), model(x, edges))


@pytest.mark.parametrize("model", DYNAMICS.values())
def test_twins_have_the_same_parameters(model):
    shapes = [
        [p.shape for p in model(10, 4, solver).parameters()] for solver in (FRACTIONAL, INTEGER)
    ]
    assert shapes[0] == shapes[1]


@pytest.mark.parametrize("name", ["f_grand", "f_graphbel", "f_graphcon", "gcn", "gat", "sage"])
def test_training_makes_no_tensor_of_edges_by_width_and_no_dense_features(name):
    graph = generate(nodes=100, edges=1000, features=1000).graph
    model, sizes = WITH_EDGES[name](1000, 4), []

    class Record(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            out = function(*args, **kwargs or {})
            sizes.extend([out.shape] if isinstance(out, torch.Tensor) else [])
            return out

    with Record():
        model.logits(graph).sum().backward()
    assert max(size.numel() for size in sizes) < 100 * 1000
    assert max(size[1:].numel() for size in sizes if size and 2000 <= size[0] <= 2100) <= 8


@pytest.mark.parametrize("p", [0.1, 0.4, 0.99])
def test_dropout_drops_its_share_and_keeps_the_mean(p):
    out = Dropout(p)(torch.ones(1_000_001))
    for lane in range(4):
        assert (out[lane::4] == 0).float().mean().item() == pytest.approx(p, abs=0.004)
    assert out.max().item() == pytest.approx(1 / (1 - p), rel=2e-3)


def test_settings_that_a_form_would_ignore_are_refused():
    with pytest.raises(SettingError, match="Set form=printed"):
        models.GraphCON(10, 4, FRACTIONAL, gamma=2)


@pytest.mark.parametrize(
    ("model", "settings", "start"),
    [
        (models.GCN, {"hidden": 0}, "hidden=0 is not allowed"),
        (models.GAT, {"heads": 7}, "hidden=64 cannot be shared among heads=7"),
        (models.GAT, {"attention_dropout": 1}, "attention_dropout=1 is not allowed"),
        (models.STSparseGCN, {"activation": "relu"}, "activation=relu .* set `temporal` to"),
        (models.GraphCON, {"solver": FRACTIONAL, "gamma": 2}, "activation=relu, gamma=2 and"),
        (models.GRAND, {"solver": Solver(1, 1, 1, "rk4"), "learn_beta": True}, "learn_beta=True"),
    ],
)
def test_errors_name_pythons_arguments(model, settings, start):
    with pytest.raises(SettingError, match=f"^{start}"):
        model(3, 2, **settings)
