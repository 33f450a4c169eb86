"""Absurd settings, full disks and damaged files end quickly, and lose nothing."""

import errno
import os

import numpy as np
import pytest
import torch

import fgnn as package
from fgnn import limits
from fgnn.cache import Entry
from fgnn.data.inductive import arctan
from fgnn.data.synthetic import generate
from fgnn.errors import DataError, DivergedError, SettingError
from fgnn.graph.features import feature_box
from fgnn.models import GRAND, continuous

WIDE = "dataset.nodes=300 dataset.features=1000000"
SMALL = "dataset.nodes=60 train.epochs=2 kernels=portable"
CUSTOM = "model=custom model._target_=torch_geometric.nn.GCN"
CUSTOM += " +model.hidden_channels=4 +model.num_layers=2"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("model=gcn model.layers=100000000", "model.layers=100000000 is not allowed"),
        ("model=gcn model.layers=5000 model.hidden=900", "model.hidden=900 and model.layers=5000"),
        ("model=f_grand model.hidden=1000000000", "a lower model.hidden"),
        ("model=rgcn model.hidden=1000000000", "a lower model.hidden"),
        ("model=f_grand model.hidden=9000 solver.T=1000", "Training this model on 60 nodes"),
        ("model=gcn dataset.nodes=8000000", "dataset.nodes=8000000"),
        (f"{WIDE} model.hidden=4 attack=pgd_gia attack.nodes=1 attack.homophily=1", "homophily=0"),
        (f"{WIDE} {CUSTOM}", "300 × 1,000,000 features"),
    ],
)
def test_what_cannot_fit_is_refused(settings, message, fgnn, monkeypatch):
    monkeypatch.setattr(limits, "available_memory", lambda: 10**9)
    done = fgnn(f"run {SMALL} {settings}")
    assert (done.status, message in done.err + done.out) == (1, True)


def test_sparse_features_are_made_dense_only_if_they_fit(monkeypatch):
    monkeypatch.setattr(limits, "available_memory", lambda: 10**7)
    small, wide = (arctan(generate(nodes=60, features=x).graph.x) for x in (100, 10**6))
    assert feature_box(small) == feature_box(small.to_dense())
    assert feature_box(wide)[0] == pytest.approx(wide.constant)
    with pytest.raises(SettingError, match="dense 60 × 1,000,000"):
        wide.to_dense()


@pytest.mark.parametrize(
    ("line", "folder", "limit", "held"),
    [
        ("0::/job/step", "job", "memory.max", "anon"),
        ("4:memory:/job/step", "memory/job", "memory.limit_in_bytes", "total_rss"),
        ("4:memory:/outside/the/container", "memory", "memory.limit_in_bytes", "total_rss"),
    ],
)
def test_a_cgroup_s_limit_counts(line, folder, limit, held, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "CGROUPS", tmp_path)
    monkeypatch.setattr(limits, "OWN_CGROUPS", tmp_path / "own")
    limits.OWN_CGROUPS.write_text(f"5:cpu:/\n{line}\n")
    (tmp_path / folder / "step").mkdir(parents=True)
    for group, size in ((tmp_path / folder, "5000"), (tmp_path / folder / "step", "max")):
        (group / limit).write_text(size)
        (group / "memory.stat").write_text(f"file 3000\n{held} 1000\n")
    assert limits.available_memory() == 4000


def test_dopri5_gives_up_on_a_stiff_model(small, monkeypatch):
    class Stiff(GRAND):
        def equation(self, x0, adjacency, attention):
            return lambda t, y: -self.rate * y, x0

    monkeypatch.setattr(continuous, "DOPRI5_STEPS", 10)
    model = Stiff(128, 4, package.Solver(1, 1, 1, "dopri5"), hidden=4)
    model.rate = 1
    assert model.growth(small.graph) == pytest.approx(np.exp(-1), rel=1e-3)
    model.rate = 1e6
    with pytest.raises(DivergedError, match="has not reached T after 360 evaluations"):
        model.growth(small.graph)


def test_a_disk_that_is_full_for_the_model_keeps_the_result(fgnn, output_dir, monkeypatch):
    def fsync(descriptor):
        if os.fstat(descriptor).st_size > 20_000:
            raise OSError(errno.ENOSPC, "No space left on device")

    run = f"run -m {SMALL} model=gcn model.hidden=64 save.model=true"
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        done = fgnn(run.replace(" -m", ""))
    assert (done.status, done.result["status"]) == (1, "ok")
    assert "model.pt cannot be written: No space left on device" in done.err
    assert f"test {done.result['metrics']['test_acc']:.2%}" in done.err
    assert "1 done" in fgnn(run).err
    assert len(list(output_dir.rglob("model.pt"))) == 1


@pytest.mark.parametrize(
    ("name", "load"), [("model.pt", "load_model"), ("graph.npz", "load_graph")]
)
def test_a_damaged_saved_file_is_refused_and_made_again(name, load, fgnn, output_dir):
    run = f"run -m {SMALL} model=gcn save.model=true save.graph=true"
    fgnn(run)
    (path,) = output_dir.rglob(name)
    whole = path.read_bytes()
    damaged = bytearray(whole)
    damaged[len(whole) // 2] ^= 1
    path.write_bytes(damaged)
    with pytest.raises(DataError, match="damaged"):
        getattr(package, load)(path.parent)
    assert "1 done" in fgnn(run).err
    assert getattr(package, load)(path.parent) is not None
    assert "1 skipped" in fgnn(run).err


def test_a_cache_entry_with_a_flipped_bit_is_absent_or_right():
    entry, arrays = Entry("test", 1), {"a": np.arange(3), "b": np.ones(2)}
    entry.save(arrays)
    whole, absent = entry.path.read_bytes(), 0
    for at in range(len(whole)):
        entry.path.write_bytes(whole[:at] + bytes([whole[at] ^ 1 << at % 8]) + whole[at + 1 :])
        if (loaded := entry.load()) is None:
            absent += 1
        else:
            torch.testing.assert_close(loaded, arrays)
    assert absent > len(whole) / 2


def test_only_datasets_with_published_attacks_are_offered(fgnn):
    done = fgnn(f"run {SMALL} model=gcn attack=metattack attack.source=published")
    assert "one of citeseer, cora, cora_ml, polblogs, pubmed with" in done.err
