"""fgnn is a Hydra application: it composes, completes and sweeps as Hydra's manual says."""

import itertools
import json
import os
import re
import subprocess
import sys
from datetime import datetime, timedelta
from pathlib import Path
from types import SimpleNamespace

import hydra
import pytest
import yaml
from hydra.errors import ConfigCompositionException
from omegaconf import OmegaConf

from fgnn import cli
from fgnn.experiment.config.composer import Composer
from fgnn.experiment.config.loader import Loader
from fgnn.storage import ROOT

SMALL = "dataset.nodes=100 dataset.features=16 train.epochs=2 kernels=portable device=cpu"


@pytest.fixture(scope="module")
def composer():
    return Composer(Loader())


@pytest.fixture
def run(monkeypatch, tmp_path):
    """Runs in a fresh folder, and gives the exit status and the results by their output folder."""
    monkeypatch.chdir(tmp_path)

    def call(line):
        status, found = cli.main(["run", *SMALL.split(), *line.split()]), {}
        for path in sorted(Path().rglob("result.json")):
            found.setdefault(path.parents[2].as_posix(), []).append(json.loads(path.read_text()))
        return status, found

    return call


def plain_hydra(line):
    with hydra.initialize_config_dir(str(ROOT / "conf"), version_base="1.3"):
        return OmegaConf.to_container(hydra.compose("config", line.split()), resolve=True)


@pytest.mark.parametrize(
    "line",
    [
        "",
        "dataset=cora model=f_graphcon protocol=inductive attack=pgd_gia attack.nodes=3",
        "+sweeps=table1 dataset=citeseer model=grand solver=rk4 ~train.lr",
        "model=gat attack=random attack.rate=0.1 seed=3 +model.extra=[1,2] train.patience=null",
        "defense=jaccard+svd defense.svd.rank=5 ~tuned",
        "wandb.tags=[a,b] wandb.tags.0=c",
        "seed=1 ~seed",
        "~seed +seed=2 ++threads=2 ++model.new=1",
        "seed=1 seed=2 train.lr=${train.weight_decay} output_dir=o/${model.name}",
        "train={lr:0.5} save={model:true}",
        "train.search={lr:[0.1]} +train.search.weight_decay=[0]",
        "+model.inner.depth=2 model.inner.depth=3 output_dir=${oc.env:FGNN_CACHE}",
        "model=custom model._target_=torch_geometric.nn.GCN +model.num_layers=2",
    ],
)
def test_a_command_line_gives_what_it_gives_in_plain_hydra(line, composer):
    composed = composer.compose(line.split())
    assert (composed.config, composed.ignored, composed.unknown) == (plain_hydra(line), {}, {})


@pytest.mark.parametrize("line", ["+seed=1", "wandb.tags.3=c", "train={rate:1}", "~seed=5"])
def test_what_plain_hydra_refuses_is_refused(line, fgnn):
    with pytest.raises(ConfigCompositionException):
        plain_hydra(line)
    done = fgnn(f"run {line}")
    assert (done.status, done.results) == (1, [])
    assert re.search(r"\w+", line)[0] in done.err


def test_hydra_composes_once_for_each_choice_of_components(fgnn, monkeypatch):
    calls, compose = [], Loader.compose
    monkeypatch.setattr(Loader, "compose", lambda *x: calls.append(x) or compose(*x))
    done = fgnn(f"run -m {SMALL} model=gcn,mlp seed=0,1,2 train.lr=0.1,0.2 dry_run=true")
    assert (len(done.out.splitlines()), len(calls)) == (12, 1 + 2)  # the first is for the sweep


def test_two_private_names_of_hydra_are_used():
    """The tests of defaults and of callbacks in a sweep fail if either of them changes."""
    folders = ("fgnn", "hydra_plugins", "benchmarks", "tests")
    code = "".join(x.read_text() for folder in folders for x in (ROOT / folder).rglob("*.py"))
    imports = re.findall(r"^ *from (hydra\b\S*) import (.*)", code, re.MULTILINE)
    private = {x.split()[0] for module, x in imports if re.search(r"\b_", f"{module} {x}")}
    assert private == {"FileConfigSource", "Callbacks"}


def test_a_job_that_changes_its_folder_is_checked_and_stored_as_any_other(run, capsys):
    line = "model=gcn hydra.job.chdir=true output_dir=d"
    assert run(f"{line} attack.rate=0.2") == (1, {})
    assert "attack.rate=0.2 would be ignored" in capsys.readouterr().err
    assert list(run(line)[1]) == ["d"]


