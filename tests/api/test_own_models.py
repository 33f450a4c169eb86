"""Under fgnn a model gives its own output: on the clean data, and on `result.data`."""

import numpy as np
import pytest
import scipy.sparse as sp
import torch
import torch_geometric.nn as G
import torch_geometric.transforms as T
from torch import nn
from torch.nn import functional as F
from torch_geometric.data import HeteroData

import fgnn as package
from fgnn import attacks
from fgnn.attacks import DICE, PRBCD, FeatureAttack, PGDInjection, RandomFlips, WorstCase
from fgnn.data.convert import from_data
from fgnn.defenses import SVD, GNNGuard, Jaccard, Smoothing
from fgnn.errors import SettingError
from tests.fixtures import owners
from tests.fixtures.owners import CASES, CLASSES, FEATURES, NODES, Case, Weighted
from tests.fixtures.researchers import Negates

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")

BLOCK = {"block_size": 400, "iterations": 6}
RANDOM = RandomFlips(0.3)
SMOOTHING = Smoothing(samples=10, votes=3)


@pytest.fixture
def data():
    return owners.plain()


def margins(case, model, data):
    """The test nodes', by the owner's own call."""
    with torch.no_grad():
        out = case.output(model.eval(), data)[: len(data.y)][data.test_mask]
    y = data.y[data.test_mask].long()
    if out.numel() == len(out):
        return (out.flatten() * (2 * y - 1)).numpy()
    rival = out.masked_fill(F.one_hot(y, CLASSES).bool(), -torch.inf).amax(1)
    return (out[range(len(y)), y] - rival).numpy()


def trained(case, epochs=12):
    model, data = case.build(), case.data(owners.plain())
    optimizer = torch.optim.Adam(model.parameters(), lr=0.05)
    for _ in range(epochs):
        optimizer.zero_grad()
        out, y = case.output(model, data)[:NODES][data.train_mask], data.y[data.train_mask]
        is_single = out.numel() == len(out)
        loss = F.binary_cross_entropy_with_logits if is_single else F.cross_entropy
        loss(out.flatten() if is_single else out, y).backward()
        optimizer.step()
    return model.eval(), data


def attacked_by_the_rule(case, attack, **more):
    model, data = trained(case)
    result = package.attack(model, data, attack, transform=case.transform, **more)
    clean, attacked = (margins(case, model, x) for x in (data, result.data))
    np.testing.assert_allclose(result.nodes.clean_margin, clean, atol=1e-3, rtol=1e-4)
    np.testing.assert_allclose(result.nodes.margin, attacked, atol=1e-3, rtol=1e-4)
    assert (result.clean_accuracy, result.accuracy) == ((clean > 0).mean(), (attacked > 0).mean())
    assert not np.allclose(clean, attacked, atol=1e-3)
    return result, data


def edges(data):
    return set(map(tuple, data.edge_index.t().tolist()))


@pytest.mark.parametrize("name", CASES)
def test_each_model_gives_its_own_outputs(name):
    result, data = attacked_by_the_rule(CASES[name], RANDOM)
    assert set(result.data.keys()) == set(data.keys())
    assert (result.data.x.dtype, result.data.y.dtype) == (data.x.dtype, data.y.dtype)
    assert result.data.x.equal(data.x)


@pytest.mark.parametrize(
    ("name", "attack"),
    [
        *((x, PRBCD(0.2, **BLOCK)) for x in ("gcnii", "gcn_norm", "sign", "function", "adj_t")),
        *((x, PRBCD(0.2, **BLOCK)) for x in ("directed_weights", "flat_logit", "built_in")),
        ("directed_weights", attacks.GRBCD(0.2, **BLOCK)),
        ("directed_weights", attacks.LRBCD(0.2, **BLOCK)),
        *((x, WorstCase(0.025)) for x in ("rgcn", "directed", "random_walks")),
        *(
            (x, PGDInjection(nodes=6, edges=10, steps=5, step_size=0.5))
            for x in ("gine", "directed")
        ),
        *((x, FeatureAttack(epsilon=0.3, steps=2)) for x in ("sign", "double")),
    ],
    ids=lambda x: x if isinstance(x, str) else type(x).__name__,
)
def test_adaptive_attacks_keep_the_rule_and_do_harm(name, attack, brief_attacks, brief_surrogates):
    result, _ = attacked_by_the_rule(CASES[name], attack)
    assert np.tanh(result.nodes.margin).mean() < np.tanh(result.nodes.clean_margin).mean()


