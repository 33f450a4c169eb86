"""Each run records the MLP's score on the clean data."""

from dataclasses import replace

import pytest
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from fgnn.data.synthetic import generate
from fgnn.evaluation import floor

pytestmark = pytest.mark.whole_floor

RUN = "run dataset.nodes=200 model=gcn train.epochs=3"


@pytest.fixture
def forgetful(monkeypatch):
    monkeypatch.setattr(floor, "_known", {})


def test_the_floor_is_near_a_linear_model_on_the_features_and_ignores_the_edges():
    data = generate(nodes=600, classes=2, features=16, signal=0.4)
    x, y, split = data.graph.dense_x, data.labels, data.split
    linear = LogisticRegression().fit(x[split.train], y[split.train])
    auc = roc_auc_score(y[split.test], linear.decision_function(x[split.test]))
    expected = {"mlp_acc": linear.score(x[split.test], y[split.test]), "mlp_auc": auc}
    before = torch.get_rng_state()
    assert floor.mlp_floor(data) == pytest.approx(expected, abs=0.04)
    assert torch.get_rng_state().equal(before)

    # Swapped test labels choose the same epoch, and so turn each right answer into a wrong one.
    swapped = y.index_put((split.test,), 1 - y[split.test])
    edgeless = data.graph.with_weights(0 * data.graph.adjacency.values)
    other = floor.mlp_floor(replace(data, graph=edgeless, labels=swapped))
    assert other == pytest.approx({key: 1 - x for key, x in floor.mlp_floor(data).items()})


@pytest.mark.usefixtures("forgetful")
def test_it_is_trained_once_and_a_run_is_the_same_without_it(fgnn, monkeypatch, tmp_path):
    def lasting(result):
        return {key: x for key, x in result["metrics"].items() if not key.endswith("_seconds")}

    assert fgnn(f"{RUN} dry_run=true").status == 0
    assert not list(tmp_path.iterdir())
    first = fgnn(RUN)
    score = first.result["metrics"]["mlp_acc"]
    assert f"MLP floor      {score:.2%}" in first.out

    monkeypatch.setattr(floor, "train", lambda *_: 1 / 0)
    floor._known.clear()
    assert lasting(fgnn(RUN).result) == lasting(first.result)

    monkeypatch.setenv("FGNN_CACHE", str(tmp_path / "empty"))
    floor._known.clear()
    without = fgnn(RUN)
    assert (without.status, without.result["id"]) == (0, first.result["id"])
    assert lasting(without.result) | {"mlp_acc": score} == lasting(first.result)
    assert "the MLP floor is left out: ZeroDivisionError" in without.err


@pytest.mark.usefixtures("forgetful")
def test_a_huge_graph_gets_none(small, monkeypatch):
    monkeypatch.setattr(floor, "MAX_SIZE", 1000)
    assert floor.mlp_floor(small) == {}


def test_the_summary_does_not_call_it_a_floor_for_a_feature_attack(fgnn):
    assert "no floor under this attack" in fgnn(f"{RUN} protocol=evasion attack=features").out
