"""`SelfTraining` and `TaughtMLP`."""

from functools import partial

import pytest
import torch
from torch import nn
from torch_geometric.nn import GCN as PyGGCN

import fgnn as package
from fgnn.attacks import RandomFlips
from fgnn.data.convert import from_data
from fgnn.defenses import Defense, SelfTraining
from fgnn.errors import NotApplicableError, SettingError
from fgnn.models import GCN, MLP, TaughtMLP
from fgnn.tasks import NodeClassification
from fgnn.tasks.examples import examples_of
from fgnn.training.settings import Training

QUICK = {"epochs": 25, "lr": 0.05}


@pytest.fixture(scope="module")
def data():
    return package.load_dataset("synthetic", nodes=600)


class Noting(Defense):
    sizes = ()

    def loss(self, model, examples, rng):
        Noting.sizes += (len(examples.nodes),)
        return super().loss(model, examples, rng)


def pyg_gcn(features, classes):
    return PyGGCN(features, 16, 2, classes)


def test_the_teacher_labels_all_but_the_validation_nodes_and_the_model_stays_untrained(data):
    dataset, model = from_data(data), GCN(data.num_features, 4)
    before = [x.clone() for x in model.parameters()]
    training, validation = examples_of(dataset.graph, dataset.split, dataset.known_labels)
    taught = SelfTraining().relabel(model, training, validation, Training(**QUICK))
    assert taught.nodes.equal((~data.val_mask).nonzero().flatten())
    is_right = taught.labels == data.y[taught.nodes]
    assert is_right[data.train_mask[taught.nodes]].all()
    assert 0.7 < is_right.float().mean() < 1
    assert all(x.equal(y) for x, y in zip(before, model.parameters(), strict=True))


def test_a_teacher_that_flags_nobody_still_teaches_its_ranking(data):
    dataset, task = from_data(data), NodeClassification("auc")
    labels = (dataset.known_labels == 0).long()
    parts, model = examples_of(dataset.graph, dataset.split, labels, task=task), GCN(128, 2)
    nn.init.constant_(model.layers[-1].bias[0], 100)
    taught = SelfTraining().relabel(model, *parts, Training(3))
    assert taught.labels.float().mean() == pytest.approx(0.25, abs=0.05)


def test_a_users_model_is_taught_on_the_training_graph_also_in_a_stack(data, monkeypatch):
    monkeypatch.setattr(Noting, "sizes", ())
    training, _ = package.holdout(data)
    package.train(pyg_gcn, training, defense=[SelfTraining(), Noting()], epochs=2)
    assert Noting.sizes == (int((~training.val_mask).sum()),) * 2


def test_the_taught_mlp_beats_the_plain_one_on_new_nodes_and_reads_no_edge(data):
    plain, taught = (
        package.attack(x, data, RandomFlips(1.0), protocol="holdout", **QUICK)
        for x in (MLP, TaughtMLP)
    )
    assert taught.score > plain.score + 0.05
    assert taught.nodes.margin.equals(taught.nodes.clean_margin)


def test_under_poisoning_its_teacher_reads_the_attacked_graph(data):
    student = partial(TaughtMLP, input_dropout=0)
    result = package.attack(student, data, RandomFlips(1.0), protocol="poisoning", **QUICK)
    assert result.score < result.clean_score - 0.03


@pytest.mark.parametrize(("model", "defense"), [(TaughtMLP, None), (GCN, SelfTraining())])
def test_it_may_not_memorise_the_attacked_nodes(data, model, defense):
    with pytest.raises(NotApplicableError, match="memorising"):
        package.attack(model, data, RandomFlips(0.1), protocol="evasion", defense=defense)
    with pytest.warns(UserWarning, match=r"fgnn\.holdout"):
        package.train(model, data, defense=defense, epochs=1)


def test_a_trained_module_cannot_get_it(data):
    with pytest.raises(SettingError, match="acts in training"):
        package.attack(GCN(128, 4), data, RandomFlips(0.1), defense=SelfTraining())


@pytest.mark.parametrize("victim", ["model=taught_mlp", "model=gcn defense=self_training"])
def test_a_saved_run_gives_its_score(fgnn, output_dir, victim):
    saving = "save.model=true save.graph=true"
    done = fgnn(f"run dataset.nodes=200 {victim} protocol=holdout train.epochs=4 {saving}")
    (run,) = (output_dir / "runs").iterdir()
    graph = package.load_graph(run)
    with torch.no_grad():
        is_right = package.load_model(run)(graph).argmax(1) == graph.y
    assert is_right[graph.test_mask].double().mean() == done.result["metrics"]["test_acc"]


def test_a_checkpoint_that_has_memorised_them_is_not_attacked(fgnn, output_dir):
    run = "run dataset.nodes=200 model=taught_mlp"
    fgnn(f"{run} train.epochs=2 save.model=true")
    (folder,) = (output_dir / "runs").iterdir()
    done = fgnn(f"{run} attack=random protocol=evasion", f"model.checkpoint='{folder}'")
    assert (done.status, "memorising" in done.err) == (1, True)