def test_an_attack_on_targets_keeps_the_rule(brief_surrogates):
    model, data = trained(case := CASES["gatv2"])
    targets = data.test_mask.nonzero().flatten()[:2]
    result = package.attack(model, data, WorstCase(target_nodes=targets, flips=2, separate=False))
    np.testing.assert_allclose(
        result.nodes.margin, margins(case, model, result.data)[:2], atol=1e-4
    )
    assert result.perturbation["spent"] > 0


def rows_by_edge(data):
    return dict(zip(map(tuple, data.edge_index.t().tolist()), data.edge_attr.tolist(), strict=True))


@pytest.mark.parametrize("stated", [None, [0.5, 7.0]])
def test_old_edges_keep_their_attributes_and_new_ones_get_allowed_values(stated):
    new_edges = stated and {"edge_attr": torch.tensor(stated)}
    result, data = attacked_by_the_rule(CASES["gatv2"], DICE(0.3), new_edges=new_edges)
    old, new = rows_by_edge(data), rows_by_edge(result.data)
    assert len(old.keys() ^ new.keys()) == 2 * result.perturbation["spent"]
    assert all(new[edge] == old[edge] for edge in old.keys() & new.keys())
    (value,) = {tuple(new[edge]) for edge in new.keys() - old.keys()}
    assert list(value) == result.perturbation["new_edges"]["edge_attr"]
    assert list(value) in ([stated] if stated else old.values())


class HeedsOneType(owners.Typed):
    def forward(self, x, edge_index, edge_type):
        return self.layer(self.first(x), edge_index[:, edge_type == 3])


def test_the_attacker_finds_the_type_of_edge_that_matters(brief_attacks):
    def typed(data):
        return data.update({"edge_type": data.edge_index.sum(0) % 5})

    case = Case(lambda: HeedsOneType(G.GraphConv(4, 4)), "x edge_index edge_type", typed)
    result, _ = attacked_by_the_rule(case, WorstCase(0.025))
    assert result.perturbation["new_edges"]["edge_type"] == 3


def test_a_directed_flip_changes_one_direction():
    result, data = attacked_by_the_rule(CASES["directed"], RandomFlips(0.5))
    flipped = edges(data) ^ edges(result.data)
    assert len(flipped) == result.perturbation["spent"] == data.num_edges // 2
    assert {a < b for a, b in flipped} == {True, False}


@pytest.mark.parametrize(
    "more",
    [
        *({"attack": x} for x in (DICE(0.1), attacks.Metattack(0.1), attacks.MinMax(0.1))),
        {"attack": attacks.Nettack(target_nodes=[1])},
        *({"attack": RANDOM, "defense": x} for x in (SVD(5), SMOOTHING)),
    ],
)
def test_what_needs_symmetry_says_so(more, data):
    with pytest.raises(SettingError, match="needs an undirected graph"):
        package.attack(package.models.GCN, owners.one_way(data), **more)


def test_all_that_reaches_a_model_is_in_the_fingerprint(data):
    typed = owners.with_edge_types(data.clone())
    changes = owners.with_loops_and_repeats, owners.in_double, T.ToSparseTensor(), owners.one_way
    datasets = [from_data(change(data.clone())) for change in changes]
    datasets += [from_data(typed, x) for x in (None, {"edge_type": 0}, {"edge_type": 1})]
    datasets += [from_data(data.clone().update({"pos": torch.rand(NODES)})) for _ in "ab"]
    datasets += [from_data(data), from_data(owners.shuffled(data.clone()))]
    found = [x.fingerprints["data"] for x in datasets]
    assert len(set(found[:-1])) == len(found) - 1
    assert found[-1] == found[-2]


