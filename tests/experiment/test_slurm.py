"""What is asked of Slurm, on stand-ins for its commands. docs/clusters.md has a real one."""

import os
import sys
from pathlib import Path

import pytest

from fgnn.experiment import launching, share, submission, worker
from fgnn.experiment.ledger import Ledger, Note, PlannedRun, Terms

SWEEP = "run -m dataset.nodes=200 model=mlp seed=range(7) hydra/launcher=submitit_slurm"


@pytest.fixture
def commands(monkeypatch, tmp_path):
    """A cluster that takes an array, and loses it."""
    folder = tmp_path / "bin"
    folder.mkdir()
    scripts = {
        "sbatch": f'/bin/cp "$1" "{tmp_path}/script"; echo Submitted batch job 7',
        "scancel": f'echo "$@" > "{tmp_path}/cancelled"',
        "squeue": "",
        "srun": "",
    }
    for name, script in scripts.items():
        (folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(folder))
    monkeypatch.setattr(submission, "SECONDS_BETWEEN_QUERIES", 0)


@pytest.mark.usefixtures("commands")
def test_runs_share_the_jobs_of_one_array_and_lost_jobs_count_as_failed(
    fgnn, monkeypatch, tmp_path
):
    monkeypatch.setattr(launching, "MAX_ARRAY_SIZE", 3)
    done = fgnn(f"{SWEEP} device=cuda:99")  # it is for the nodes to have the device
    assert "#SBATCH --array=0-2%3" in (tmp_path / "script").read_text()
    assert "Job 7_2 was cancelled or lost" in done.err
    assert (done.status, "0 done, 0 skipped, 7 failed" in done.err) == (1, True)


@pytest.mark.usefixtures("commands")
def test_ctrl_c_cancels_the_array(fgnn, monkeypatch, tmp_path):
    def interrupt(array):
        raise KeyboardInterrupt

    monkeypatch.setattr(submission, "_is_queued", interrupt)
    assert fgnn(SWEEP).status == 130
    assert (tmp_path / "cancelled").read_text().split()[-1] == "7"


def test_without_slurm_the_sweep_is_refused(fgnn, monkeypatch, output_dir):
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable) + "/nothing")
    assert "needs Slurm's sbatch" in fgnn(SWEEP).err
    assert not output_dir.exists()


def test_a_requeued_job_repeats_no_run_and_puts_the_interrupted_one_last(monkeypatch, tmp_path):
    tried = []

    def carry_out(run, sweep):
        tried.append(run.config["seed"])
        if tried == [1, 3]:
            sys.exit(-1)  # as submitit does when it is pre-empted
        return Note("ok", "")

    monkeypatch.setattr(worker, "carry_out", carry_out)
    runs = [PlannedRun([], {"seed": seed, "rerun": True}, {}) for seed in range(8)]
    ledger = Ledger.create(Path(tmp_path), Terms(None, 2, False, True, []), runs)
    with pytest.raises(SystemExit):
        share.work(ledger, job=1)
    share.work(ledger, job=1)
    assert tried == [1, 3, 5, 7, 3]