@pytest.mark.parametrize("more", ["", "hydra/sweeper=basic"])
def test_all_runs_of_a_sweep_have_one_time(more, run, monkeypatch):
    times = (datetime(2030, 1, 1) + timedelta(seconds=x) for x in itertools.count())
    monkeypatch.setattr("hydra.core.utils.datetime", SimpleNamespace(now=times.__next__))
    _, found = run(f"-m model=gcn,mlp output_dir=o/${{now:%H-%M-%S}} {more}")
    assert [len(results) for results in found.values()] == [2]


@pytest.mark.parametrize(
    ("line", "folders"),
    [
        ("-m output_dir=o/${hydra:runtime.choices.model}", ["o/gcn", "o/mlp"]),
        ("-m output_dir=o/${hydra:job.num}", ["o/0", "o/1"]),
        ("-m output_dir=o/${hydra:job.num} hydra/sweeper=basic", ["o/0", "o/1"]),
        ("-m hydra.sweep.dir=g", ["g"]),
        ("-m hydra.sweep.dir=g hydra.sweep.subdir=${hydra.job.num}", ["g/0", "g/1"]),
        ("-m hydra.sweep.dir=g output_dir=o", ["o"]),
        ("hydra.run.dir=r/${hydra.job.name}", ["r/fgnn"]),
    ],
)
def test_results_go_where_hydras_values_say(line, folders, run):
    status, found = run(f"{line} model=gcn,mlp" if "-m" in line else f"{line} model=gcn")
    assert (status, list(found)) == (0, folders)
    for path in Path().rglob("*.manifest.json"):
        listed = {x["id"] for x in json.loads(path.read_text())["runs"]}
        assert listed == {x["id"] for x in found[path.parents[1].as_posix()]}


@pytest.mark.parametrize(
    ("attack", "metric"),
    [("", "val_acc"), ("attack=features attack.steps=2 attack.target=val", "attacked_val_acc")],
)
def test_optuna_maximises_the_validation_score(attack, metric, run):
    search = "solver.beta=interval(0.2,1) solver.T=range(1,4) hydra.sweeper.sampler.seed=0"
    status, found = run(f"-m hydra/sweeper=optuna hydra.sweeper.n_trials=3 {search} {attack}")
    scores = {x["config"]["solver"]["beta"]: x["metrics"][metric] for x in found["outputs"]}
    best = yaml.safe_load(Path("outputs/optimization_results.yaml").read_text())
    assert (status, len(scores), len(set(scores.values())) > 1) == (0, 3, True)
    assert best["best_value"] == scores[best["best_params"]["solver.beta"]] == max(scores.values())


def test_a_trial_that_diverges_does_not_end_the_search(run):
    search = "hydra/sweeper=optuna hydra.sweeper.n_trials=2 train.lr=interval(1e30,2e30)"
    status, found = run(f"-m model=gcn {search}")
    assert (status, [x["status"] for x in found["outputs"]]) == (0, ["diverged"] * 2)


def test_a_glob_takes_every_choice_that_is_complete(fgnn):
    done = fgnn(f"run -m {SMALL} model=glob(*) dry_run=true")
    shipped = {x.stem for x in (ROOT / "conf/model").glob("*.yaml")}  # GIN is not for nodes
    assert set(re.findall(r"model=(\w+)", done.out)) == shipped - {"custom", "f_custom", "gin"}


@pytest.mark.parametrize("program", ["fgnn run", "python run.py"])
def test_bash_completes_choices_and_keys(program, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    script = f"""eval "$({program} -sc install=bash)"
        for COMP_LINE in "{program} model=f_grap" "{program} model=gat model.hea"; do
            COMP_CWORD=-1 hydra_bash_completion; echo "${{COMPREPLY[@]}}"
        done"""
    out = subprocess.check_output(["bash", "-c", script], cwd=ROOT, text=True)
    assert out.splitlines() == ["model=f_graphbel model=f_graphcon", "model.heads="]


@pytest.mark.parametrize("flags", ["", "--cfg job"])
@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"name: mine\n\thidden: 8", "mine.yaml, line 2"),
        (b"name: mine\nk: 1\nk: 2", "mine.yaml, line 3"),
        (b"name: ${mine", "mine.yaml cannot be read"),
        (b"name: caf\xe9", "mine.yaml cannot be read"),
        (b"- name", "mine.yaml cannot be read"),
    ],
)
def test_a_bad_file_is_named_in_one_line(content, words, flags, fgnn, tmp_path):
    (tmp_path / "model").mkdir()
    (tmp_path / "model/mine.yaml").write_bytes(content)
    done = fgnn(f"run --config-dir {tmp_path} model=mine {flags}")
    assert (done.status, len(done.err.splitlines())) == (1, 1)
    assert words in done.err


def test_a_users_own_config_yaml_does_not_hide_fgnns(tmp_path):
    (tmp_path / "config.yaml").write_text("theirs: 1")
    assert Loader([tmp_path]).compose([]).model.name == "f_grand"
