"""Training, attacks, protocols and analysis take the score from the task."""

from dataclasses import replace

import pytest
import torch
from sklearn.metrics import accuracy_score, roc_auc_score

from fgnn.attacks import WorstCase
from fgnn.data.synthetic import generate
from fgnn.defenses import Compose
from fgnn.evaluation.protocols import Evasion
from fgnn.evaluation.scenario import Scenario
from fgnn.models import GCN
from fgnn.results.runs import Run
from fgnn.tasks import NODES, NodeClassification
from fgnn.training.recipe import Recipe
from fgnn.training.settings import Training


def test_the_metrics_of_nodes_are_scikit_learns():
    logits, labels = torch.randn(50, 2), torch.randint(2, (50,))
    accuracy = accuracy_score(labels, logits.argmax(1))
    auc = roc_auc_score(labels, logits.softmax(1)[:, 1])
    assert list(NODES.metrics(logits, labels).items()) == [
        ("acc", accuracy),
        ("auc", pytest.approx(auc)),
    ]
    assert list(NODES.metrics(torch.randn(50, 3), labels)) == ["acc"]
    assert ((NODES.margins(logits, labels) > 0) == (NODES.predictions(logits) == labels)).all()


@pytest.mark.usefixtures("brief_attacks")
def test_another_score_chooses_the_epoch_and_the_worst_case_and_is_what_analysis_reads():
    data, task = generate(nodes=120, features=16, classes=2), NodeClassification("auc")
    recipe = Recipe(
        build=lambda: GCN(16, 2),
        training=Training(epochs=10, monitor="val_auc"),
        defense=Compose(),
        split=data.split,
        labels=data.known_labels,
        seed=0,
        device=torch.device("cpu"),
        task=task,
    )
    epochs, job = [], Scenario(dataset=data, recipe=recipe, attack=WorstCase(0.025))
    found = Evasion()(job, epochs.append).findings
    assert found.metrics["val_auc"] == max(x.val_score for x in epochs)
    assert found.metrics["test_auc"] == min(found.perturbation["members"].values())
    run = Run({"status": "ok", "metrics": found.metrics, "task": task.describe()})
    assert run.value("test") == found.metrics["test_auc"] != found.metrics["test_acc"]
    by_accuracy = replace(job, recipe=replace(recipe, task=NODES))
    assert Evasion()(by_accuracy).findings.perturbation["members"] != found.perturbation["members"]
