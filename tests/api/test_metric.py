"""`metric`: the score that chooses the epoch, and that a result and its tables have."""

import pytest
import torch
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

import fgnn as package
from fgnn.attacks import RandomFlips
from fgnn.data import heterophilous
from fgnn.data.convert import from_data
from fgnn.data.synthetic import generate
from fgnn.errors import SettingError
from fgnn.evaluation.scoring import suited_metric
from fgnn.models import GCN
from fgnn.results.collect import collect
from fgnn.results.runs import Run

RUN = "run dataset.nodes=200 dataset.features=16 dataset.classes=2 model=gcn train.epochs=6"
REFERENCES = {
    "auc": lambda y, logits: roc_auc_score(y, logits[:, 1] - logits[:, 0]),
    "balanced_accuracy": lambda y, logits: balanced_accuracy_score(y, logits.argmax(1)),
}


@pytest.fixture
def data():
    """One node in four is positive."""
    data = package.load_dataset("synthetic", nodes=200, features=16, signal=0.3)
    data.y = (data.y == 0).long()
    return data


def score_of(model, data, metric, mask):
    return REFERENCES[metric](data.y[mask], model(data).detach()[mask])


@pytest.mark.parametrize("metric", REFERENCES)
def test_the_scores_are_scikit_learns(data, metric):
    model = package.train(GCN, data, metric=metric, epochs=20, lr=0.05)
    result = package.attack(model, data, RandomFlips(0.5), metric=metric)
    expected = [score_of(model, x, metric, data.test_mask) for x in (data, result.data)]
    assert [result.clean_score, result.score] == pytest.approx(expected)
    assert (result.metric, result.score != result.accuracy) == (metric, True)


def test_it_chooses_the_epoch_unless_a_monitor_is_named(data):
    def weights(**settings):
        model = package.train(GCN, data, epochs=10, **settings)
        return torch.cat([x.flatten() for x in model.parameters()])

    assert weights(metric="auc").equal(weights(monitor="val_auc"))
    assert not weights(metric="auc").equal(weights())
    assert weights(metric="auc", monitor="val_acc").equal(weights())


def test_runs_of_each_metric_stay_apart_also_in_an_export(fgnn, output_dir, tmp_path):
    plain = fgnn(RUN).result["id"]
    done = fgnn(f"{RUN} -m metric=accuracy,balanced_accuracy,auc")
    runs = {x["task"]["metric"]: Run(x) for x in done.results}
    assert runs["acc"].record["id"] == plain
    for name, run in runs.items():
        assert run.settings["train.monitor"] == f"val_{name}"
        assert run.value("test") == run.record["metrics"][f"test_{name}"]
        assert run.value(f"floor_{name}") is not None
    export = tmp_path / "runs.csv"
    export.write_text(fgnn("report --format csv", output_dir).out)
    read = {x["task"]["metric"]: Run(x).settings.get("metric") for x in collect([export])[0]}
    assert read == {"acc": None, "balanced_acc": "balanced_accuracy", "auc": "auc"}
    assert "GCN (metric=auc" in fgnn("report --format md", output_dir).out


def test_a_dataset_brings_its_metric_to_python_and_the_command_line(fgnn, monkeypatch):
    monkeypatch.setattr(heterophilous, "load", lambda **_: generate(nodes=200, classes=2))
    stored = Run(fgnn("run dataset=minesweeper model=gcn train.epochs=6").result)
    data = package.load_dataset("minesweeper")
    result = package.attack(GCN, data, RandomFlips(0), epochs=6)
    assert (result.metric, result.score) == ("auc", stored.value("test_auc"))
    assert stored.value("test") == result.score
    assert package.attack(GCN, data, RandomFlips(0), metric="accuracy", epochs=1).metric != "auc"


def test_a_metric_that_the_data_cannot_give_is_refused(fgnn, data):
    assert "Use metric=balanced_accuracy" in fgnn("run model=gcn metric=auc").err
    assert "Choose from: accuracy, balanced_accuracy, auc" in fgnn("run metric=f1").err
    data.y[data.test_mask] = 0
    with pytest.raises(SettingError, match="1 among the test nodes"):
        package.attack(GCN, data, RandomFlips(0.1), metric="auc")


def test_imbalanced_classes_suit_another_metric_whatever_the_test_labels(data):
    even = package.load_dataset("synthetic", nodes=200, features=16)
    assert suited_metric(from_data(data)) == "auc"
    even.y[even.test_mask] = 0
    assert suited_metric(from_data(even)) == "accuracy"
    even.y = (even.y - 1).clamp(min=0).index_fill(0, (even.y == 2).nonzero()[::2, 0], 0)
    assert suited_metric(from_data(even)) == "balanced_accuracy"
