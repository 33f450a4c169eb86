"""What is stored stays readable, and stays whole."""

import errno
import json
import os
import shutil
from pathlib import Path

import pytest

from fgnn.errors import DataError
from fgnn.results import store

FORMAT1 = Path(__file__).parents[1] / "fixtures/format1"
(RESULT,) = FORMAT1.glob("outputs/runs/*/result.json")
SWEEP = "run -m dataset.nodes=200 train.epochs=2 model=gcn attack=random attack.rate=0.1"


def test_format_1_opens_whole_and_is_reported(fgnn):
    (manifest,) = FORMAT1.glob("outputs/sweeps/*")
    assert store.read_result(RESULT).items() > json.loads(RESULT.read_text()).items()
    read, written = store.read_manifest(manifest), json.loads(manifest.read_text())
    assert read.pop("runs")[0].items() > written.pop("runs")[0].items()
    assert read == written
    assert "39.38 (n=1)" in fgnn("report", FORMAT1 / "outputs").out


def test_a_sweep_repeats_a_run_of_format_1_and_leaves_its_file(fgnn, tmp_path):
    shutil.copytree(FORMAT1, tmp_path, dirs_exist_ok=True)
    done = fgnn(SWEEP)
    assert "1 done, 0 skipped, 0 failed" in done.err
    assert json.loads(RESULT.read_text()) in done.results
    assert [x["perturbation"]["fingerprint"] for x in done.results] == ["be1a9827ce66fc2f"] * 2


def test_no_beginning_of_a_result_counts_as_finished(tmp_path):
    whole, path = RESULT.read_bytes().rstrip(), tmp_path / "result.json"
    for length in range(0, len(whole), 7):
        for filling in (b"", bytes(len(whole) - length)):
            path.write_bytes(whole[:length] + filling)
            assert not store.is_finished(path)
    assert store.is_finished(RESULT)


def test_a_result_of_a_later_format_is_not_overwritten(fgnn, output_dir):
    fgnn(SWEEP)
    (path,) = output_dir.rglob("result.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 3}))
    done = fgnn(SWEEP)
    assert "upgrade fgnn" in done.err
    assert (done.status, done.result["format"]) == (1, 3)
    with pytest.raises(DataError, match="format 3"):
        store.read_result(path)


def test_a_full_disk_stops_the_sweep_and_harms_nothing(fgnn, tmp_path, monkeypatch):
    def fsync(descriptor):
        if any((tmp_path / "outputs/runs").rglob("*.partial")):
            refused.append(descriptor)
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    stored = fgnn(SWEEP).result
    refused, sweep = [], f"{SWEEP} seed=0,1,2 rerun=true"
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        done = fgnn(sweep)
    assert (done.status, len(refused)) == (1, 1)
    assert "No space left on device. What was stored before is unharmed" in done.err
    assert done.result == stored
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
    assert "1 done" in fgnn(SWEEP).err
    assert set(tmp_path.rglob("*.partial")) == {being_written, the_users}