def test_training_prepares_its_graph_once_and_poisoning_anew(data):
    seen = []

    def transform(graph):
        seen.append(frozenset(edges(graph)))
        return T.LocalDegreeProfile()(graph)

    def build(in_channels, out_channels):
        return G.GraphSAGE(in_channels, 8, 2, out_channels)

    more = {"transform": transform, "epochs": 20}
    result = package.attack(build, data, DICE(0.5), **more)
    assert 0 < seen.count(frozenset(edges(result.data))) < 5
    model = package.train(build, result.data, **more)
    case = Case(build, transform=transform)
    assert result.accuracy == (margins(case, model, result.data) > 0).mean()
    with pytest.raises(SettingError, match="trained with a `transform`"):
        package.attack(model, data, RANDOM)


@pytest.mark.parametrize("defense", [Jaccard(0.3, "cosine"), GNNGuard(0.3)])
@pytest.mark.parametrize("name", ["sign", "gatv2"])
def test_a_defence_comes_before_the_transform_and_keeps_attributes(name, defense):
    case = CASES[name]
    data = case.data(owners.plain())
    model = package.train(case.build, data, defense=defense, transform=case.transform, epochs=5)
    result = package.attack(model, data, RANDOM, transform=case.transform)
    assert result.accuracy == (margins(Case(None, None), model, result.data) > 0).mean()
    if isinstance(defense, Jaccard):
        graph = result.data
        kept = graph.edge_subgraph(F.cosine_similarity(*graph.x[graph.edge_index]) >= 0.3)
        kept.edge_index = kept.edge_index.contiguous()
        inner = model.model.model if case.transform else model.model
        np.testing.assert_allclose(result.nodes.margin, margins(case, inner, kept), atol=1e-4)


def test_a_users_wrapper_may_not_drop_the_edges_features(data):
    with pytest.raises(SettingError, match="does not hand it on"):
        package.train(CASES["gatv2"].build, owners.with_edge_features(data), defense=Negates())


def typed_dataset(new_type):
    return from_data(owners.with_edge_types(owners.plain()), {"edge_type": new_type})


def typed_model(in_channels, out_channels):
    return CASES["rgcn"].build()


def test_the_command_line_takes_a_whole_data_too(fgnn, data, tmp_path):
    (folder := tmp_path / "conf/dataset").mkdir(parents=True)
    (folder / "typed.yaml").write_text(f"name: typed\n_target_: {__name__}.typed_dataset")
    run = f"run --config-dir {folder.parent} dataset=typed +dataset.new_type=1"
    run += f" model=custom model._target_={__name__}.typed_model attack=dice train.epochs=5"
    more = {"new_edges": {"edge_type": 1}, "epochs": 5}
    expected = package.attack(typed_model, owners.with_edge_types(data), DICE(0.5), **more)
    assert fgnn(f"{run} attack.rate=0.5").result["metrics"]["test_acc"] == expected.accuracy
    assert "would lose" in fgnn(f"{run} save.graph=true").err


class Keeping(Weighted):
    """A live layer, and a small term from `extra`, which is kept in a closure."""

    def __init__(self, extra):
        super().__init__(G.GCNConv(CLASSES, CLASSES))
        self.extra = lambda hidden: extra(hidden)

    def forward(self, x, edge_index, edge_weight=None):
        return super().forward(x, edge_index, edge_weight) + 0.3 * self.extra(self.first(x))


def in_scipy(data):
    matrix = sp.csr_array((np.ones(data.num_edges, "float32"), data.edge_index.numpy()))
    return lambda hidden: torch.from_numpy(matrix @ hidden.detach().numpy())


def on_edges(data):
    return lambda hidden: G.SimpleConv("mean")(hidden, data.edge_index)


def precomputed(data):
    smooth = owners.propagated(data.clone()).x[:, :CLASSES]
    return lambda hidden: smooth


def by_degree(data):
    degrees = data.edge_index[0].bincount(minlength=NODES).tolist()
    return lambda hidden: hidden * torch.tensor(degrees)[:, None] + torch.randn_like(hidden)


