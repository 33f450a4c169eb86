import json
import os
import pty
import subprocess
import sys

import pytest
import torch

from fgnn import seeds
from fgnn.evaluation import runtime
from fgnn.storage import ROOT

SMALL = "run dataset.nodes=200 train.epochs=5"
MODELS = sorted(
    {path.stem for path in (ROOT / "conf/model").glob("*.yaml")} - {"custom", "f_custom"}
)


def measured(result):
    return {key: x for key, x in result["metrics"].items() if not key.endswith("_seconds")}


def test_result_follows_the_contract(fgnn):
    done = fgnn(f"{SMALL} attack=random attack.rate=0.1 solver.beta=0.4")
    result = done.result
    assert (done.status, result["format"], result["status"], result["error"]) == (0, 2, "ok", None)
    names = [result["config"][part]["name"] for part in ("dataset", "model", "attack")]
    assert names == ["synthetic", "f_grand", "random"]
    assert result["config"]["solver"] == {"name": "predictor", "beta": 0.4, "T": 4, "step_size": 1}
    assert {"val_acc", "epochs", "epoch_seconds", "attack_seconds", "growth"} < set(
        result["metrics"]
    )
    assert (result["perturbation"]["budget"], result["perturbation"]["spent"]) == (50, 50)
    assert result["provenance"]["kernels"] == "numba"
    assert f"{result['metrics']['test_acc']:.2%}" in done.out
    assert "generated" in done.out
    assert "\x1b" not in done.out + done.err


@pytest.mark.parametrize("model", MODELS)
def test_every_model_learns(model, fgnn):
    data = "synthetic_graphs" if model == "gin" else "synthetic"
    done = fgnn(f"run dataset={data} model={model} train.epochs=20")
    assert done.result["metrics"]["test_acc"] > 0.55


@pytest.mark.parametrize("solver", ["corrector", "rk4", "dopri5"])
def test_every_solver_runs(solver, fgnn):
    assert fgnn(f"{SMALL} model=grand solver={solver} solver.T=1").result["status"] == "ok"


def test_any_pyg_module_is_a_victim(fgnn):
    module = "model._target_=torch_geometric.nn.GCN +model.hidden_channels=16 +model.num_layers=2"
    assert (
        fgnn(f"{SMALL} train.epochs=30 model=custom {module}").result["metrics"]["test_acc"] > 0.6
    )


def test_on_the_generated_graph_edges_help_and_an_attack_hurts(fgnn):
    done = fgnn("run -m model=gcn,mlp attack=random attack.rate=0,0.5")
    accuracy = {
        (x["config"]["model"]["name"], x["config"]["attack"]["rate"]): x["metrics"]["test_acc"]
        for x in done.results
    }
    assert accuracy["gcn", 0] > accuracy["gcn", 0.5] + 0.02 > accuracy["mlp", 0] + 0.1
    assert accuracy["mlp", 0] == accuracy["mlp", 0.5]


def test_evasion_trains_on_the_clean_graph(fgnn):
    clean = fgnn(f"{SMALL} model=gcn").result["metrics"]
    results = fgnn(f"{SMALL} model=gcn protocol=evasion attack=random attack.rate=1").results
    (evaded,) = [x["metrics"] for x in results if x["config"]["protocol"]["name"] == "evasion"]
    assert (evaded["val_acc"], evaded["clean_test_acc"]) == (clean["val_acc"], clean["test_acc"])
    assert evaded["test_acc"] != clean["test_acc"]


def test_a_seed_gives_one_result_alone_and_in_a_sweep(fgnn):
    def by_id(command):
        return {x["id"]: measured(x) for x in fgnn(f"{SMALL} attack=random {command}").results}

    alone = by_id("seed=0")
    serial = by_id("-m rerun=true seed=1,0")
    assert len(serial) == 2
    assert alone.items() <= serial.items()
    assert len({metrics["growth"] for metrics in serial.values()}) == 2


