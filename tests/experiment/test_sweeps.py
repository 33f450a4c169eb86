import json
import shlex
import subprocess
import sys
from itertools import combinations

import pytest
import torch
from omegaconf import OmegaConf

from fgnn import cli, console
from fgnn.evaluation import runtime
from fgnn.experiment.config import checks
from fgnn.experiment.config.composer import Composer
from fgnn.experiment.config.loader import Loader
from fgnn.experiment.sweep import grids
from fgnn.results import settings
from fgnn.storage import ROOT
from fgnn.training import recipe

SMALL = "run -m dataset.nodes=200 train.epochs=2"
SWEEPS = sorted(path.stem for path in (ROOT / "sweeps").glob("*.yaml"))


@pytest.fixture(scope="module")
def composer():
    return Composer(Loader())


def expand(composer, sweep, arguments=""):
    sweep = {"params": {}, "grids": [], "controls": []} | sweep
    return [" ".join(lines) for lines in grids.expand(sweep, arguments.split(), composer)]


def shipped(name):
    return OmegaConf.to_container(OmegaConf.load(ROOT / f"sweeps/{name}.yaml").hydra.sweeper)


def test_factors_are_crossed_and_the_command_line_narrows_them(composer):
    entries = [{"model": "gat"}, {"model": "gcn", "defense": "svd,jaccard"}]
    graphs = [{"dataset": "cora", "seed": "0,1"}, {"dataset": "pubmed"}]
    sweep = {"params": {"defense": "none"}, "factors": {"entries": entries, "graphs": graphs}}
    assert len(set(expand(composer, sweep))) == 3 * 3
    assert expand(composer, sweep, "dataset=pubmed model=sage defense=none") == [
        "defense=none model=sage dataset=pubmed"
    ]
    assert len(expand(composer, sweep | {"grids": [{"threads": 1}, {"attack": "dice"}]})) == 18


def test_the_command_line_replaces_or_narrows_an_axis(composer):
    sweep = {
        "params": {"seed": "range(2)"},
        "grids": [
            {"dataset": "cora,citeseer", "model": ["grand"]},
            {"dataset": "pubmed", "model": "sage"},
        ],
        "controls": [{"dataset": "cora", "model": "mlp"}],
    }
    assert len(expand(composer, sweep)) == 8
    assert expand(composer, sweep, "seed=7 dataset=pubmed") == ["seed=7 dataset=pubmed model=sage"]
    assert expand(composer, sweep, "seed=7 dataset=cora model=gat") == [
        "seed=7 dataset=cora model=gat",
        "seed=7 dataset=cora model=mlp",
    ]


def test_ranges_and_globs_give_the_values_as_typed(composer):
    rates = expand(composer, {}, "attack.rate=range(0.05,0.16,0.05)")
    assert rates == ["attack.rate=0.05", "attack.rate=0.1", "attack.rate=0.15"]
    assert expand(composer, {}, "model=glob(f_gr*n)") == ["model=f_graphcon"]


def test_a_users_module_runs_beside_the_baselines(fgnn):
    module = "model._target_=torch_geometric.nn.GCN +model.hidden_channels=8 +model.num_layers=2"
    done = fgnn(f"{SMALL} model=gcn,custom {module} dataset.edges=null")
    targets = [x["config"]["model"]["_target_"] for x in done.results]
    assert targets == ["torch_geometric.nn.GCN", "fgnn.models.GCN"]


def test_settings_without_effect_make_no_further_runs(fgnn):
    model = "model=st_sparse_gcn model.temporal=none model.gamma=null,5 solver.T=1,2"
    done = fgnn(
        f"{SMALL} {model} attack=pgd attack.rate=0.001 attack.seed=0,1 attack.iterations=1,2"
    )
    assert done.result["status"] == "ok"
    assert "warning: in every run, solver.T=1 would be ignored" in done.err


def test_a_table_of_times_is_measured_afresh_and_names_its_setup(fgnn):
    sweep = "run +sweeps=table4 dataset=synthetic model=grand seed=0"
    assert "kernels numba" in fgnn(sweep).out
    assert "kernels portable" in fgnn(f"{sweep} kernels=portable").out


def test_table1_has_every_cell_ten_times(composer):
    assert len(set(expand(composer, shipped("table1")))) == 1440