@pytest.mark.parametrize("keep", [on_edges, precomputed, in_scipy, by_degree])
def test_a_stored_graph_is_refused_wherever_it_is_kept(keep, data):
    model = Keeping(keep(data))
    for call in (
        lambda: package.attack(model, data, RANDOM),
        lambda: package.api.certify(model, data, defense=SMOOTHING),
        lambda: package.audit(model, data),
    ):
        with pytest.raises(SettingError, match=r"holds a graph of its own.*`transform`"):
            call()


def test_a_transform_that_brings_the_clean_graph_back_is_refused(data):
    smooth = owners.propagated(data.clone()).x
    with pytest.raises(SettingError, match="holds a graph of its own"):
        package.attack(
            G.GCN(12, 8, 2, 4), data, RANDOM, transform=lambda x: x.update({"x": smooth})
        )


class Spectral(Weighted):
    def forward(self, x, edge_index, edge_weight=None):
        adjacency = np.zeros((len(x), len(x)), "float32")
        adjacency[tuple(edge_index)] = 1
        vectors = torch.from_numpy(np.linalg.eigh(adjacency)[1][:, -CLASSES:])
        return super().forward(x, edge_index, edge_weight) + vectors


@pytest.mark.parametrize(
    ("build", "transform", "note"),
    [
        (lambda: Keeping(torch.randn_like), None, "answers at random"),
        (lambda: Spectral(G.GCNConv(4, 4)), None, "depend on the order"),
        (lambda: G.GraphSAGE(FEATURES, 8, 1, 4, aggr="lstm"), None, "depend on the order"),
        (lambda: G.LINKX(NODES, FEATURES, 8, 4, 1), None, "parameters for each node"),
        (lambda: G.GCN(FEATURES + 2, 8, 2, 4), T.AddLaplacianEigenvectorPE(2, None), "order"),
    ],
)
def test_what_is_no_stored_graph_runs_and_is_recorded(build, transform, note, data):
    (warning,) = package.attack(build(), data, RANDOM, transform=transform).warnings
    assert note in warning


class Cheat(owners.Linear):
    def forward(self, data):
        return self.first(data.x) + torch.eye(CLASSES)[data.y]


class Sigmoid(Weighted):
    def forward(self, x, edge_index):
        return super().forward(x, edge_index).sigmoid().view(-1)


class Propagating(owners.Linear):
    def forward(self, data):
        return self.first(data.x) + self.layer(data.y, data.edge_index, mask=~data.test_mask)


class Squashing(Weighted):
    def __init__(self, squash):
        super().__init__(G.GCNConv(1, 1), classes=1)
        self.squash = squash

    def forward(self, x, edge_index):
        return self.squash(super().forward(x, edge_index))


class Reading(owners.Linear):
    def __init__(self, name):
        super().__init__(G.GraphConv(CLASSES, CLASSES))
        self.name = name

    def forward(self, data):
        weights = torch.as_tensor(data[self.name]).float()
        return self.layer(self.first(data.x), data.edge_index, weights)


class Frozen(Weighted):
    def __init__(self):
        super().__init__(G.GCNConv(CLASSES, CLASSES))
        self.smooth = nn.Parameter(owners.propagated(owners.plain()).x[:, :CLASSES])
        self.requires_grad_(False)

    def forward(self, x, edge_index):
        return super().forward(x, edge_index) + self.smooth


def normalised_into_attr(data):
    data = T.GCNNorm()(data)
    return data.update({"edge_attr": data.pop("edge_weight")})


def with_few_known(data):
    data.train_mask[data.train_mask.nonzero()[:2]] = False
    return data


def in_a_ring(data):
    nodes = torch.arange(NODES)
    return data.update({"edge_index": torch.stack([nodes, nodes.roll(1)]), "trust": nodes / NODES})


def changing(**fields):
    return lambda data: data.update({name: make(data) for name, make in fields.items()})


