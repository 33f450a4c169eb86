"""A number belongs to its code: whatever was run before, a run gives what an empty cache gives."""

import errno
import importlib
import json
import os
import random
import sys

import numpy as np
import pytest
import torch
import yaml

import fgnn as package
from fgnn import cache, foreign
from fgnn.attacks import DICE, PRBCD
from fgnn.defenses import Jaccard
from fgnn.errors import SettingError
from fgnn.models import GCN

MODEL = """
import torch
from fgnn.models import GCN
from own_kit import scale

class Net(torch.nn.Module):
    def __init__(self, in_channels, out_channels):
        super().__init__()
        self.first, self.second = GCN(in_channels, 8), torch.nn.Linear(8, out_channels)

    def forward(self, x, edge_index, edge_weight=None):
        from own_kit.lazy import act
        return self.second(act(scale * self.first(x, edge_index, edge_weight)))
"""
ATTACK = """
from fgnn.attacks import FlipAttack, Flips
import own_choice

class Cut(FlipAttack):
    def __call__(self, target, rng):
        return Flips(target.graph.pairs[:, own_choice.START :][:, : self.budget(target.graph)])
"""
DATA = """
from pathlib import Path
from torch_geometric.data import Data, InMemoryDataset
from fgnn import load_dataset

class Own(InMemoryDataset):
    processed_file_names = ["data.pt"]

    def __init__(self, root):
        super().__init__(root)
        self.load(self.processed_paths[0])

    def process(self):
        made = load_dataset("synthetic", features=16, nodes=int(Path("size.txt").read_text()))
        self.save([Data(x=made.x, edge_index=made.edge_index, y=made.y)], self.processed_paths[0])
"""
FILTER = """
from fgnn import Graph
from fgnn.defenses import Defense
from own_step import STEP

class Thin(Defense):
    def transform(self, graph):
        return Graph.undirected(graph.x, graph.pairs[:, ::STEP], graph.pair_weights[::STEP])
"""
# Each file that a user may edit, with what it may say.
EDITS = {
    "own_kit/lazy.py": [f"def act(h): return {x}" for x in ("h.relu()", "(-h).relu()", "h.tanh()")],
    "own_kit/deep.py": ["scale = 1.0", "scale = 0.1", "scale = 5.0"],
    "own_choice.py": ["START = 0", "START = 100"],
    "own_step.py": ["STEP = 2", "STEP = 3"],
    "size.txt": ["100", "120"],
}
FIXED = {"own_model.py": MODEL, "own_attack.py": ATTACK, "own_data.py": DATA}
FIXED |= {"own_filter.py": FILTER, "own_kit/__init__.py": "from .deep import scale"}
OWN_MODEL = "model=custom model._target_=own_model.Net"
SMALL = "dataset.nodes=100 dataset.features=16 train.epochs=8 protocol=evasion"
# Each choice on the command line, with what it may be.
CHOICES = {
    "model": [OWN_MODEL, OWN_MODEL, "model=gcn"],
    "attack": [
        "attack=custom attack._target_=own_attack.Cut",
        "attack=prbcd attack.iterations=2 attack.block_size=200",
    ],
    "defense": ["", "defense=custom defense._target_=own_filter.Thin"],
    "rate": ["attack.rate=0.1", "attack.rate=0.2"],
    "training": ["train.epochs=6", "train.epochs=6 train.lr=0.05"],
}


class Project:
    """A user's folder. After an edit its modules are imported anew, as by the next command."""

    def __init__(self, folder, monkeypatch):
        self.folder = folder
        for name, text in (FIXED | {name: texts[0] for name, texts in EDITS.items()}).items():
            self.write(name, text)
        monkeypatch.chdir(folder)
        monkeypatch.setattr(sys, "path", [str(folder), *sys.path])

    def write(self, name, text):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(text)
        forget_modules()


def forget_modules():
    for name in [x for x in sys.modules if x.startswith("own_")]:
        del sys.modules[name]
    importlib.invalidate_caches()


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)  # it misses edits within one second
    yield Project(tmp_path / "project", monkeypatch)
    forget_modules()


def outcome(folder):
    """Of the run of the latest sweep: its scores, its attacked graph and its weights."""
    manifest = max(folder.glob("sweeps/*"), key=lambda x: x.stat().st_mtime_ns)
    (listed,) = json.loads(manifest.read_text())["runs"]
    (run,) = folder.glob(f"runs/*{listed['id']}")
    result, saved = json.loads((run / "result.json").read_text()), torch.load(run / "model.pt")
    scores = {key: x for key, x in result["metrics"].items() if key.endswith("_acc")}
    return scores, result["perturbation"], [x.tolist() for x in saved["state"].values()]