@pytest.mark.parametrize("name", [x for x in SWEEPS if "plan" not in shipped(x)])
def test_shipped_sweeps_name_their_protocol_and_have_valid_settings(name, composer):
    runs = expand(composer, shipped(name), "seed=0")
    assert all("protocol=" in run for run in runs)
    # Check enough runs to cover every pair of settings, chosen greedily.
    unseen = {run: set(combinations(run.split(), 2)) for run in runs}
    while unseen:
        run = max(unseen, key=lambda x: len(unseen[x]))
        checks.check(composer.compose(run.split()).config)
        unseen = {x: left for x, pairs in unseen.items() if (left := pairs - unseen[run])}


@pytest.mark.parametrize(
    ("dataset", "dynamics", "beta", "rest"),
    [
        ("cora", "grand", 0.6, (4, 1, 0.01, 800)),
        ("cora", "graphbel", 0.6, (5, 0.2, 0.0005, 500)),
        ("cora", "graphcon", 0.6, (10, 1, 0.0005, 800)),
        ("citeseer", "grand", 0.3, (10, 1, 0.01, 800)),
        ("citeseer", "graphbel", 0.7, (5, 1, 0.01, 800)),
        ("citeseer", "graphcon", 0.5, (10, 1, 0.0005, 800)),
        ("pubmed", "grand", 0.1, (3, 1, 0.0005, 500)),
        ("pubmed", "graphbel", 0.1, (3, 1, 0.0005, 500)),
        ("pubmed", "graphcon", 0.1, (16, 1, 0.0005, 500)),
    ],
)
def test_each_cell_of_table1_loads_its_settings(dataset, dynamics, beta, rest, composer):
    keys = ["solver.beta", "solver.T", "solver.step_size", "train.weight_decay", "train.epochs"]
    for model, order in [(f"f_{dynamics}", beta), (dynamics, 1)]:
        flat = settings.flatten(composer.compose([f"dataset={dataset}", f"model={model}"]).config)
        assert [flat[key] for key in keys] == [order, *rest]
        assert (flat["model.name"], flat["train.lr"], flat["train.patience"]) == (model, 0.005, 100)
        assert (flat.get("model.gated") is False) == ((dataset, dynamics) == ("cora", "graphbel"))


def test_an_axis_that_does_not_apply_yields_one_run(fgnn):
    done = fgnn(f"{SMALL} model=f_grand,grand,gcn solver.beta=0.3,0.60,0.6 solver.T=2,2.0")
    runs = {(x["config"]["model"]["name"], x["config"]["solver"]["beta"]) for x in done.results}
    assert runs == {("f_grand", 0.3), ("f_grand", 0.6), ("grand", 1), ("gcn", None)}
    assert "4 done, 0 skipped, 0 failed" in done.err


def test_a_setting_of_one_model_reaches_only_that_model(fgnn):
    done = fgnn(f"{SMALL} model=gcn,graphcon model.form=printed")
    assert [x["config"]["model"].get("form") for x in done.results] == [None, "printed"]


def test_attack_seeds_matter_only_where_the_attack_draws(fgnn):
    done = fgnn(f"{SMALL} model=gcn attack=none,random attack.rate=0,0.1 attack.seed=0,1")
    assert len(done.results) == 4
    assert len({x["perturbation"]["fingerprint"] for x in done.results}) == 3


def test_a_repeated_sweep_runs_only_what_is_new_damaged_or_failed(fgnn, output_dir, monkeypatch):
    def fail_once(*arguments):
        monkeypatch.setattr(recipe, "train", train)
        raise RuntimeError("out of luck")

    train = recipe.train
    monkeypatch.setattr(recipe, "train", fail_once)
    first = fgnn(f"{SMALL} model=gcn seed=0,1,2")
    assert first.status == 1
    assert "2 done, 0 skipped, 1 failed" in first.err
    assert "(n=2, 1 failed)" in first.out
    assert sum("out of luck" in x.get("traceback", "") for x in first.results) == 1

    good = [
        x for x in output_dir.rglob("result.json") if json.loads(x.read_text())["status"] == "ok"
    ]
    good[0].write_text(good[0].read_text()[:100])
    second = fgnn(f"{SMALL} model=gcn seed=0,1,2,3")
    assert second.status == 0
    assert "3 done, 1 skipped, 0 failed" in second.err
    assert "(n=4)" in second.out


