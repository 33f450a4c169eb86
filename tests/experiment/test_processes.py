"""Sweeps as real processes: killed, interrupted, crashing and racing."""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import psutil
import pytest
import torch

from fgnn.evaluation import runtime
from fgnn.experiment.sweep import launching

pytestmark = pytest.mark.whole_floor

FIXTURES = Path(__file__).parents[1] / "fixtures"
SMALL = "dataset.nodes=200 train.epochs=2 kernels=portable"
TROUBLE = f"run -m {SMALL} model=custom model._target_=troublemakers.Model"
JOBLIB = "hydra/launcher=joblib hydra.launcher.n_jobs=2"
LOCAL = "hydra/launcher=submitit_local hydra.sweeper.max_jobs=2"


@pytest.fixture(autouse=True)
def troublemakers(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(FIXTURES)
    for folder in (FIXTURES, FIXTURES.parents[1]):
        monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
    return __import__("troublemakers")


@pytest.fixture
def start():
    """Starts a command as a shell would, in a process group of its own."""
    started = []
    # Tests that run in the background would pass on that Ctrl-C is ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)

    def call(command):
        words = [sys.executable, "-m", "fgnn", *command.split(), "device=cpu"]
        options = {"stderr": subprocess.PIPE, "text": True, "start_new_session": True}
        started.append(subprocess.Popen(words, **options))
        return started[-1]

    yield call
    signal.signal(signal.SIGINT, before)
    for process in started:
        with process, suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


def stored(folder="outputs"):
    return {path: path.read_bytes() for path in Path(folder).rglob("result.json")}


def figures(folder="outputs"):
    """All that a run computes, without its times."""
    return {
        result["id"]: [
            {key: x for key, x in result["metrics"].items() if not key.endswith("_seconds")},
            result["perturbation"],
        ]
        for result in map(json.loads, stored(folder).values())
    }


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


@pytest.mark.parametrize(
    ("launcher", "stop", "status"),
    [
        ("", lambda pid: os.kill(pid, signal.SIGKILL), -signal.SIGKILL),
        (JOBLIB, lambda pid: os.killpg(pid, signal.SIGINT), 130),
    ],
    ids=["SIGKILL", "Ctrl-C under joblib"],
)
def test_a_stopped_sweep_loses_only_the_runs_in_flight(
    launcher, stop, status, start, fgnn, troublemakers
):
    # Under evasion, a run that hangs in training holds the lock of its victim.
    sweep = f"{TROUBLE} protocol=evasion attack=random +model.fate=fine,hang,hang_too,later"
    Path("hang").touch()
    process = start(f"{sweep} {launcher}")
    troublemakers.wait_until(lambda: stored() and list(Path().glob("hanging-*")))
    family, finished = psutil.Process(process.pid).children(recursive=True), stored()
    stop(process.pid)
    # The runs would hang for longer than this, so the sweep has not waited for them.
    assert "Traceback" not in process.communicate(timeout=troublemakers.PATIENCE_SECONDS / 2)[1]
    assert process.returncode == status
    troublemakers.wait_until(lambda: not any(map(is_alive, family)))
    assert stored() == finished

    Path("hang").unlink()
    assert "3 done, 1 skipped, 0 failed" in fgnn(sweep).err
    assert finished.items() < stored().items()
    resumed = figures()
    assert "4 done" in fgnn(f"{sweep} rerun=true").err
    assert figures() == resumed


def test_a_run_whose_process_dies_or_whose_card_fails_stops_no_other(start):
    process = start(f"{TROUBLE} +model.fate=exit,SIGSEGV,cuda,fine,SIGKILL")
    errors = process.communicate()[1]
    assert "1 done, 0 skipped, 4 failed" in errors
    assert sum(str(path) in errors for path in stored()) == 4
    assert process.returncode == 1
    results = {x["config"]["model"]["fate"]: x for x in map(json.loads, stored().values())}
    assert results["fine"]["status"] == "ok"
    assert "SystemExit" in results["exit"]["error"]
    assert "signal 11" in results["SIGSEGV"]["error"]
    assert "device-side assert" in results["cuda"]["error"]
    assert "memory" in results["SIGKILL"]["error"]
    assert all("meet_fate" in results[fate]["traceback"] for fate in ("exit", "SIGSEGV"))


@pytest.mark.parametrize("launcher", ["hydra.sweeper.isolate=true", JOBLIB])
def test_a_death_stops_no_other_run_under_hydras_callbacks(launcher, fgnn):
    callback = "+hydra.callbacks.idle._target_=hydra.experimental.callback.Callback"
    done = fgnn(f"{TROUBLE} +model.fate=SIGKILL,fine {callback} {launcher}")
    assert "1 done, 0 skipped, 1 failed" in done.err
    assert sorted(result["status"] for result in done.results) == ["failed", "ok"]


def test_two_workers_on_an_empty_cache_download_and_attack_once(start, troublemakers, monkeypatch):
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            time.sleep(0.5)  # long enough for the other worker to ask as well
            self.send_response(200)
            self.end_headers()
            self.wfile.write(troublemakers.CONTENT)

    for group, part in [("dataset", "downloaded"), ("attack", "SlowAttack\nrate: 0.1\nseed: 0")]:
        Path(group).mkdir()
        Path(group, "mine.yaml").write_text(f"name: mine\n_target_: troublemakers.{part}")
    run = "run --config-dir=. dataset=mine attack=mine model=mlp train.epochs=2 kernels=portable"
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("FGNN_MIRROR", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.delenv("FGNN_DATA", raising=False)
        for process in [start(f"{run} seed={seed}") for seed in (0, 1)]:
            errors = process.communicate()[1]
            assert process.returncode == 0, errors
        server.shutdown()
    assert len(list(Path().glob("asking-*"))) == 2
    assert len(requests) == len(list(Path().glob("attacking-*"))) == 1
    first, second = (perturbation for _, perturbation in figures().values())
    assert first == second


@pytest.mark.parametrize(("launcher", "kernels"), [(JOBLIB, "auto"), (LOCAL, "portable")])
def test_a_parallel_sweep_shares_out_the_users_gpus_and_equals_the_serial_one(
    launcher, kernels, fgnn, monkeypatch, tmp_path
):
    sweep = (
        f"run -m {SMALL} kernels={kernels} model=custom,gcn,f_grand "
        "model._target_=troublemakers.Model +model.fate=gpu attack=random attack.seed=0,1 seed=0,1"
    )
    Path("meet").touch()
    with monkeypatch.context() as patch:
        # Only this process believes in the cards. The workers are told of them, and use the CPU.
        patch.setenv("CUDA_VISIBLE_DEVICES", "13,15")
        patch.setattr(runtime, "choose_device", lambda setting: torch.device("cpu"))
        patch.setattr(torch.cuda, "is_available", lambda: True)
        patch.setattr(torch.cuda, "device_count", lambda: 2)
        assert launching._visible_gpus("cuda:1", 2) == ["13,15", "13,15"]
        parallel = fgnn(f"{sweep} device=auto {launcher}")
    assert "12 done, 0 skipped, 0 failed" in parallel.err
    assert "[12/12]" in parallel.err
    assert sorted(path.read_text() for path in Path().glob("gpu-*")) == ["13", "15"]

    Path("meet").unlink()
    Path("outputs").rename("parallel")
    monkeypatch.setenv("FGNN_CACHE", str(tmp_path / "another cache"))
    # The troublemaker prints, and only a worker keeps that out of the table.
    assert fgnn(sweep).out.replace("{ a line that is no reply\n", "") == parallel.out
    assert figures("parallel") == figures()
