"""Slow imports stand inside functions, as xdist imports this file before it starts its workers."""

import atexit
import gc
import json
import os
import pickle
from dataclasses import dataclass, replace
from functools import cache, partial, partialmethod
from pathlib import Path

import pytest

from fgnn import cli

# Nothing listens here, so no test can reach beyond this machine.
CLOSED_PORT = "http://127.0.0.1:9"
WAITING = {"test_outage.py", "test_processes.py", "test_slurm.py", "test_tracking.py"}
BRIEF_FLOORS = {}


def pytest_addoption(parser):
    parser.addoption("--simulate-gpu", action="store_true", help="for tests/gpu alone")


@pytest.hookimpl(wrapper=True)
def pytest_collection(session):
    """Keep the garbage collector away from the imported modules, which would take it seconds."""
    gc.disable()
    if session.config.getoption("--simulate-gpu"):
        from tests.gpu import simulation

        simulation.install()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.set_threshold(20_000)
        gc.enable()
        atexit.register(gc.unfreeze)  # or Triton reports its objects as leaked


def pytest_collection_modifyitems(items):
    """Those that wait for other processes go first, while the simulated GPU can use the core."""
    items.sort(key=lambda item: item.path.name not in WAITING)


@pytest.fixture(scope="session", autouse=True)
def compose_shipped_files_once():
    """Hydra takes longer to compose than a small run takes, and conf/ does not change meanwhile."""
    from fgnn.experiment.config.loader import Loader

    compose, shipped = Loader.compose, Loader()
    known = cache(lambda lines: pickle.dumps(compose(shipped, lines)))

    def remembering(self, lines):
        is_shipped = vars(self) == vars(shipped) and "searchpath" not in str(lines)
        return pickle.loads(known(tuple(lines))) if is_shipped else compose(self, lines)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Loader, "compose", remembering)
        yield


def pytest_runtest_setup(item):
    import torch

    if item.get_closest_marker("real_data") and not os.environ.get("FGNN_DATA"):
        pytest.skip("FGNN_DATA is not set")
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("no CUDA card")


@pytest.fixture(autouse=True)
def isolated(monkeypatch, tmp_path):
    import torch

    from fgnn import reads

    reads.opened.clear()
    environment = {
        "FGNN_CACHE": str(tmp_path / "cache"),
        "FGNN_MIRROR": CLOSED_PORT,
        "NO_PROXY": "127.0.0.1",
        "no_proxy": "127.0.0.1",
        "NETRC": str(tmp_path / "netrc"),
        "WANDB_MODE": "disabled",
        "WANDB_BASE_URL": CLOSED_PORT,
        "WANDB_ERROR_REPORTING": "false",
        "WANDB_X_STATS_COREWEAVE_METADATA_BASE_URL": CLOSED_PORT,
    }
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).with_name("startup")), prepend=os.pathsep)
    monkeypatch.delenv("WANDB_API_KEY", raising=False)
    torch.set_num_threads(1)
    torch.default_generator.manual_seed(0)  # torch.manual_seed is slow for each absent device
    if torch.cuda.is_available():
        torch.cuda.manual_seed_all(0)


@pytest.fixture(autouse=True)
def brief_floor(request, monkeypatch):
    """Each new dataset trains an MLP for its floor, which only a few tests read."""
    from fgnn.evaluation import floor

    if not {"whole_floor", "real_data"} & {mark.name for mark in request.node.iter_markers()}:
        monkeypatch.setattr(floor, "Training", partial(floor.Training, epochs=8))
        monkeypatch.setattr(floor, "GRAPH_TRAINING", floor.Training(epochs=2))
        monkeypatch.setattr(floor, "_known", BRIEF_FLOORS)


@pytest.fixture(scope="session")
def small():
    from fgnn.data.synthetic import generate

    return generate(nodes=200)


@pytest.fixture
def shorten_attacks(monkeypatch):
    """No setting shortens the ensemble. This gives each of its loops `fewer(steps)` steps."""
    from fgnn.attacks.modification import meta_pgd
    from fgnn.attacks.modification.ensemble import evasion, poisoning, student
    from fgnn.attacks.modification.meta import unrolled

    def shorten(fewer):
        ascent, search = evasion.Ascent, evasion.Search.run
        for module in (evasion, meta_pgd):
            monkeypatch.setattr(module, "Ascent", lambda steps, *rest: ascent(fewer(steps), *rest))
        monkeypatch.setattr(
            evasion.Search, "run", lambda self, x, n, *rest: search(self, x, fewer(n), *rest)
        )
        monkeypatch.setattr(poisoning, "PRBCD", partial(poisoning.PRBCD, iterations=fewer(50)))
        brief = partial(poisoning.Metattack, inner_steps=fewer(100))
        monkeypatch.setattr(poisoning, "Metattack", brief)
        monkeypatch.setattr(student, "EPOCHS", fewer(student.EPOCHS))
        monkeypatch.setattr(unrolled, "MAX_EPOCHS", fewer(unrolled.MAX_EPOCHS))

    return shorten


@pytest.fixture
def brief_attacks(shorten_attacks):
    """The same code runs in 3 steps as in 100."""
    shorten_attacks(lambda steps: min(steps, 3))


@pytest.fixture
def brief_surrogates(monkeypatch):
    """Eight epochs are warmed up, captured and replayed, as 200 are."""
    from fgnn.attacks import surrogate

    monkeypatch.setattr(surrogate, "Training", partial(surrogate.Training, epochs=8))
    monkeypatch.setattr(surrogate, "INDUCTIVE", replace(surrogate.INDUCTIVE, epochs=8))


@pytest.fixture
def brief_deeprobust(monkeypatch):
    """DeepRobust's GCN trains for 20 epochs. Its attacks keep their length."""
    from fgnn.attacks.modification import deeprobust

    pytest.importorskip("deeprobust")
    gcn = deeprobust.load("defense").GCN
    monkeypatch.setattr(gcn, "fit", partialmethod(gcn.fit, train_iters=20))


@dataclass
class Finished:
    status: int
    out: str
    err: str
    results: list

    @property
    def result(self):
        (result,) = self.results
        return result


@pytest.fixture
def output_dir(tmp_path):
    return tmp_path / "outputs"


@pytest.fixture
def fgnn(capsys, output_dir):
    """Runs a command line in this process. Runs are on the CPU, and write to `output_dir`."""

    def call(command, *more):
        words = [*command.split(), *map(str, more)]
        if words[0] == "run":
            words += [f"output_dir='{output_dir}'"] + ["device=cpu"] * ("device=" not in command)
        status = cli.main(words)
        results = [json.loads(x.read_text()) for x in sorted(output_dir.rglob("result.json"))]
        return Finished(status, *capsys.readouterr(), results)

    return call


@pytest.fixture(autouse=True)
def brief_controls(request, monkeypatch):
    """An audit attacks a grid of GCNs to choose one, and trains that five times. Few tests care."""
    from fgnn.evaluation.auditing import controls, plan

    if not request.node.get_closest_marker("whole_controls"):
        monkeypatch.setattr(controls, "_score", lambda *_: 0.0)
        monkeypatch.setattr(controls, "TRAINING", replace(controls.TRAINING, epochs=30))
        monkeypatch.setattr(controls, "GRAPH_TRAINING", replace(controls.GRAPH_TRAINING, epochs=8))
        monkeypatch.setattr(plan, "SEEDS", 3)
        monkeypatch.setattr(plan, "POISONED_SEEDS", 2)
