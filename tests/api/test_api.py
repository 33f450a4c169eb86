"""`fgnn.train`, `attack`, `audit` and the loaders, as a researcher calls them."""

import copy
import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from torch_geometric.datasets import Planetoid
from torch_geometric.nn import GCN as PyGGCN
from torch_geometric.transforms import NormalizeFeatures

import fgnn as package
from fgnn.attacks import DICE, PRBCD, FeatureAttack, Metattack, PGDInjection, RandomFlips
from fgnn.defenses import AdversarialTraining, GNNGuard, Jaccard
from fgnn.errors import SettingError
from fgnn.models import GCN
from tests.fixtures import researchers as users

QUICK = {"epochs": 15, "lr": 0.05}
RUN = "run dataset.nodes=120 dataset.features=16 dataset.signal=0.5 train.epochs=15 train.lr=0.05"
BLOCK = PRBCD(0.2, white_box=True, block_size=500, iterations=3)


@pytest.fixture
def data():
    return package.load_dataset("synthetic", nodes=users.NODES, features=16, signal=0.5)


def output(model, data):
    x = data.x.to(next(model.parameters()).dtype)
    if isinstance(model, users.Tutorial):
        return model(data)
    weights = [torch.ones(data.num_edges)] * isinstance(model, users.NeedsWeights)
    out = model(x, data.edge_index, *weights)
    return out[0] if isinstance(out, tuple) else out


def accuracy(model, data):
    return float((output(model.eval(), data).argmax(1) == data.y)[data.test_mask].double().mean())


def trained_by_hand(model, data):
    output(model, data)  # gives lazy layers their shapes
    optimizer = torch.optim.Adam(model.parameters(), lr=0.05)
    for _ in range(15):
        optimizer.zero_grad()
        logits = output(model, data)[data.train_mask]
        torch.nn.functional.cross_entropy(logits, data.y[data.train_mask]).backward()
        optimizer.step()
    return model


def snapshot(model, data):
    tensors = [*model.state_dict().values(), *(x.grad for x in model.parameters())]
    tensors += [x for _, x in data if torch.is_tensor(x)]
    flags = [x.training for x in model.modules()], [x.requires_grad for x in model.parameters()]
    generators = random.getstate(), str(np.random.get_state()), torch.get_rng_state().tolist()
    switches = torch.get_default_dtype(), torch.is_grad_enabled(), torch.get_num_threads()
    return [x.tolist() for x in tensors], sorted(data.keys()), flags, generators, switches


CALLS = {
    "train": lambda *x: package.train(*x, defense=[Jaccard(), GNNGuard()], epochs=2),
    "attack": lambda *x: package.attack(*x, BLOCK),
    "audit": lambda *x: package.audit(*x, attacks=[users.DrawingAttack(0.1)]),
}