def test_equal_seeds_give_different_streams():
    assert len({seeds.derive(role, seed) for role in ("victim", "attack") for seed in (0, 1)}) == 4


def test_a_diverged_run_has_no_accuracy(fgnn):
    done = fgnn(f"{SMALL} model=grand solver.T=1e9 solver.step_size=1e8")
    assert (done.status, done.result["status"]) == (1, "diverged")
    assert not [key for key in done.result["metrics"] if "acc" in key]
    assert "solver.step_size" in done.result["error"]


def test_an_infinite_state_behind_finite_logits_has_diverged(fgnn, monkeypatch):
    monkeypatch.setattr("fgnn.models.ContinuousModel.growth", lambda *_: float("inf"))
    assert fgnn(SMALL).result["status"] == "diverged"


def test_an_adaptive_solver_that_finds_no_step_has_diverged(fgnn):
    assert fgnn(f"{SMALL} model=grand solver=dopri5 train.lr=1e30").result["status"] == "diverged"


def test_a_module_that_caches_its_graph_still_meets_the_attacked_one(fgnn):
    module = "model._target_=torch_geometric.nn.GCN +model.hidden_channels=16 +model.num_layers=2"
    attack = "protocol=evasion attack=dice attack.rate=1 train.epochs=30"
    done = fgnn(f"{SMALL} -m model=custom {module} +model.cached=true,false {attack}")
    first, second = map(measured, done.results)
    assert first == second
    assert first["test_acc"] < first["clean_test_acc"] - 0.2


def test_a_finite_blow_up_warns(fgnn):
    done = fgnn(f"{SMALL} model.gated=false solver.beta=0.1 solver.T=10")
    assert done.result["metrics"]["growth"] > 20
    assert "unstable" in done.err


def test_a_folder_that_cannot_be_written_is_refused_before_training(fgnn, tmp_path):
    (tmp_path / "outputs").mkdir()
    (tmp_path / "outputs/runs").touch()
    done = fgnn(f"{SMALL} -m attack=random")
    assert (done.status, done.results) == (1, [])
    assert "Point output_dir at" in done.err


