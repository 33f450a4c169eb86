"""Each run records the score of the best model that reads no edge."""

from dataclasses import replace
from functools import partial

import pytest
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from fgnn.data.holdout import hold_out
from fgnn.data.synthetic import generate
from fgnn.evaluation import floor
from fgnn.evaluation.scenario import Scenario
from fgnn.foreign import seeded
from fgnn.models import GCN, MLP, TaughtMLP
from fgnn.tasks import NODES
from fgnn.tasks.examples import examples_of
from fgnn.training.teaching import taught_by

pytestmark = pytest.mark.whole_floor

RUN = "run dataset.nodes=200 model=gcn train.epochs=3"


@pytest.fixture
def forgetful(monkeypatch):
    monkeypatch.setattr(floor, "_known", {})


@pytest.fixture
def brief(monkeypatch, forgetful):
    monkeypatch.setattr(floor, "Training", partial(floor.Training, epochs=30, lr=0.05))


def of_mlp(data):
    scores = floor.floor_scores(data, stage="poisoning")
    assert (scores.pop("floor_model"), scores.pop("floor_acc")) == ("mlp", scores["mlp_acc"])
    return scores


def test_the_floor_is_near_a_linear_model_on_the_features_and_ignores_the_edges():
    data = generate(nodes=600, classes=2, features=16, signal=0.4)
    x, y, split = data.graph.dense_x, data.labels, data.split
    linear = LogisticRegression().fit(x[split.train], y[split.train])
    auc = roc_auc_score(y[split.test], linear.decision_function(x[split.test]))
    expected = {"mlp_acc": linear.score(x[split.test], y[split.test]), "mlp_auc": auc}
    before = torch.get_rng_state()
    assert of_mlp(data) == pytest.approx(expected, abs=0.04)
    assert torch.get_rng_state().equal(before)

    # Swapped test labels choose the same epoch, and so turn each right answer into a wrong one.
    swapped = y.index_put((split.test,), 1 - y[split.test])
    edgeless = data.graph.with_weights(0 * data.graph.adjacency.values)
    other = of_mlp(replace(data, graph=edgeless, labels=swapped))
    assert other == pytest.approx({key: 1 - x for key, x in of_mlp(data).items()})


@pytest.mark.usefixtures("forgetful")
def test_it_is_trained_once_and_a_run_is_the_same_without_it(fgnn, monkeypatch, tmp_path):
    def lasting(result):
        return {key: x for key, x in result["metrics"].items() if not key.endswith("_seconds")}

    assert fgnn(f"{RUN} dry_run=true").status == 0
    assert not list(tmp_path.iterdir())
    first = fgnn(RUN)
    score = first.result["metrics"]["mlp_acc"]
    assert f"floor          {score:.2%}, by the MLP" in first.out

    monkeypatch.setattr(floor, "train", lambda *_: 1 / 0)
    floor._known.clear()
    assert lasting(fgnn(RUN).result) == lasting(first.result)

    monkeypatch.setenv("FGNN_CACHE", str(tmp_path / "empty"))
    floor._known.clear()
    without = fgnn(RUN)
    recorded = {"mlp_acc": score, "floor_acc": score, "floor_model": "mlp"}
    assert (without.status, without.result["id"]) == (0, first.result["id"])
    assert lasting(without.result) | recorded == lasting(first.result)
    assert "the floor is left out: ZeroDivisionError" in without.err


@pytest.mark.usefixtures("brief")
def test_under_evasion_the_taught_mlp_raises_it_and_no_test_label_chooses():
    data = generate(nodes=600)
    found = floor.floor_scores(data)
    assert found["floor_model"] == "taught_mlp"
    assert found["floor_acc"] > found["mlp_acc"] + 0.05
    wrong = data.labels.index_put((data.split.test,), (data.labels[data.split.test] + 1) % 4)
    other = floor.floor_scores(replace(data, labels=wrong))
    assert other["floor_model"] == "taught_mlp"
    assert other["floor_acc"] < other["mlp_acc"]


@pytest.mark.usefixtures("brief")
def test_it_cannot_learn_the_answers_for_the_test_nodes_by_heart():
    """The features only name the nodes, so the graph tells everything and they tell nothing."""
    data = generate(nodes=200)
    data = replace(data, graph=data.graph.with_features(torch.eye(200)))
    outputs, _ = floor._taught_outputs(data, NODES)
    assert NODES.score(outputs, data.labels[data.split.test]) < 0.4
    with seeded(0):
        parts = examples_of(data.graph, data.split, data.labels)
        taught = taught_by(GCN(200, 4), *parts, floor.Training())
    assert (taught.labels == data.labels[taught.nodes]).float().mean() > 0.55


@pytest.mark.usefixtures("brief")
def test_as_a_victim_it_is_taught_only_where_the_test_nodes_are_hidden():
    def best(data, stage):
        job = Scenario(dataset=data, recipe=floor._recipe(MLP, data, NODES), stage=stage)
        name, found = floor.best_edgeless(job)
        assert type(found.recipe.build()) is {"mlp": MLP, "taught_mlp": TaughtMLP}[name]
        return name

    data = generate(nodes=600)
    assert best(hold_out(data, 0), "evasion") == "taught_mlp"
    assert best(data, "evasion") == best(data, "poisoning") == "mlp"


@pytest.mark.usefixtures("brief")
@pytest.mark.parametrize("order", [1, -1])
def test_validation_chooses_among_the_students(order, monkeypatch):
    data, blind = hold_out(generate(nodes=600), 0), partial(TaughtMLP, input_dropout=0.99)

    def answers(*students):
        monkeypatch.setattr(floor, "STUDENTS", students[::order])
        return floor._taught_outputs(data, NODES)

    (outputs, score), (best, best_score) = answers(TaughtMLP), answers(TaughtMLP, blind)
    assert answers(blind)[1] < score == best_score
    assert best.equal(outputs)


@pytest.mark.usefixtures("forgetful")
def test_a_huge_graph_gets_none(small, monkeypatch):
    monkeypatch.setattr(floor, "MAX_SIZE", 1000)
    assert floor.floor_scores(small) == {}


@pytest.mark.usefixtures("brief")
def test_the_summary_does_not_call_it_a_floor_for_a_feature_attack(fgnn):
    assert "no floor under this attack" in fgnn(f"{RUN} protocol=evasion attack=features").out
