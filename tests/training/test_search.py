"""`train.search` keeps what the best of as many separate runs would give."""

import pytest

from fgnn.errors import SettingError
from fgnn.training.settings import Training

SMALL = "run dataset.nodes=200 model=gcn train.epochs=8 train.monitor=val_acc"


@pytest.mark.parametrize("protocol", ["poisoning", "evasion"])
def test_it_is_the_run_that_is_best_on_validation(fgnn, protocol):
    search = "train.search={lr:[1e-6,0.05,1e-3]}"
    searched = fgnn(f"{SMALL} protocol={protocol} {search}").result["metrics"]
    for lr in (1e-6, 0.05, 1e-3):
        results = fgnn(f"{SMALL} protocol={protocol} train.lr={lr}").results
    single = [x for x in results if x["config"]["train"]["search"] is None]
    best = max(single, key=lambda x: x["metrics"]["val_acc"])
    assert len({x["metrics"]["val_acc"] for x in single}) > 1
    assert searched["chosen_lr"] == best["config"]["train"]["lr"]
    for key in ("val_acc", "test_acc", "best_epoch"):
        assert searched[key] == best["metrics"][key]


def test_a_trial_that_diverges_loses_and_only_all_of_them_end_the_run(fgnn):
    assert fgnn(f"{SMALL} train.search={{lr:[1e30,0.01]}}").result["metrics"]["chosen_lr"] == 0.01
    results = fgnn(f"{SMALL} train.search={{lr:[1e30,1e31]}}").results
    assert sorted(x["status"] for x in results) == ["diverged", "ok"]


@pytest.mark.parametrize(
    ("search", "message"),
    [
        ({"epochs": [1, 2]}, "lists of values for lr"),
        ({"lr": 0.1}, "lists of values for lr"),
        ({"lr": []}, "lists of values for lr"),
        ([0.1], "lists of values for lr"),
        ({"lr": [0.1, -1]}, "lr=-1"),
        ({"lr": [0.1] * 11, "weight_decay": [0] * 10}, "110 combinations"),
    ],
)
def test_a_bad_search_is_refused(search, message):
    with pytest.raises(SettingError, match=message):
        Training(search=search)
