from dataclasses import replace

import pytest
import torch

import fgnn as library
from fgnn.data import inductive
from fgnn.data.synthetic import generate
from fgnn.defenses import adversarial_edges
from fgnn.defenses.adversarial_edges import AdversarialEdges
from fgnn.errors import SettingError
from fgnn.models import GCN
from fgnn.tasks.examples import examples_of
from fgnn.training.loop import predict, train
from fgnn.training.settings import Training

BRIEF = "defense=adversarial_edges defense.steps=1 defense.block_size=200 train.epochs=2"
RUN = f"run dataset.nodes=400 model=gcn {BRIEF} attack=random"


@pytest.fixture(scope="module")
def data():
    return inductive.prepare_gosch(generate(nodes=400))


def parts(data):
    return examples_of(data.graph, data.split, data.labels, inductive=True)


def accuracy(model, examples):
    return (predict(model, examples.graph)[examples.nodes] == examples.labels).float().mean()


def test_the_split_hides_validation_and_test_nodes_but_not_the_unlabelled(data):
    split, sizes = data.split, data.labels.bincount()
    counts = [data.labels[x].bincount().tolist() for x in (split.train, split.val, split.test)]
    assert counts == [[20] * 4, [20] * 4, (sizes / 10).ceil().tolist()]
    whole = data.graph.adjacency.to_dense()
    hidden = torch.cat([split.val, split.test]), split.test
    for examples, own, absent in zip(parts(data), (split.train, split.val), hidden, strict=True):
        kept = ~torch.isin(torch.arange(400), absent)
        assert examples.graph.num_nodes == kept.sum()
        assert examples.graph.count_neighbours()[examples.nodes].equal(whole[own][:, kept].sum(1))
        assert examples.graph.dense_x[examples.nodes].equal(data.graph.dense_x[own])
        assert examples.labels.equal(data.labels[own])


def test_a_class_too_small_for_the_split_is_named():
    with pytest.raises(SettingError, match=r"Class \d has \d+ nodes"):
        inductive.prepare_gosch(generate(nodes=100))


@pytest.mark.parametrize("attack", ["prbcd", "lrbcd"])
def test_its_attack_does_harm_within_its_budgets(attack, data):
    (training, validation), model = parts(data), GCN(128, 4)
    train(model, training, validation, Training(30))
    attacked = AdversarialEdges(attack, 0.4, 5, 2000).perturb(model, validation)
    before, after = (x.graph.adjacency.to_dense() for x in (validation, attacked))
    flips, degrees = (before != after).sum(1), before.sum(1)
    at_nodes, between = (
        before[validation.nodes].sum(),
        before[validation.nodes][:, validation.nodes],
    )
    budget = round(0.4 * float(at_nodes - between.sum() / 2))
    assert 0.8 * budget * (attack == "prbcd") < flips.sum() / 2 <= budget
    assert (flips <= degrees // 2).all() == (attack == "lrbcd")
    assert accuracy(model, attacked) < accuracy(model, validation) - 0.1


def test_training_reads_no_other_label_and_validates_under_attack(data, monkeypatch):
    known = torch.cat([data.split.train, data.split.val])
    scrambled = torch.randint(4, (400,)).index_put((known,), data.labels[known])
    defense, found = AdversarialEdges(rate=0.5, steps=2, block_size=2000, self_training=True), []
    for labels in (data.labels, scrambled):
        torch.manual_seed(0)
        model = GCN(128, 4)
        history = defense.fit(model, *parts(replace(data, labels=labels)), Training(4, lr=0.05))
        found.append(model.state_dict())
    torch.testing.assert_close(*found, rtol=0, atol=0)
    assert history.best.val_score < accuracy(model, parts(data)[1]) - 0.1


def test_self_training_is_refused_under_transductive_evasion_alone(fgnn):
    refused = fgnn(f"{RUN} defense.self_training=true protocol=evasion")
    assert (refused.status, refused.results) == (1, [])
    assert "memorising" in refused.err
    assert "protocol holdout" in refused.err
    assert fgnn(f"{RUN} defense.self_training=true protocol=gosch").status == 0
    assert fgnn(f"{RUN} protocol=evasion").status == 0
    data = library.load_dataset("synthetic", nodes=100)
    with pytest.warns(UserWarning, match="memorising"):
        library.train(GCN, data, defense=AdversarialEdges(self_training=True, steps=1), epochs=1)


def test_attacks_share_one_training(fgnn, monkeypatch):
    first = fgnn(f"{RUN} protocol=gosch attack.rate=0.1").result["metrics"]
    monkeypatch.setattr(adversarial_edges, "train", None)
    results = fgnn(f"{RUN} protocol=gosch attack.rate=0.2").results
    assert [x["metrics"]["clean_test_acc"] for x in results] == [first["clean_test_acc"]] * 2