@pytest.mark.parametrize("seed", range(2))
def test_any_order_of_edits_gives_what_an_empty_cache_gives(seed, project, tmp_path, monkeypatch):
    def run(name):
        monkeypatch.setenv("FGNN_CACHE", str(tmp_path / name / "cache"))
        data = "dataset=pyg dataset.source=own_data.Own protocol=evasion save.model=true device=cpu"
        words = f"run -m {data} {' '.join(chosen.values())}".split()
        assert package.cli.main([*words, f"output_dir='{tmp_path / name}'"]) == 0
        return outcome(tmp_path / name)

    rng, chosen = random.Random(seed), {key: values[0] for key, values in CHOICES.items()}
    chosen["defense"], seen = CHOICES["defense"][1], [run("kept")]
    for step, key in enumerate(rng.sample([*EDITS, *CHOICES], len(EDITS) + len(CHOICES))):
        if key in EDITS:
            project.write(key, rng.choice(EDITS[key][1:]))
        else:
            chosen[key] = rng.choice(CHOICES[key])
        seen.append(run("kept"))
        assert seen[-1] == run(f"empty{step}"), key
    assert len(set(map(repr, seen))) > 4


def test_an_edited_table_is_read_again_by_the_next_command(project, fgnn):
    project.write("graph/nodes.csv", "id,label\n" + "".join(f"{i},{i % 2}\n" for i in range(20)))
    for edges in (10, 15):
        project.write("graph/edges.csv", "a,b\n" + "".join(f"{i},{i + 1}\n" for i in range(edges)))
        assert f"{edges} edges" in fgnn("run dataset=files dataset.path=graph dry_run=true").err


def test_unchanged_code_is_skipped_and_shares_its_training(project, fgnn, tmp_path):
    command = f"run -m {SMALL} {OWN_MODEL} attack=dice attack.rate=0.1,0.2"
    assert "2 done" in fgnn(command).err
    assert len(list(tmp_path.glob("cache/models/*.npz"))) == 1
    forget_modules()
    assert "0 done, 2 skipped" in fgnn(command).err


def test_a_sweep_repeats_the_runs_of_an_edited_import_and_no_cell_pools_two(project, fgnn):
    fgnn(f"run -m {SMALL} {OWN_MODEL} seed=0,1")
    project.write("own_kit/lazy.py", "def act(h): return 0 * h")
    done = fgnn(f"run -m {SMALL} {OWN_MODEL} seed=1,2")
    assert "2 done, 0 skipped" in done.err
    table = fgnn("report", done.results[0]["config"]["output_dir"]).out
    assert table.count("(n=2)") == table.count("(n=1)") == 1
    assert len({x["provenance"]["code"]["model"] for x in done.results}) == 2


def test_a_sweep_repeats_the_runs_of_a_component_with_a_new_version(fgnn, monkeypatch):
    command = f"run -m {SMALL} model=gcn,mlp"
    fgnn(command)
    monkeypatch.setattr(GCN, "version", 2)
    done = fgnn(command)
    assert "1 done, 1 skipped" in done.err
    assert sorted(x["provenance"]["code"]["model"] for x in done.results) == ["v1", "v2"]


def test_two_models_of_one_name_are_both_reported(project, tmp_path, fgnn):
    for user, act in (("alice", "h"), ("bob", "0 * h")):
        project.write("own_kit/lazy.py", f"def act(h): return {act}")
        words = f"run {SMALL} {OWN_MODEL} device=cpu train.epochs=40".split()
        package.cli.main([*words, f"output_dir='{tmp_path / user}'"])
    folders = tmp_path / "alice", tmp_path / "bob"
    fgnn("report", *folders, "--out", tmp_path / "both.csv")
    for source in (folders, [tmp_path / "both.csv"]):
        runs, table = package.load_results(*source), fgnn("report", *source).out
        assert (runs.id.nunique(), runs.test_acc.nunique()) == (1, 2)
        assert all(f"custom (code={x})" in table for x in runs["code.model"])


@pytest.mark.parametrize(
    "line", ["import importlib; importlib.import_module('own_' + 'step')", "exec('STEP = 1')"]
)
def test_code_that_cannot_be_known_is_neither_cached_nor_skipped(line, project, fgnn, tmp_path):
    project.write("own_kit/deep.py", f"{line}\nscale = 1")
    for _ in range(2):
        done = fgnn(f"run -m {SMALL} {OWN_MODEL} seed=0,1")
        assert "2 done, 0 skipped" in done.err
        assert "(n=2)" in done.out
        assert "own_model.Net has no digest" in done.err
    assert not list(tmp_path.glob("cache/models/*.npz"))