def test_a_failed_rerun_keeps_the_finished_result(fgnn, monkeypatch, output_dir):
    first = fgnn(SMALL).result
    monkeypatch.setattr("fgnn.training.recipe.train", lambda *_: 1 / 0)
    again = fgnn(SMALL)
    assert (again.status, again.result) == (1, first)
    assert "ZeroDivisionError" in next(output_dir.rglob("failed-rerun.json")).read_text()


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        ("solver.beta=0", "solver.beta=0 (0, 1]"),
        ("solver.beta=1.5", "solver.beta=1.5 (0, 1]"),
        ("solver.beta=nan", "solver.beta=nan"),
        ("solver.beta=high", "solver.beta='high'"),
        ("solver.T=4.5", "solver.T=4.5 solver.step_size=1 whole Try"),
        ("solver.step_size=1e-9", "solver.step_size=1e-09 limit"),
        ("solver.T=null", "solver.T=None"),
        ("solver=rk4", "rk4 solver.beta=0.6 predictor"),
        ("attack=random attack.rate=1.5", "attack.rate=1.5 [0, 1]"),
        ("attack=random attack.rate=-0.1", "attack.rate=-0.1"),
        ("attack=random attack.rate=null", "rate"),
        ("model=gnc", "model=gnc f_grand gcn"),
        ("dataset=Cora", "dataset=Cora citeseer"),
        ("+sweeps=table9 seed=0,1", "table9 table1 quickstart"),
        ("+sweeps=st_clean model=rgcn defense=svd", "grid model=rgcn defense=svd"),
        ("-m kernels=auto,portable", "kernels=auto,portable output_dir"),
        ("-m model=gcn solver.beta=7", "solver.beta=7"),
        ("-m hydra.sweeper.metric=val_ac", "val_ac val_acc"),
        ("model=gcn model._target_=fgnn.models.MLP", "model._target_ model=custom"),
        ("model=grand solver=dopri5 solver.T=1e9", "solver.T 1000"),
        ("model=st_sparse_gcn model.temporal=none model.tau=0.1", "model.tau=0.1 ignored"),
        ("attack=null", "attack=none"),
        ("~protocol", "protocol"),
        ("~seed", "seed"),
        ("+protocol.colour=red", "protocol colour"),
        ("sweeps=table1", "+sweeps"),
        ("-m model=gcn,gnc", "model=gnc f_grand"),
        ("solver.bta=0.5", "solver.bta solver.beta"),
        ("sed=1", "sed seed"),
        ("+train.rate=1", "train.rate train.lr"),
        ("+colour=red", "colour dataset"),
        ("+model.colour=red", "colour"),
        ("-m model=gcn,mlp model.heads=2", "model.heads"),
        ("+sweeps=table1 solver.bta=0.5,0.6", "solver.bta"),
        ("-m solver.beta=0.5,2", "solver.beta=2"),
        ("seed=0,1", "-m"),
        ("seed=-1", "seed=-1"),
        ("model=grand solver.beta=0.6", "solver.beta=0.6 model=f_grand"),
        ("model=gcn solver.T=2", "solver.T=2 model=gcn"),
        ("model=gcn ++solver.T=2", "solver.T=2 model=gcn"),
        ("model=gcn solver=corrector", "solver=corrector model=gcn"),
        ("model=grand solver=dopri5 solver.step_size=0.5", "solver.step_size=0.5 dopri5"),
        ("attack.rate=0.1", "attack.rate=0.1 attack=none"),
        ("attack=metattack attack.source=published", "attack.source=published cora pubmed"),
        ("defense=svd defense.rank=1001", "defense.rank=1001 1000"),
        ("model=st_sparse_gcn model.alpha=0.001", "model.alpha=0.001 0.003907"),
        ("attack=pgd dataset.nodes=400000 dataset.words=1", "400,000 GB attack=metattack"),
        ("attack=metattack dataset.nodes=400000 dataset.words=1", "400,000 GB attack=dice"),
        ("attack=deeprobust attack.method=Nettack", "Nettack MetaApprox"),
        ("model=custom", "model._target_"),
        ("model=custom model._target_=no.Such", "no.Such"),
        ("model.dropout=1", "model.dropout=1"),
        ("model.gated=no", "model.gated"),
        ("train.epochs=0", "train.epochs=0"),
        ("device=cuda:99", "device=cuda:99 GPU"),
        ("device=gpu", "device=gpu cuda"),
        ("threads=0", "threads=0"),
        ("kernels=fast", "kernels=fast portable"),
        ("wandb.mode=on", "wandb.mode=on offline"),
        ("-m seed=0,1 wandb.project=team/proj", "team/proj wandb.entity"),
        (f"-m seed=0,1 wandb.tags=[{'x' * 70}]", "tag 64"),
        ("deterministic=maybe", "deterministic=maybe True"),
    ],
)
def test_bad_input_ends_before_training_with_cause_and_remedy(overrides, words, fgnn):
    done = fgnn(f"run {overrides}")
    assert (done.status, done.results) == (1, [])
    assert [word for word in words.split() if word not in done.err] == []
    assert len(done.err.splitlines()) <= 3


@pytest.mark.real_data
@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("attack.rate=0.12", "0.05, 0.1, 0.15, 0.2, 0.25"),
        ("dataset.split_seed=0", "dataset.split_seed=null"),
        ("attack.variant=train", "other settings"),
        ("attack.seed=1", "attack.seed=1 would be ignored"),
    ],
)
def test_published_graphs_fit_only_their_rates_and_split(overrides, message, fgnn):
    done = fgnn(f"run dataset=cora attack=metattack attack.source=published {overrides}")
    assert (done.status, done.results) == (1, [])
    assert message in done.err


