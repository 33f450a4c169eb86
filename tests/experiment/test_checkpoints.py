"""`model.checkpoint`: trained weights are attacked as they are."""

import os
from argparse import Namespace

import numpy as np
import pytest
import torch
from torch_geometric.transforms import LocalDegreeProfile

import fgnn as package
from fgnn.attacks import DICE
from fgnn.errors import DataError, SettingError
from fgnn.evaluation.checkpoint import load_weights, read_checkpoint
from tests.fixtures import researchers as users

RUN = "run dataset.nodes=120 dataset.features=16 dataset.signal=0.5"
ATTACK = "attack=dice attack.rate=0.5 protocol=evasion"


def own(name):
    return f"{RUN} model=custom model._target_={users.__name__}.{name}"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "net.pt"


def prefixed(prefix, state):
    return {prefix + key: x for key, x in state.items()}


@pytest.mark.parametrize(
    "layout",
    [
        lambda state: state,
        lambda state: {"epoch": 3, "model_state_dict": state, "optimizer": {"lr": torch.ones(1)}},
        lambda state: {"state_dict": prefixed("model.", state), "hyper_parameters": {"lr": 0.1}},
        lambda state: {"model": prefixed("module._orig_mod.", state)},
        lambda state: {
            "state_dict": state,
            "f1": np.float64(0.9),
            "args": Namespace(lr=np.ones(2)),
        },
        lambda state: prefixed("gnn.", state) | {"criterion.weight": torch.ones(4)},
    ],
    ids=["bare", "tutorial", "lightning", "wrapped", "objects", "prefix"],
)
def test_the_usual_layouts_load(layout, path):
    state, model = users.Normed(16, 4).state_dict(), users.Normed(16, 4)
    torch.save(layout(state), path)
    load_weights(model, read_checkpoint(path)["state"], path)
    torch.testing.assert_close(model.state_dict(), state)


def test_loading_runs_no_code(path, tmp_path, fgnn):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    torch.save({"state_dict": users.Plain(16, 4).state_dict(), "more": MakesFolder()}, path)
    done = fgnn(f"{own('Plain')} model.checkpoint={path}")
    assert (done.status, (tmp_path / "made").exists()) == (1, False)
    assert all(x in done.err for x in ("model.checkpoint", "could run code", "state_dict()"))


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda path: None, "cannot be read"),
        (lambda path: path.write_text("weights"), "is damaged"),
        (lambda path: torch.save(users.Plain(16, 4), path), "Save the weights alone"),
        (lambda path: torch.save([torch.ones(1)], path), "no weights by name"),
        (lambda path: torch.save(users.Plain(9, 4).state_dict(), path), "does not fit Plain"),
        (lambda path: torch.save(users.Normed(16, 4).state_dict(), path), "has norm.weight"),
    ],
)
def test_a_wrong_file_is_explained(write, message, path):
    write(path)
    with pytest.raises(DataError, match=message):
        load_weights(users.Plain(16, 4), read_checkpoint(path)["state"], path)


@pytest.mark.parametrize("kind", [users.Normed, users.Lazy, users.Double])
def test_a_checkpoint_gives_the_numbers_of_its_module(kind, path, fgnn):
    data = package.load_dataset("synthetic", nodes=120, features=16, signal=0.5)
    model = package.train(kind, data, epochs=10, lr=0.05)
    torch.save(model.state_dict(), path)
    metrics = fgnn(f"{own(kind.__name__)} model.checkpoint={path} {ATTACK}").result["metrics"]
    result = package.attack(model, data, DICE(0.5))
    assert (metrics["clean_test_acc"], metrics["test_acc"]) == (
        result.clean_accuracy,
        result.accuracy,
    )
    assert "epochs" not in metrics


def test_the_id_follows_the_weights(path, fgnn):
    def runs(model):
        torch.save(model.state_dict(), path)
        return len(fgnn(f"{own('Plain')} model.checkpoint={path}").results)

    first, second = users.Plain(16, 4), users.Plain(16, 4)
    assert [runs(x) for x in (first, first, second)] == [1, 1, 2]


