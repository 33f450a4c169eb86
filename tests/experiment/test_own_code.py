"""Ways in which a user's code could give a wrong number that looks right."""

import importlib
import sys

import pytest

import fgnn as package

CODE = """
import functools
import torch
from fgnn.attacks.modification.flips import FlipAttack, Flips
import my_constants

class Net(torch.nn.Module):
    def __init__(self, in_channels, out_channels, noise=0.0, scale=1.0):
        super().__init__()
        self.projection = torch.randn(in_channels, in_channels) / 11  # drawn, and not stored
        self.linear, self.noise = torch.nn.Linear(in_channels, out_channels), noise
        self.scale = 0 if scale is None else scale

    def forward(self, x, edge_index, edge_weight=None):
        out = self.scale * self.linear(x @ self.projection)
        return out + self.noise * torch.randn_like(out)

def build(**channels):
    return Net(**channels, scale=1.0)

class Few(FlipAttack):
    def __call__(self, target, rng):
        return Flips(target.graph.pairs[:, : my_constants.COUNT])
"""
DECORATOR = "def without_wraps(build): return lambda **channels: build(**channels)"
RUN = "dataset.nodes=400 dataset.signal=0.8 train.epochs=30 model=custom"
NET = f"{RUN} model._target_=my_code.Net"


@pytest.fixture
def write(tmp_path, monkeypatch):
    def call(code=CODE, count=1):
        (tmp_path / "my_code.py").write_text(code)
        (tmp_path / "my_constants.py").write_text(f"COUNT = {count}\n{DECORATOR}")
        forget()
        importlib.invalidate_caches()

    def forget():
        for name in ("my_code", "my_constants"):
            sys.modules.pop(name, None)

    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    call()
    yield call
    forget()


def test_what_a_module_draws_when_it_is_built_is_the_same_in_the_test(write, fgnn, output_dir):
    accuracy = fgnn(f"run {NET} save.model=true save.graph=true").result["metrics"]["test_acc"]
    assert accuracy > 0.7
    (run,) = output_dir.glob("runs/*")
    model, data = package.load_model(run, sys.modules["my_code"].Net), package.load_graph(run)
    right = model(data.x, data.edge_index).argmax(1) == data.y
    assert right[data.test_mask].double().mean() == pytest.approx(accuracy)


def test_a_module_that_draws_in_evaluation_does_not_notice_the_cache(write, fgnn):
    cold, warm = (
        fgnn(f"run {NET} +model.noise=1 protocol=evasion").result["metrics"] for _ in "ab"
    )
    assert cold["test_acc"] == cold["clean_test_acc"] == warm["test_acc"]


def test_a_null_argument_is_another_run_and_another_victim(write, fgnn, output_dir, tmp_path):
    fgnn(f"run -m {NET} protocol=evasion")
    results = fgnn(f"run -m {NET} protocol=evasion +model.scale=null").results
    worse, better = sorted(x["metrics"]["val_acc"] for x in results)
    assert worse < 0.3 < 0.7 < better
    fgnn("report", output_dir, "--out", tmp_path / "runs.csv")
    assert "scale=(null)" in fgnn("report", tmp_path / "runs.csv").out


def test_an_edited_factory_trains_anew_and_renews_what_was_saved(write, fgnn, output_dir):
    sweep = f"run -m {RUN} model._target_=my_code.build protocol=evasion"
    assert fgnn(sweep, "save.model=true").result["metrics"]["val_acc"] > 0.7
    (saved,) = output_dir.glob("runs/*/model.pt")
    before = saved.read_bytes()
    write(CODE.replace("channels, scale=1.0", "channels, scale=None"))
    assert fgnn(sweep).result["metrics"]["val_acc"] < 0.3
    assert saved.read_bytes() != before


@pytest.mark.parametrize(
    "decorator",
    ["torch.no_grad()", "functools.partial", "my_constants.without_wraps"],
)
def test_an_edit_under_a_decorator_makes_the_run_due(decorator, write, fgnn):
    code = CODE.replace("def build", f"@{decorator}\ndef build")
    sweep = f"run -m {RUN} model._target_=my_code.build"
    write(code)
    assert "1 done" in fgnn(sweep).err
    write(code)
    assert "1 skipped" in fgnn(sweep).err
    write(code.replace("channels, scale=1.0", "channels, scale=None"))
    assert fgnn(sweep).result["metrics"]["val_acc"] < 0.3


def test_edited_code_that_fails_does_not_show_the_old_accuracy(write, fgnn, output_dir):
    fgnn(f"run -m {NET}")
    write(CODE.replace("return out +", "return missing +"))
    assert fgnn(f"run -m {NET}").result["status"] == "failed"
    assert len(list(output_dir.glob("runs/*/earlier-code.json"))) == 1


def test_rerun_computes_a_users_attack_again(write, fgnn):
    run = "run dataset.nodes=400 train.epochs=1 model=gcn attack=custom attack._target_=my_code.Few"
    assert fgnn(run).result["perturbation"]["spent"] == 1
    write(count=30)
    assert fgnn(run, "rerun=true").result["perturbation"]["spent"] == 30