def test_a_digest_follows_imports_and_nothing_else(project):
    def digest():
        return foreign.digest(importlib.import_module("own_model").Net)

    first = digest()
    project.write("own_step.py", "STEP = 9")
    assert digest() == first
    (project.folder / "own_kit/deep.py").write_text("scale = 2")
    assert digest() == first  # the loaded module has not changed
    forget_modules()
    assert digest() not in (first, None)


@pytest.mark.parametrize(
    "source",
    [
        "scale = float(os.environ['OWN_SCALE'])",
        "class Scale:\n    k = float(os.environ['OWN_SCALE'])\n"
        "    def __mul__(self, h): return self.k * h\nscale = Scale()",
        "f = {'1': torch.clone, '0': torch.zeros_like}[os.environ['OWN_SCALE']]\n"
        "class Scale:\n    def __mul__(self, h): return f(h)\nscale = Scale()",
    ],
    ids=["a number", "a class's attribute", "a function"],
)
def test_a_global_from_the_environment_is_part_of_the_code(source, project, fgnn, monkeypatch):
    def sweep(scale):
        monkeypatch.setenv("OWN_SCALE", scale)
        project.write("own_kit/deep.py", f"import os, torch\n{source}")
        return fgnn(f"run -m {SMALL} {OWN_MODEL} train.epochs=40")

    before, again, after = map(sweep, "110")
    assert "1 skipped" in again.err
    assert after.result["metrics"]["val_acc"] < 0.4 < before.result["metrics"]["val_acc"]


def test_a_module_that_is_edited_after_its_import_is_not_taken_for_the_edited_one(project, fgnn):
    importlib.import_module("own_model")
    (project.folder / "own_model.py").write_text(MODEL.replace("scale * self", "0 * self"))
    fgnn(f"run -m {SMALL} {OWN_MODEL}")
    forget_modules()
    assert "1 done, 0 skipped" in fgnn(f"run -m {SMALL} {OWN_MODEL}").err


def test_an_installed_package_counts_with_those_that_it_imports(project, monkeypatch):
    def digest(source):
        project.write("site-packages/own_ops.py", source)
        foreign.source._read_package.cache_clear()  # as in a new process
        return foreign.digest(importlib.import_module("own_layers").Layer)

    project.write("site-packages/own_layers/__init__.py", "import own_ops\nclass Layer: pass")
    monkeypatch.syspath_prepend(project.folder / "site-packages")
    assert digest("k = 1") == digest("k = 1") != digest("k = 2") is not None


def test_a_script_beside_the_model_leaves_its_code_known(project, fgnn):
    project.write("own_model.py", f"{MODEL}\nif __name__ == '__main__':\n    exec('train()')")
    assert fgnn(f"run {SMALL} {OWN_MODEL}").result["provenance"]["code"]["model"][:4] == "sha-"


def test_no_search_and_no_label_hides_a_change_of_the_code(project, fgnn, output_dir, tmp_path):
    fgnn(f"run -m {SMALL} {OWN_MODEL} train.lr=0.01,0.02")
    project.write("own_kit/deep.py", "scale = 2")
    fgnn(f"run -m {SMALL} {OWN_MODEL} train.lr=0.03,0.04")
    assert fgnn("report", output_dir).out.partition("\n\n-")[0].count("custom (code=sha-") == 4
    fgnn("report", output_dir, "--best", tmp_path / "best")
    chosen = sorted(
        yaml.safe_load(x.read_text())["train"]["lr"] for x in tmp_path.glob("best/*code*")
    )
    assert [x > 0.025 for x in chosen] == [False, True]  # a winner for each version


def test_what_other_code_has_stored_is_set_aside_whole(project, fgnn, output_dir):
    first = fgnn(f"run {SMALL} {OWN_MODEL} save.model=true").result
    (run,) = output_dir.glob("runs/*")
    weights = (run / "model.pt").read_bytes()
    project.write("own_kit/deep.py", "scale = float('nan')")
    done = fgnn(f"run {SMALL} {OWN_MODEL} save.model=true")
    assert (done.result["status"], "earlier-code.json" in done.err) == ("diverged", True)
    assert json.loads((run / "earlier-code.json").read_text()) == first
    assert (run / "earlier-code.pt").read_bytes() == weights
    assert not (run / "model.pt").exists()