@pytest.mark.real_data
@pytest.mark.parametrize(
    ("model", "anchor"), [("f_grand", 65.9), ("grand", 52.7), ("f_graphcon", 67.2), ("gcn", 47.5)]
)
def test_poisoned_cora_lands_near_an_independent_implementation(model, anchor, fgnn):
    result = fgnn(f"run dataset=cora model={model} attack=metattack attack.rate=0.25").result
    assert 100 * result["metrics"]["test_acc"] == pytest.approx(anchor, abs=5)


@pytest.mark.parametrize(("gpus", "device"), [(0, "cpu"), (2, "cuda:0")])
def test_auto_takes_a_gpu_where_there_is_one(gpus, device, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: gpus > 0)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: gpus)
    assert runtime.choose_device("auto") == torch.device(device)


def test_cuda_means_the_current_card(monkeypatch):
    answers = {"is_available": True, "is_initialized": True, "device_count": 2, "current_device": 1}
    with monkeypatch.context() as patch:
        for name, answer in answers.items():
            patch.setattr(torch.cuda, name, lambda answer=answer: answer)
        assert [runtime.choose_device(x).index for x in ("auto", "cuda", "cuda:0")] == [1, 1, 0]


@pytest.mark.gpu
def test_a_run_on_the_card(fgnn):
    result = fgnn(f"{SMALL} train.epochs=30 device=auto attack=random").result
    assert (result["provenance"]["device"], result["provenance"]["kernels"]) == ("cuda:0", "triton")
    assert result["metrics"]["test_acc"] > 0.6


LIST_IMPORTS = "import sys, atexit; atexit.register(lambda: print(*sys.modules))"


def imported_by(command, folder):
    script = f"{LIST_IMPORTS}; import fgnn.cli; fgnn.cli.main()"
    arguments = [sys.executable, "-c", script, *command.split()]
    done = subprocess.run(arguments, cwd=folder, capture_output=True, text=True)
    assert "Traceback" not in done.stderr
    return set(done.stdout.splitlines()[-1].split())


@pytest.mark.parametrize(
    "command", ["run --help", "run solver.bta=1", "run solver.beta=2", "report"]
)
def test_quick_commands_import_neither_torch_nor_wandb(command, fgnn, output_dir):
    fgnn(SMALL)
    assert imported_by(command, output_dir.parent) & {"fgnn.cli", "torch", "wandb"} == {"fgnn.cli"}


def test_run_py_draws_a_progress_bar_on_a_terminal_and_imports_no_slow_library_in_vain(tmp_path):
    """One process makes two runs: the first writes to a pipe, and the second to the terminal."""
    reader, terminal = pty.openpty()
    script = (
        f"{LIST_IMPORTS}; import contextlib, runpy, fgnn.cli\n"
        "with contextlib.redirect_stderr(sys.stdout):\n"
        "    fgnn.cli.main(['run', *sys.argv[1:], 'seed=1'])\n"
        f"runpy.run_path({str(ROOT / 'run.py')!r}, None, '__main__')"
    )
    arguments = [sys.executable, "-c", script, *SMALL.split()[1:], "device=cpu"]
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "120"}
    out = subprocess.check_output(arguments, cwd=tmp_path, stderr=terminal, env=environment)
    modules = set(out.decode().splitlines()[-1].split())
    results = [json.loads(path.read_text()) for path in tmp_path.rglob("result.json")]
    assert [result["status"] for result in results] == ["ok", "ok"]
    assert "torch" in modules
    assert not modules & {"pandas", "scipy.optimize", "torch_geometric"}
    shown = os.read(reader, 2**16).decode()
    assert "Traceback" not in out.decode() + shown
    assert "━" in shown
    assert "synthetic f_grand seed=0" in shown