@pytest.mark.parametrize(
    ("build", "change", "message"),
    [
        (CASES["gcnii"].build, None, "needs adj_t.*`transform`"),
        (CASES["gcn_norm"].build, T.GCNNorm(), "normalised by the degrees.*`transform`"),
        (CASES["sign"].build, T.SIGN(2), r"data\.x1.*`transform`"),
        (CASES["random_walks"].build, T.AddRandomWalkPE(3), r"random_walk_pe.*`transform`"),
        (CASES["weights"].build, CASES["diffusion"].transform, "give both one name"),
        (CASES["optional_attr"].build, owners.with_weights, "has edge weights"),
        (Cheat, None, "labels of the test nodes"),
        (lambda: Propagating(G.LabelPropagation(2, 0.9)), with_few_known, "nodes in no mask"),
        (CASES["gcn_norm"].build, lambda x: T.GCNNorm()(owners.with_weights(x)), "by the degrees"),
        (lambda: Reading("edge_attr"), normalised_into_attr, "by the degrees"),
        (lambda: Reading("trust"), in_a_ring, "as many edges as nodes"),
        (Frozen, None, "holds a graph of its own"),
        *(
            (lambda x=x: Squashing(x), owners.binary, "before the sigmoid")
            for x in (F.logsigmoid, lambda z: z.sigmoid().log(), lambda z: (z.tanh() + 1) / 2)
        ),
        (lambda: Sigmoid(G.GCNConv(1, 1), classes=1), owners.binary, "before the sigmoid"),
        (CASES["flat_logit"].build, None, "1 logits for 4 classes.*regression"),
        (Cheat, lambda data: HeteroData(), "classifies the nodes.*to_homogeneous"),
        (Cheat, T.RandomLinkSplit(), "no link prediction"),
        (Cheat, changing(y=lambda x: x.x > 0), "multi-label"),
        (Cheat, changing(y=lambda x: x.x[:, 0] + 0.5), "regression"),
    ],
)
def test_where_the_rule_cannot_be_kept_there_is_no_number(build, change, message, data):
    data = change(data) if change else data
    with pytest.raises(SettingError, match=message):
        package.attack(build(), data[0] if isinstance(data, tuple) else data, RANDOM)


@pytest.mark.parametrize(
    ("name", "kind"),
    [("trust", np.asarray), ("trust", torch.Tensor.tolist), ("rel_index", torch.Tensor.long)],
)
def test_values_for_each_edge_stay_with_their_edges_in_any_form(name, kind):
    def change(data):
        data = owners.shuffled(data)
        return data.update({name: kind(data.edge_index[0] % 3 + 0.5)})

    attacked_by_the_rule(Case(lambda: Reading(name), None, change), RANDOM)


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ({"transform": lambda x: x.subgraph(torch.arange(NODES).flip(0))}, "order of the nodes"),
        ({"transform": T.RandomNodeSplit(num_val=5, num_test=5)}, "the test nodes"),
        ({"new_edges": {"edge_weight": 0.1}, "defense": SVD(5)}, "weighs the edges itself"),
        ({"new_edges": {"edge_weight": 0.1}, "defense": GNNGuard()}, "weighs the edges itself"),
        *(({"new_edges": {"edge_weight": x}}, "finite value") for x in (-1, "heavy", [1, 2])),
        ({"new_edges": {"edge_type": 1.5}}, "torch.int64"),
    ],
)
def test_a_setting_that_would_change_the_models_input_is_refused(more, message, data):
    data = owners.with_edge_types(owners.with_weights(data))
    with pytest.raises(SettingError, match=message):
        package.attack(package.models.GCN, data, RANDOM, epochs=2, **more)


def test_a_transform_that_fails_only_on_the_attacked_graph_is_named(data):
    def transform(graph):
        assert graph.num_edges <= data.num_edges
        return graph

    with pytest.raises(SettingError, match=r"`transform` fails on a graph.*AssertionError"):
        package.attack(G.GCN(FEATURES, 8, 2, CLASSES), data, RANDOM, transform=transform)


def test_a_layer_that_acts_otherwise_without_weights_has_a_usable_gradient():
    case = Case(lambda: Weighted(G.GCNConv(CLASSES, CLASSES, improved=True)))
    attacked_by_the_rule(case, PRBCD(0.2, **BLOCK))


