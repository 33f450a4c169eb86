import sys

import pytest
import torch
import yaml
from torch import nn
from torch_geometric.nn import GCNConv

from fgnn.attacks import surrogate
from fgnn.defenses import SVD
from fgnn.storage import ROOT
from fgnn.training import recipe
from fgnn.training.settings import Training

QUICK = "dataset.nodes=200 train.epochs=6"
ATTACK = f"{QUICK} attack.steps=3"


@pytest.fixture(autouse=True)
def quick_surrogate(monkeypatch):
    monkeypatch.setattr(surrogate, "INDUCTIVE", Training(10))


class Layer(nn.Module):
    def __init__(self, in_channels, out_channels, cached=False, detached=False):
        super().__init__()
        self.conv, self.detached = GCNConv(in_channels, out_channels, cached=cached), detached

    def forward(self, x, edge_index):
        return self.conv(x.detach() if self.detached else x, edge_index)


@pytest.fixture
def custom(monkeypatch):
    monkeypatch.setitem(sys.modules, "users_layer", sys.modules[__name__])
    return "model=custom model._target_=users_layer.Layer"


def count_calls(monkeypatch, module, name):
    calls, original = [], getattr(module, name)
    monkeypatch.setattr(module, name, lambda *x: calls.append(x) or original(*x))
    return calls


def test_three_attacks_share_one_victim_and_one_surrogate(fgnn, monkeypatch):
    trained, surrogates = (count_calls(monkeypatch, x, "train") for x in (recipe, surrogate))
    attacks = "attack=none,pgd_gia,tdgia,metagia attack.white_box=false"
    done = fgnn(f"run -m protocol=inductive {attacks} {ATTACK}")
    assert (done.status, len(trained), len(surrogates)) == (0, 1, 1)
    metrics = {x["config"]["attack"]["name"]: x["metrics"] for x in done.results}
    assert {x["clean_test_acc"] for x in metrics.values()} == {metrics["none"]["test_acc"]}
    assert all(x["best_epoch"] > 3 for x in metrics.values())
    assert trained[0][1].graph.num_nodes == 120


def test_a_cached_victim_gives_what_a_fresh_one_does_and_a_damaged_one_is_retrained(fgnn, tmp_path):
    def run(more=""):
        result = fgnn(f"run attack=pgd_gia attack.white_box=true {ATTACK} {more}").result
        return result["perturbation"], [
            result["metrics"][x] for x in ("test_acc", "val_acc", "growth")
        ]

    fresh = run()
    assert run() == fresh
    (entry,) = tmp_path.glob("cache/models/*.npz")
    entry.write_bytes(entry.read_bytes()[:-100])
    assert run() == run("rerun=true") == fresh


def test_a_black_box_graph_serves_every_victim_and_a_white_box_one_does_not(fgnn):
    done = fgnn(
        f"run -m model=gcn attack=pgd_gia attack.white_box=true,false seed=0,1 {ATTACK}",
        "attack.seed=0",
    )
    graphs = {True: set(), False: set()}
    for x in done.results:
        graphs[x["config"]["attack"]["white_box"]].add(x["perturbation"]["fingerprint"])
    assert (len(graphs[True]), len(graphs[False])) == (2, 1)


@pytest.mark.parametrize(
    "parts",
    [
        *(f"model={x}" for x in "f_graphbel f_graphcon gat sage mlp rgcn st_sparse_gcn".split()),
        "model=gcn defense=gnnguard",
        "model=f_grand defense=gnnguard",
        "model=f_grand defense=adversarial_training defense.steps=1",
        "model=gcn defense=jaccard defense.similarity=cosine",
        "model=gcn protocol=evasion",
        "model=f_grand solver=corrector model.learn_beta=true defense=gnnguard",
        "model=graphcon solver=dopri5 solver.T=1",
    ],
)
def test_the_white_box_reaches_any_victim(parts, fgnn):
    done = fgnn(f"run attack=metagia attack.white_box=true attack.nodes=2 {ATTACK} {parts}")
    assert done.status == 0, done.err
    assert done.result["perturbation"]["spent"] == 40


