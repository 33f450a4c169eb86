"""A file or an environment variable that a user's code reads is a part of that code."""

import importlib
import sys

import numpy as np
import pytest

import fgnn as package
from fgnn import reads

CODE = """
import functools, json, os, pathlib
import numpy as np, torch, torch_geometric
from fgnn.attacks.modification.flips import FlipAttack, Flips

def from_file():
    return json.loads((pathlib.Path(__file__).parent / "scale.json").read_text())

@functools.cache
def once():
    return from_file()

class Plain(torch.nn.Module):
    def __init__(self, in_channels, out_channels):
        super().__init__()
        self.conv = torch_geometric.nn.GCNConv(in_channels, out_channels)

    def scale(self):
        return 1

    def forward(self, x, edge_index, edge_weight=None):
        return self.conv(self.scale() * x, edge_index, edge_weight)

class Built(Plain):
    def __init__(self, **channels):
        super().__init__(**channels)
        self.factor = from_file()

    def scale(self):
        return self.factor

class Running(Plain):
    def scale(self):
        return from_file()

class Once(Plain):
    def scale(self):
        return once()

class Environment(Plain):
    def scale(self):
        return float(os.environ["MY_SCALE"])

class Logging(Plain):
    def scale(self):
        with open(pathlib.Path(__file__).parent / "log.txt", "a") as log:
            return log.write("x")

class Stored(FlipAttack):
    def __call__(self, target, rng):
        count = int(np.load(pathlib.Path(__file__).parent / "count.npy"))
        return Flips(target.graph.pairs[:, :count])
"""
RUN = "run -m dataset.nodes=200 train.epochs=20 train.lr=0.05"


@pytest.fixture
def start_anew(tmp_path, monkeypatch):
    """As another process would."""
    (tmp_path / "my_readers.py").write_text(CODE)
    monkeypatch.syspath_prepend(tmp_path)

    def forget():
        sys.modules.pop("my_readers", None)
        reads.opened.clear()

    yield forget
    forget()


@pytest.mark.parametrize("model", ["Built", "Running", "Once", "Environment"])
def test_a_change_repeats_the_runs_and_nothing_else_does(
    model, start_anew, fgnn, tmp_path, monkeypatch, output_dir
):
    def sweep(scale):
        (tmp_path / "scale.json").write_text(scale)
        monkeypatch.setenv("MY_SCALE", scale)
        start_anew()
        done = fgnn(f"{RUN} seed=0,1 model=custom model._target_=my_readers.{model}")
        (runs,) = [x for _, x in package.load_results(output_dir).groupby("code.model")]
        return "2 done" in done.err, runs.test_acc.min()

    (_, first), (is_repeated, _), (is_redone, blind) = map(sweep, ("1.0", "1.0", "0.00"))
    assert (is_repeated, is_redone) == (False, True)
    assert first > 0.6 > 0.45 > blind


def test_a_file_that_is_only_written_does_not_count(start_anew, fgnn):
    sweep = f"{RUN} model=custom model._target_=my_readers.Logging"
    assert "+" not in fgnn(sweep).result["provenance"]["code"]["model"]
    assert "1 already finished" in fgnn(sweep).err


def test_an_attack_gets_the_flips_that_its_file_holds_now(start_anew, fgnn, tmp_path):
    data = package.load_dataset("synthetic", nodes=200)
    model = package.train(package.models.GCN, data, epochs=2)
    for count in (3, 5):
        np.save(tmp_path / "count.npy", count)
        start_anew()
        run = fgnn(f"{RUN} attack=custom attack._target_=my_readers.Stored attack.rate=0.1")
        assert run.result["perturbation"]["spent"] == count
        for _ in range(2):
            attack = importlib.import_module("my_readers").Stored(0.1)
            attacked = package.attack(model, data, attack).data
            assert data.num_edges - attacked.num_edges == 2 * count