def test_no_certificate_rests_on_the_clean_edges_attributes(data):
    with pytest.raises(SettingError, match=r"cannot certify.*data\.edge_attr"):
        package.api.certify(
            CASES["gatv2"].build(), owners.with_edge_features(data), defense=SMOOTHING
        )


@pytest.mark.parametrize("in_transform", [False, True])
def test_without_a_gradient_a_model_sees_only_whole_edges(in_transform, data, brief_attacks):
    counts = []

    def encode(graph):
        counts.append(graph.num_edges)
        return T.AddRandomWalkPE(2, None)(graph)

    class Net(owners.Linear):
        def forward(self, graph):
            return self.layer(self.first(encode(graph).x), graph.edge_index)

    kind, transform = (Weighted, encode) if in_transform else (Net, None)
    model = kind(G.GCNConv(CLASSES, CLASSES), FEATURES + 2)
    package.attack(model, data, WorstCase(0.025), transform=transform)
    assert max(counts) <= 2 * data.num_edges


class Scriptable(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.last = nn.BatchNorm1d(FEATURES), nn.Linear(FEATURES, CLASSES)

    def forward(self, x, edge_index):
        x = self.norm(x)
        return self.last(x.index_add(0, edge_index[1], x[edge_index[0]]))


def compiled_in_place(model):
    model.compile(backend="eager")
    return model


def compiled_forward(model):
    model.forward = torch.compile(model.forward, backend="eager")
    return model


@pytest.mark.parametrize(
    "wrap",
    [
        *(lambda x: torch.compile(x, backend="eager"), compiled_in_place, compiled_forward),
        torch.jit.script,
    ],
)
def test_a_compiled_module_trains_as_the_plain_one_and_stays_untouched(wrap, data):
    expected = package.train(model := Scriptable(), data, epochs=5)
    before = {key: x.clone() for key, x in model.state_dict().items()}
    found = package.train(wrapped := wrap(model), data, epochs=5)
    torch.testing.assert_close(list(found.parameters()), list(expected.parameters()))
    package.attack(wrapped, data, FeatureAttack(steps=1))
    torch.testing.assert_close(dict(model.state_dict()), before)
    assert all(x.grad is None for x in model.parameters())


def test_a_hook_on_a_weight_acts_in_training(data):
    model = Scriptable()
    model.last.weight.register_hook(torch.zeros_like)
    found = package.train(lambda: model, data, epochs=3, weight_decay=0)
    assert found.last.weight.equal(model.last.weight)
    assert not found.last.bias.equal(model.last.bias)


def test_a_training_that_moves_no_weight_is_an_error(data):
    others = [Scriptable()]

    class Borrowing(Scriptable):
        def forward(self, x, edge_index):
            return others[0](x, edge_index)

    with pytest.raises(SettingError, match="moved no weight"):
        package.train(Borrowing, data, epochs=2)


@pytest.mark.parametrize("missing", [["val_mask"], ["val_mask", "train_mask"]])
def test_a_trained_module_needs_only_its_test_nodes(missing, brief_surrogates):
    def change(data):
        data.y[data.test_mask.nonzero()[0]] = -100
        data.test_mask &= data.y >= 0
        return data

    model, data = trained(case := Case(lambda: G.GCN(FEATURES, 8, 2, CLASSES), data=change))
    for name in missing:
        del data[name]
    for attack in (DICE(0.2), PRBCD(0.2, white_box=False, **BLOCK)):
        result = package.attack(model, data, attack)
        assert result.accuracy == (margins(case, model, result.data) > 0).mean()
        assert "val_mask" not in result.data


def test_an_error_in_every_member_of_the_ensemble_is_no_divergence(data, monkeypatch):
    for name in ("Ascent", "Search"):
        monkeypatch.setattr(f"fgnn.attacks.modification.ensemble.evasion.{name}", None)
    runs = package.audit(package.models.GCN, data, attacks=[WorstCase()], seeds=[0], epochs=2).runs
    assert set(runs.status) == {"ok", "failed"}