@pytest.mark.parametrize("size", ["attack.nodes=0", "attack.edges=0"])
def test_a_budget_of_zero_gives_the_clean_accuracy(size, fgnn):
    metrics = fgnn(f"run attack=tdgia {size} {QUICK}").result["metrics"]
    assert metrics["test_acc"] == metrics["clean_test_acc"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("attack.edges=61", "Give attack.edges=60 or fewer"),
        ("attack.nodes=-1", "attack.nodes=-1 is not allowed"),
        ("attack.nodes=1000000000000", "GB"),
        ("protocol=poisoning", "Use protocol=inductive"),
        ("dataset=polblogs", "attack.nodes has no default"),
        ("dataset.nodes=9 dataset.classes=2 dataset.edges=5", "no test nodes"),
        ("model=mlp defense=gnnguard", "defense=gnnguard guards the edges"),
        ("defense=adversarial_training defense.edges=500", "Give defense.edges=120"),
    ],
)
def test_bad_input_names_the_remedy(settings, message, fgnn):
    done = fgnn(
        f"run attack=pgd_gia {'dataset.nodes=200' * ('dataset' not in settings)} {settings}"
    )
    assert (done.status, done.results) == (1, [])
    assert message in done.err


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("attack=pgd_gia +model.detached=true", "gradient for the features"),
        ("attack=metagia", "gradient for the edge weights"),
    ],
)
def test_a_module_that_would_mislead_the_white_box_is_refused(settings, message, fgnn, custom):
    done = fgnn(f"run {custom} attack.white_box=true {ATTACK} {settings}")
    assert (done.status, done.results) == (1, [])
    assert message in done.err


@pytest.mark.parametrize("protocol", ["evasion", "inductive"])
def test_a_module_that_keeps_its_graph_is_attacked_as_one_that_does_not(protocol, fgnn, custom):
    run = f"run -m {custom} protocol={protocol} attack=pgd_gia attack.white_box=true {ATTACK}"
    first, second = fgnn(run, "+model.cached=true,false").results
    assert first["perturbation"] == second["perturbation"]
    assert first["metrics"]["test_acc"] == second["metrics"]["test_acc"]


@pytest.mark.parametrize("dataset", ["cora", "citeseer", "pubmed", "computers"])
def test_every_cell_finds_its_settings_and_twins_share_T(dataset, fgnn):
    def config(model):
        return yaml.safe_load(
            fgnn(f"run --cfg job dataset={dataset} model={model} attack=tdgia").out
        )

    for twin in ("grand", "graphbel", "graphcon"):
        chosen = yaml.safe_load(
            (ROOT / f"conf/tuned/inductive/{dataset}_f_{twin}.yaml").read_text()
        )
        solver = {"name": "predictor", "step_size": 1} | chosen["solver"]
        assert config(f"f_{twin}")["solver"] == solver
        assert config(twin)["solver"] == solver | {"beta": 1}


@pytest.mark.gpu
@pytest.mark.parametrize("attack", ["tdgia", "metagia", "features"])
def test_white_box_attacks_and_defences_run_on_a_card(attack, fgnn):
    run = f"run -m device=cuda protocol=inductive attack={attack} attack.white_box=true {ATTACK}"
    done = fgnn(run, "defense=none,gnnguard,adversarial_training")
    assert [x["status"] for x in done.results] == ["ok"] * 3
    assert torch.cuda.max_memory_allocated() > 0


def test_evasion_filters_the_clean_graph_once(fgnn, monkeypatch):
    filtered = count_calls(monkeypatch, SVD, "__call__")
    assert fgnn(f"run model=gcn protocol=evasion attack=dice defense=svd {QUICK}").status == 0
    assert len(filtered) == 2  # the clean graph and the attacked one


def test_a_victim_is_not_shared_between_thread_counts(fgnn, monkeypatch):
    trained = count_calls(monkeypatch, recipe, "train")
    for threads in (1, 2, 1):
        fgnn(f"run model=mlp protocol=evasion kernels=portable threads={threads} {QUICK}")
    assert len(trained) == 2