def test_a_runs_folder_is_a_checkpoint_for_its_own_settings(fgnn, output_dir):
    run = f"{RUN} model=gcn defense=gnnguard {ATTACK}"
    trained = fgnn(f"{run} train.epochs=10 save.model=true").result
    (folder,) = output_dir.glob("runs/*")
    results = fgnn(f"{run} model.checkpoint={folder}").results
    assert [x["metrics"]["test_acc"] for x in results] == [trained["metrics"]["test_acc"]] * 2
    done = fgnn(f"{run} model.checkpoint={folder} model.dropout=0.1")
    assert (done.status, "trained with model.dropout=0.5" in done.err) == (1, True)


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("attack=dice", "Set protocol=evasion"),
        ("train.epochs=5", "train.epochs=5 would be ignored"),
        ("defense=adversarial_training defense.attack=features", "acts in training"),
    ],
)
def test_what_needs_a_training_is_refused(more, message, path, fgnn):
    torch.save(users.Plain(16, 4).state_dict(), path)
    done = fgnn(f"{own('Plain')} model.checkpoint={path} {more}")
    assert (done.status, done.results) == (1, [])
    assert message in done.err


def test_a_class_keeps_its_own_checkpoint_argument(fgnn):
    result = fgnn(f"{own('OwnCheckpoint')} +model.checkpoint=true train.epochs=2").result
    assert (result["config"]["model"]["checkpoint"], result["metrics"]["epochs"]) == (True, 2)


@pytest.mark.parametrize(
    ("more", "message"),
    [("dataset.split_seed=1", "another split"), ("dataset.homophily=0.5", "trained on")],
)
@pytest.mark.parametrize("is_older", [False, True])
def test_a_runs_model_is_tied_to_its_data_and_split(more, message, is_older, fgnn, output_dir):
    fgnn(f"{RUN} model=gcn train.epochs=2 save.model=true")
    (path,) = output_dir.glob("runs/*/model.pt")
    if is_older:
        torch.save({k: x for k, x in torch.load(path).items() if k != "fingerprints"}, path)
    done = fgnn(f"{RUN} model=gcn model.checkpoint={path} {more}")
    assert (done.status, message in done.err, len(done.results)) == (1, True, 1)


def test_a_checkpoint_is_one_seed(path, fgnn):
    torch.save(users.Plain(16, 4).state_dict(), path)
    done = fgnn(f"{own('Plain')} -m seed=0,1,2 model.checkpoint={path} {ATTACK}")
    assert done.result["config"]["seed"] == 0


def test_a_transform_is_a_key_with_its_own_id_code_and_saved_model(fgnn, output_dir):
    name = "torch_geometric.transforms.LocalDegreeProfile"
    run = f"{own('Plain')} {ATTACK} train.epochs=5"
    stored = fgnn(f"{run} model.transform={name} save.model=true save.graph=true").result
    (folder,) = output_dir.glob("runs/*")
    data = package.load_dataset("synthetic", nodes=120, features=16, signal=0.5)
    more = {"protocol": "evasion", "epochs": 5, "transform": LocalDegreeProfile()}
    expected = package.attack(users.Plain, data, DICE(0.5), **more).accuracy
    model = package.load_model(folder, users.Plain, transform=LocalDegreeProfile())
    is_right = model(package.load_graph(folder)).argmax(1) == data.y
    assert stored["metrics"]["test_acc"] == expected == is_right[data.test_mask].double().mean()
    assert stored["provenance"]["code"]["model.transform"] != "v1"
    with pytest.raises(SettingError, match="transform="):
        package.load_model(folder, users.Plain)
    assert len(fgnn(run).results) == 2
    loaded = fgnn(f"{own('Plain')} {ATTACK} model.transform={name} model.checkpoint={folder}")
    (again,) = (x for x in loaded.results if x["config"]["model"]["checkpoint"])
    assert again["metrics"]["test_acc"] == expected