@pytest.mark.parametrize(
    ("call", "kind"),
    [
        *(
            (call, kind)
            for call in ("train", "attack")
            for kind in (users.Vandal, users.Normed, GCN)
        ),
        ("audit", users.Draws),
    ],
)
def test_the_callers_model_data_and_random_state_stay(call, kind, data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = kind(16, 4)
    for weight in model.parameters():
        weight.grad = torch.ones_like(weight)
    before = snapshot(model, data)
    with torch.no_grad():
        CALLS[call](model, data)
    assert snapshot(model, data) == before
    assert {x.name for x in tmp_path.iterdir()} <= {"cache"}


def test_hydra_is_not_imported():
    script = (
        "import sys, fgnn; data = fgnn.load_dataset('synthetic', nodes=60, features=8)\n"
        "model = fgnn.train(fgnn.models.MLP, data, epochs=1)\n"
        "fgnn.attack(model, data, fgnn.attacks.DICE(0.1)); fgnn.audit, fgnn.load_results\n"
        "print(*sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert set(done.stdout.split()) & {"fgnn.api", "hydra", "omegaconf", "wandb"} == {"fgnn.api"}


@pytest.mark.parametrize(
    "kind",
    [
        *(users.Tutorial, users.WithEmbedding, users.NeedsWeights, users.Keywords, users.Normed),
        *(users.Lazy, users.Double, users.KeepsActivations),
    ],
)
def test_a_researchers_module_is_attacked_and_trained(kind, data):
    model = trained_by_hand(kind(16, 4), data)
    result = package.attack(model, data, BLOCK)
    assert result.accuracy == pytest.approx(accuracy(model, result.data))
    assert result.accuracy < result.clean_accuracy == pytest.approx(accuracy(model, data))
    assert (result.protocol, result.warnings) == ("evasion", [])
    trained = package.train(kind, data, **QUICK)
    assert (type(trained), trained.training, accuracy(trained, data) > 0.6) == (kind, False, True)


def test_the_attacked_data_fits_a_model_in_double_precision(data):
    data.x = data.x.double()
    model = users.Double(16, 4).eval()
    result = package.attack(model, data, FeatureAttack(epsilon=0.1, steps=1, white_box=True))
    predicted = model(result.data.x, result.data.edge_index).argmax(1)[data.test_mask]
    assert predicted.tolist() == result.nodes.prediction.tolist()


@pytest.mark.parametrize("defense", [Jaccard(), GNNGuard()])
def test_a_defended_module_can_be_called_on_data(defense, data):
    model = package.train(users.Tutorial, data, defense=defense, epochs=1)
    assert model(data).equal(model(data.x, data.edge_index))


def test_the_table_of_nodes_and_the_injected_graph(data):
    model = package.train(users.Plain, data, **QUICK)
    result = package.attack(model, data, PGDInjection(nodes=3, edges=5, steps=2, white_box=True))
    nodes = result.nodes
    assert nodes.node.tolist() == data.test_mask.nonzero().flatten().tolist()
    assert nodes.degree.tolist() == data.edge_index[0].bincount()[data.test_mask].tolist()
    assert (nodes.margin > 0).mean() == (nodes.prediction == nodes.label).mean() == result.accuracy
    assert (result.data.y[users.NODES :].tolist(), result.perturbation["spent"]) == ([-1] * 3, 15)
    assert result.data.validate()


@pytest.mark.parametrize(
    ("words", "model", "attack", "more"),
    [
        ("model=gcn attack=dice attack.rate=0.4", GCN, DICE(0.4), {}),
        (
            "model=gcn attack=dice attack.rate=0.4 protocol=evasion defense=jaccard",
            *(GCN, DICE(0.4), {"protocol": "evasion", "defense": Jaccard()}),
        ),
        (
            f"model=custom model._target_={users.__name__}.Draws seed=1 attack.seed=1 attack=prbcd "
            "attack.rate=0.2 attack.block_size=500 attack.iterations=3",
            *(users.Draws, BLOCK, {"protocol": "evasion", "seed": 1}),
        ),
    ],
    ids=["poisoning", "defended", "adaptive"],
)
def test_the_command_line_gives_the_same_numbers(words, model, attack, more, data, fgnn, tmp_path):
    stored = fgnn(f"{RUN} {words}").result
    shutil.rmtree(tmp_path / "cache")
    result = package.attack(model, data, attack, **QUICK, **more)
    assert result.perturbation == stored["perturbation"]
    assert result.accuracy == stored["metrics"]["test_acc"]
    assert result.clean_accuracy == stored["metrics"].get("clean_test_acc", result.clean_accuracy)


@pytest.mark.real_data
def test_the_command_line_gives_the_same_numbers_on_poisoned_cora(fgnn):
    stored = fgnn("run dataset=cora model=gcn attack=metattack attack.rate=0.25 train.epochs=30")
    result = package.attack(GCN, package.load_dataset("cora"), Metattack(0.25), epochs=30)
    assert result.perturbation == stored.result["perturbation"]
    assert result.accuracy == stored.result["metrics"]["test_acc"] < result.clean_accuracy - 0.1


@pytest.mark.real_data
def test_planetoids_data_is_taken_as_it_is(tmp_path):
    shutil.copytree(Path(os.environ["FGNN_DATA"], "planetoid"), tmp_path / "Cora/raw")
    data = Planetoid(tmp_path, "Cora", transform=NormalizeFeatures())[0]
    model = trained_by_hand(PyGGCN(1433, 16, 2, 7, cached=True), data)
    result = package.attack(model, data, DICE(0.5))
    assert result.accuracy + 0.05 < result.clean_accuracy == pytest.approx(accuracy(model, data))
    assert result.data.x.equal(data.x)


@pytest.mark.parametrize(
    "build", [users.Plain, lambda: users.Plain(16, 4), lambda i, o: users.Plain(i, o)]
)
def test_poisoning_takes_a_function_that_builds_the_model(build, data):
    result = package.attack(build, data, DICE(0.9), **QUICK)
    assert result.protocol == "poisoning"
    assert result.clean_accuracy == accuracy(package.train(users.Plain, data, **QUICK), data)
    poisoned = package.train(users.Plain, result.data, **QUICK)
    assert result.accuracy == accuracy(poisoned, result.data) < result.clean_accuracy


def changed(data, **fields):
    data = copy.copy(data)
    for key, value in fields.items():
        data[key] = value
    return data


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (lambda d: {"model": "gcn"}, "model is a str"),
        (lambda d: {"model": lambda a, b, c: None}, "model needs other arguments"),
        (lambda d: {"model": lambda: 1}, "model returns a int"),
        (lambda d: {"model": users.Plain(16, 3)}, "3 logits for 4 classes"),
        (lambda d: {"data": [d]}, "give that graph alone"),
        (lambda d: {"model": GCN, "data": changed(d, val_mask=None)}, r"data\.val_mask is missing"),
        (lambda d: {"data": changed(d, val_mask=d.val_mask & False)}, "val"),
        (lambda d: {"data": changed(d, val_mask=d.x > 0)}, r"data\.val_mask has shape"),
        (lambda d: {"data": changed(d, y=d.x)}, r"data\.y is"),
        (lambda d: {"data": changed(d, x=d.x / 0)}, r"data\.x"),
        (lambda d: {"transform": NormalizeFeatures}, "transform=.*a function"),
        (lambda d: {"transform": lambda x: x.subgraph(x.test_mask)}, "must keep them all"),
        (lambda d: {"new_edges": {"edge_type": 0}}, "`new_edges` names edge_type"),
        (lambda d: {"attack": "prbcd"}, "attack='prbcd'"),
        (lambda d: {"attack": DICE}, "attack=.*instance"),
        (lambda d: {"defense": "jaccard"}, "defense='jaccard'"),
        (lambda d: {"defense": AdversarialTraining()}, "`defense` acts in training"),
        (lambda d: {"seed": -1}, "seed=-1"),
        (lambda d: {"device": "gpu"}, "device=gpu"),
        (lambda d: {"protocol": "poison"}, "protocol=poison is unknown"),
        (lambda d: {"protocol": "poisoning"}, "function that builds it"),
        (lambda d: {"epochs": 5}, "epochs=5 would be ignored"),
        (lambda d: {"model": GCN, "epoch": 5}, "epoch is unknown.*epochs"),
        (lambda d: {"model": GCN, "lr": 0}, "lr=0"),
    ],
)
def test_a_wrong_argument_is_named(arguments, message, data):
    usual = {"model": users.Plain(16, 4), "data": data, "attack": RandomFlips(0.1)}
    with pytest.raises(SettingError, match=message):
        package.attack(**usual | arguments(data))


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("Cora", {}, "name=Cora.*citeseer"),
        ("synthetic", {"node": 5}, "node is unknown.*nodes"),
        ("synthetic", {"nodes": 1}, "nodes=1"),
        ("files", {}, "No file is named"),
    ],
)
def test_a_wrong_argument_of_load_dataset_is_named(name, settings, message):
    with pytest.raises(SettingError, match=message):
        package.load_dataset(name, **settings)


def test_load_results_has_the_rows_and_columns_of_the_export(fgnn, output_dir, tmp_path):
    done = fgnn(f"{RUN} -m model=gcn seed=0,1")
    fgnn("report", output_dir, "--out", tmp_path / "runs.csv")
    runs, export = package.load_results(output_dir), pd.read_csv(tmp_path / "runs.csv")
    assert list(runs.columns) == list(export.columns)
    expected = sorted(x["metrics"]["test_acc"] for x in done.results)
    for table in (runs, package.load_results(tmp_path / "runs.csv")):
        assert sorted(table["test_acc"]) == pytest.approx(expected)