def test_quickstart_ends_with_its_table_and_says_that_the_graph_is_generated(fgnn):
    done = fgnn(
        "run +sweeps=quickstart train.epochs=2 seed=0 dataset.nodes=200 attack.inner_steps=2"
    )
    assert (done.status, len(done.results)) == (0, 16)
    assert "cora_like (generated)" in done.out
    assert "F-GraphCON" in done.out
    assert fgnn("report", done.results[0]["config"]["output_dir"]).out == done.out


def test_the_installed_wheel_runs_a_sweep_and_a_report_outside_the_checkout(tmp_path, monkeypatch):
    def call(*command, folder=tmp_path):
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    site = tmp_path / "site"
    call(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path, folder=ROOT)
    install = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-index", "--target", site]
    call(*install, "--disable-pip-version-check", *tmp_path.glob("*.whl"))
    monkeypatch.setenv("PYTHONPATH", str(site))
    sweep = "run +sweeps=quickstart model=gcn train.epochs=2 kernels=portable attack=random"
    assert "(n=2)" in call(site / "bin/fgnn", *sweep.split())
    call(site / "bin/fgnn", "report", "outputs", "--out", "report.html")
    assert "Quickstart" in (tmp_path / "report.html").read_text()

    # The checkout is importable too, but a run from there would record its commit.
    paths = (tmp_path / "outputs").rglob("result.json")
    assert {json.loads(path.read_text())["provenance"]["commit"] for path in paths} == {None}
    assert str(site / "fgnn/_bundled/conf") in call(
        site / "bin/fgnn", "run", "--info", "searchpath"
    )
    assert (site / "fgnn/data/checksums.txt").exists()
    assert (site / "fgnn/papers/reported.csv").exists()


def test_the_manifest_carries_the_layout_for_the_report(fgnn, output_dir):
    fgnn(f"{SMALL} model=mlp +hydra.sweeper.report={{rows:[model.name],plots:{{x:solver.beta}}}}")
    (path,) = output_dir.rglob("*.manifest.json")
    layout = {"rows": ["model.name"], "plots": {"x": "solver.beta"}}
    assert json.loads(path.read_text())["report"] == layout


def test_a_dry_run_lists_what_is_due_and_writes_nothing(fgnn, tmp_path):
    sweep = f"{SMALL} model=gcn attack=random"
    assert len(fgnn(f"{sweep} seed=0,1 dry_run=true").out.splitlines()) == 2
    alone = fgnn("run model=gcn attack=random seed=5 dry_run=true")
    assert "seed: 5" in alone.out
    assert "would write" in alone.err
    assert not list(tmp_path.iterdir())

    fgnn(f"{sweep} seed=0")
    before = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*") if path.is_file()}
    dry = fgnn(f"{sweep} seed=0,1 dry_run=true")
    assert "1 would run, 1 would be skipped" in dry.err
    assert before == {x: x.stat().st_mtime_ns for x in tmp_path.rglob("*") if x.is_file()}
    # The line is a command for that very run.
    assert cli.main(["run", *shlex.split(dry.out)]) == 0
    assert "0 done, 2 skipped" in fgnn(f"{sweep} seed=0,1").err


def test_a_bad_setting_in_the_last_run_stops_the_sweep_before_the_first(fgnn, output_dir):
    done = fgnn(f"{SMALL} model=gcn model.hidden=8,-1")
    assert (done.status, output_dir.exists()) == (1, False)
    assert "model.hidden=-1" in done.err


def test_progress_counts_the_runs_and_gives_the_time_left(fgnn):
    lines = [x for x in fgnn(f"{SMALL} model=mlp seed=0,1,2").err.splitlines() if x[0] == "["]
    assert [line.split()[0] for line in lines] == ["[1/3]", "[2/3]", "[3/3]"]
    assert [line.endswith(" left") for line in lines] == [True, True, False]
    assert str(console.time_left(seconds=90, done=3, total=10)) == "0:03:30"


def test_threads_do_not_depend_on_the_cores_that_a_launcher_offers(fgnn, monkeypatch):
    monkeypatch.setattr(runtime, "MIN_NODES_FOR_THREADS", 100)
    torch.set_num_threads(2)
    assert fgnn(f"{SMALL} model=mlp").result["provenance"]["threads"] == 1
    assert fgnn(f"{SMALL} model=mlp threads=2 rerun=true").result["provenance"]["threads"] == 2