def frozen(model):
    model.layers[0].requires_grad_(False)


def hooked(model):
    model.layers[0].register_forward_hook(lambda layer, given, out: -out)


def hooked_as_a_whole(model):
    model.register_forward_hook(lambda layer, given, out: out.flip(1))


def reseeded(model):
    torch.manual_seed(5)


@pytest.mark.parametrize("change", [frozen, hooked, hooked_as_a_whole, reseeded])
def test_a_changed_built_in_model_does_not_get_the_plain_ones_weights(
    change, monkeypatch, tmp_path
):
    def margins(build):
        attack = PRBCD(0.1, block_size=200, iterations=2)
        return package.attack(build, data, attack, epochs=5).nodes.clean_margin.tolist()

    def changed(in_channels, out_channels):
        change(model := GCN(in_channels, out_channels))
        return model

    data = package.load_dataset("synthetic", nodes=100, features=16)
    plain, after_plain = margins(GCN), margins(changed)
    monkeypatch.setenv("FGNN_CACHE", str(tmp_path / "empty"))
    assert after_plain == margins(changed) != plain


@pytest.mark.parametrize("defense", ["jaccard defense.threshold=0.3", "svd defense.rank=4"])
def test_a_loaded_model_has_its_filter(defense, fgnn, output_dir):
    saving = "save.model=true save.graph=true"
    done = fgnn(f"run {SMALL} model=gcn attack=dice defense={defense} {saving}")
    (run,) = output_dir.glob("runs/*")
    model, data = package.load_model(run), package.load_graph(run)
    filtered, bare = (x(data.x, data.edge_index, data.edge_weight) for x in (model, model.model))
    accuracy = (filtered.argmax(1) == data.y)[data.test_mask].double().mean()
    assert accuracy == pytest.approx(done.result["metrics"]["test_acc"])
    assert not filtered.argmax(1).equal(bare.argmax(1))


def test_a_model_is_not_loaded_without_the_users_filter(project, fgnn, output_dir):
    stack = "defense=jaccard+custom defense.custom._target_=own_filter.Thin"
    fgnn(f"run {SMALL} model=gcn {stack} save.model=true")
    (run,) = output_dir.glob("runs/*")
    with pytest.raises(SettingError, match=r"Build own_filter\.Thin as that run did"):
        package.load_model(run)
    thin = importlib.import_module("own_filter").Thin()
    assert package.load_model(run, defense=thin).defense.defenses == [Jaccard(), thin]


@pytest.mark.parametrize("fault", ["a file in its place", "a full disk"])
def test_a_run_ends_without_the_cache(fault, fgnn, tmp_path, monkeypatch):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    command = f"run {SMALL} model=gcn attack=prbcd attack.iterations=2 attack.block_size=200"
    expected = fgnn(command).result["metrics"]["test_acc"]
    monkeypatch.setenv("FGNN_CACHE", str(tmp_path / "bad"))
    if fault == "a full disk":
        monkeypatch.setattr(np, "savez", full)
    else:
        (tmp_path / "bad").touch()
    done = fgnn(command)
    assert (done.status, done.result["metrics"]["test_acc"]) == (0, expected)
    assert done.err.count("Point FGNN_CACHE at another folder") == 1
    assert package.load_dataset("pyg", source="KarateClub", split_seed=0).num_nodes == 34
    data = package.load_dataset("synthetic", nodes=100)
    assert package.attack(GCN, data, DICE(0.1), protocol="evasion", epochs=2).perturbation["spent"]


def test_the_cache_keeps_to_its_limit_and_evicts_what_is_unused_longest(monkeypatch, tmp_path):
    monkeypatch.setenv("FGNN_CACHE_GB", "0.00025")  # two entries
    (other := tmp_path / "cache/models/the_users_own.npz").parent.mkdir(parents=True)
    other.write_bytes(bytes(10**6))
    entries = [cache.Entry("attacks", name) for name in "abc"]
    for age, entry in enumerate(entries[:2]):
        entry.save({"x": np.zeros(10**5, np.uint8)})
        os.utime(entry.path, (age, age))
    entries[0].load()
    entries[2].save({"x": np.zeros(10**5, np.uint8)})
    assert [x.path.exists() for x in entries] == [True, False, True]
    assert other.exists()
    monkeypatch.setenv("FGNN_CACHE_GB", "5 GB")
    with pytest.raises(SettingError, match="FGNN_CACHE_GB=5 GB is not allowed"):
        cache.Entry("attacks", "d")
