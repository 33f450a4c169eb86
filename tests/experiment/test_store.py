"""What is stored stays readable, and stays whole."""

import errno
import json
import os
import shutil
from pathlib import Path

import pytest

from fgnn.attacks.modification.random import RandomFlips
from fgnn.errors import DataError
from fgnn.results import store

FORMAT1 = Path(__file__).parents[1] / "fixtures/format1"
(RESULT,) = FORMAT1.glob("outputs/runs/*/result.json")
SWEEP = "run -m dataset.nodes=200 train.epochs=2 model=gcn attack=random attack.rate=0.1"


def test_format_1_opens_whole_and_is_reported(fgnn):
    (manifest,) = FORMAT1.glob("outputs/sweeps/*")
    assert store.read_result(RESULT) == json.loads(RESULT.read_text())
    assert store.read_manifest(manifest) == json.loads(manifest.read_text())
    assert "39.38 (n=1)" in fgnn("report", FORMAT1 / "outputs").out


def test_a_sweep_goes_on_from_format_1(fgnn, tmp_path, monkeypatch):
    shutil.copytree(FORMAT1, tmp_path, dirs_exist_ok=True)
    monkeypatch.setattr(RandomFlips, "__call__", lambda *_: pytest.fail("the entry was not used"))
    done = fgnn(f"{SWEEP} seed=0,1")
    assert "1 done, 1 skipped, 0 failed" in done.err
    assert {x["perturbation"]["fingerprint"] for x in done.results} == {"be1a9827ce66fc2f"}


def test_no_beginning_of_a_result_counts_as_finished(tmp_path):
    whole, path = RESULT.read_bytes().rstrip(), tmp_path / "result.json"
    for length in range(0, len(whole), 7):
        for filling in (b"", bytes(len(whole) - length)):
            path.write_bytes(whole[:length] + filling)
            assert not store.is_finished(path)
    assert store.is_finished(RESULT)


def test_a_result_of_a_later_format_is_not_overwritten(fgnn, output_dir):
    shutil.copytree(FORMAT1 / "outputs", output_dir)
    (path,) = output_dir.rglob("result.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 2}))
    done = fgnn(SWEEP)
    assert "upgrade fgnn" in done.err
    assert (done.status, done.result["format"]) == (1, 2)
    with pytest.raises(DataError, match="format 2"):
        store.read_result(path)


@pytest.mark.parametrize("full", ["outputs/runs", "cache"])
def test_a_full_disk_stops_the_sweep_and_harms_nothing(full, fgnn, tmp_path, monkeypatch):
    def fsync(descriptor):
        if any((tmp_path / full).rglob("*.partial")):
            refused.append(descriptor)
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    shutil.copytree(FORMAT1 / "outputs", tmp_path / "outputs")
    refused, sweep = [], f"{SWEEP} seed=0,1,2 rerun=true"
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        patch.setattr("fgnn.experiment.runner.mlp_floor", lambda *_: {})  # it ignores a full disk
        done = fgnn(sweep)
    assert (done.status, len(refused)) == (1, 1)
    assert "No space left on device. What was stored before is unharmed" in done.err
    assert done.result == json.loads(RESULT.read_text())
    assert not list(tmp_path.rglob("*.partial"))
    assert "3 done" in fgnn(sweep).err


def test_a_sweep_clears_away_old_partial_files_only(fgnn, tmp_path):
    shutil.copytree(FORMAT1, tmp_path, dirs_exist_ok=True)
    folders = [tmp_path / RESULT.parent.relative_to(FORMAT1), tmp_path / "cache/attacks"]
    old = [folder / ".file.0123abcd.partial" for folder in folders]
    being_written, the_users = folders[0] / ".file.4567cdef.partial", folders[0] / ".my.partial"
    for path in (*old, being_written, the_users):
        path.write_text("{")
        if path != being_written:
            os.utime(path, (0, 0))
    assert "0 done, 1 skipped" in fgnn(SWEEP).err
    assert set(tmp_path.rglob("*.partial")) == {being_written, the_users}
