"""What is asked of Slurm, on stand-ins for its commands and, if installed, on a real one."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from submitit.helpers import DelayedSubmission

from fgnn.experiment.run import runner
from fgnn.experiment.sweep import execution, launching, submission, worker
from fgnn.storage import ROOT

ONE_NODE = ROOT / "scripts/one_node_slurm.sh"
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


@pytest.mark.usefixtures("commands")
def test_the_launchers_keys_reach_sbatch(fgnn, tmp_path):
    keys = "partition=gpu gpus_per_node=1 mem_gb=16 timeout_min=120 array_parallelism=2"
    fgnn(SWEEP, *(f"hydra.launcher.{key}" for key in keys.split()))
    script = (tmp_path / "script").read_text()
    for option in ("partition=gpu", "gpus-per-node=1", "mem=16GB", "time=120", "array=0-6%2"):
        assert f"#SBATCH --{option}" in script


@pytest.mark.usefixtures("commands")
@pytest.mark.parametrize(("warned", "expected"), [(True, [1, 3, 5, 3]), (False, [1, 3, 3, 5])])
def test_a_requeued_job_repeats_no_run_and_if_warned_puts_the_interrupted_one_last(
    warned, expected, fgnn, monkeypatch, output_dir
):
    tried, run = [], runner.run

    def execute(self, planned):
        tried.append(planned.config["seed"])
        if tried == [1, 3]:
            sys.exit(-1)  # as submitit does when it is pre-empted
        return execution.execute(planned)

    sweep = "run -m dataset.nodes=200 model=mlp train.epochs=1 seed=range(7) rerun=true"
    fgnn(sweep)
    fgnn(f"{sweep} hydra/launcher=submitit_slurm hydra.sweeper.max_jobs=2")
    (path,) = output_dir.glob(".submitit/7_1/*_submitted.pkl")
    shard = DelayedSubmission.load(path).function
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(worker.Worker, "execute", execute)
    # Not even a run that failed is repeated.
    monkeypatch.setattr(runner, "run", lambda *given: run(*given) if tried[1:] else 1 / 0)
    with pytest.raises(SystemExit):
        shard()
    (shard.checkpoint().function if warned else shard)()
    assert tried == expected


needs_slurm = pytest.mark.skipif(
    not shutil.which("slurmd") or os.geteuid() != 0, reason="needs Slurm's daemons, and root"
)


@needs_slurm
def test_a_sweep_on_a_real_slurm_gives_the_serial_results(fgnn, tmp_path):
    sweep = "run -m dataset.nodes=200 model=gcn train.epochs=5 kernels=portable seed=0,1,2"
    keys = f"hydra/launcher=submitit_slurm hydra.sweeper.max_jobs=1 output_dir={tmp_path}/slurm"
    command = [sys.executable, "-m", "fgnn", *sweep.split(), *keys.split(), "device=cpu"]
    done = subprocess.run([ONE_NODE, *command], capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    results = [json.loads(x.read_text()) for x in (tmp_path / "slurm").rglob("result.json")]
    serial = {x["id"]: x["metrics"]["test_acc"] for x in fgnn(sweep).results}
    assert {x["id"]: x["metrics"]["test_acc"] for x in results} == serial
    assert len(serial) == 3


@needs_slurm
def test_the_script_gives_its_commands_status_and_leaves_no_files():
    command = ["sh", "-c", "srun printenv SLURM_CONF; exit 7"]
    done = subprocess.run([ONE_NODE, *command], capture_output=True, text=True, timeout=120)
    folder, name = os.path.split(done.stdout.strip())
    assert (done.returncode, name, os.path.exists(folder)) == (7, "slurm.conf", False)


@pytest.mark.parametrize(
    ("arguments", "remedy"), [([], "give the command"), (["sinfo"], "Install slurmctld")]
)
def test_the_script_says_what_it_lacks(arguments, remedy, tmp_path):
    command = [shutil.which("bash"), ONE_NODE, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, env={"PATH": str(tmp_path)})
    assert (done.returncode, remedy in done.stderr) == (2, True)
