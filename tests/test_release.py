"""What the releases promised: that the files which they wrote open whole."""

import csv
import json
import shutil
from pathlib import Path

import pytest
from torch_geometric.nn.models import GCN

import fgnn as package
from fgnn.attacks.modification.transfer import read_flips
from fgnn.results.collect import collect
from fgnn.results.runs import Run

FIXTURES = Path(__file__).parent / "fixtures"
FORMAT1, E26EE11 = FIXTURES / "format1", FIXTURES / "format1_e26ee11"
SAVED_RUNS = sorted(x for release in (FORMAT1, E26EE11) for x in (release / "saved/runs").iterdir())
# What the runs of `format1_e26ee11` share, and the attacker that was its default.
SHARED = "dataset.nodes=120 dataset.features=16 train.epochs=12 kernels=portable model.hidden=4"
FILTERS = (
    f"run -m {SHARED} model=gcn defense=jaccard,svd defense.rank=8 defense.threshold=0.3 "
    "attack=prbcd attack.rate=0.1 attack.iterations=5 attack.block_size=1000 attack.lr=3000 "
    "attack.knows_labels=false hydra.sweeper.name=filters"
)


def stored(run):
    return json.loads((run / "result.json").read_text())


def rows(path):
    return list(csv.DictReader(path.read_text().splitlines()))


@pytest.mark.parametrize("run", SAVED_RUNS, ids=lambda run: run.name)
def test_a_saved_model_on_its_saved_graph_gives_the_recorded_accuracy(run):
    config, metrics = stored(run)["config"], stored(run)["metrics"]
    model = package.load_model(run, kind=GCN if "custom" in run.name else None)
    data = package.load_graph(run)
    right = model(data.x, data.edge_index, data.edge_weight).argmax(1) == data.y
    # Five votes are drawn anew, and each of Nettack's targets was scored on a copy of its own.
    is_exact = config["defense"]["name"] != "smoothing" and config["attack"]["name"] != "nettack"
    accuracy = right[data.test_mask].double().mean()
    assert accuracy == pytest.approx(metrics["test_acc"], abs=1e-9 if is_exact else 0.08)


@pytest.mark.parametrize("release", [FORMAT1, E26EE11], ids=["1d522fb", "e26ee11"])
@pytest.mark.parametrize("source", ["saved", "export.csv"])
def test_results_and_their_export_open_whole(release, source, fgnn, tmp_path):
    assert fgnn("report", release / source, "--out", tmp_path / "runs.csv").status == 0
    for old, new in zip(rows(release / "export.csv"), rows(tmp_path / "runs.csv"), strict=True):
        assert {key: new.get(key, "") for key in old} == old
    assert fgnn("report", tmp_path / "runs.csv", "--out", tmp_path / "again.csv").status == 0
    for first, again in zip(*(rows(tmp_path / x) for x in ("runs.csv", "again.csv")), strict=True):
        assert {key: again.get(key, "") for key in first} == first


@pytest.mark.parametrize("source", ["saved", "export.csv"])
def test_an_old_sweep_keeps_its_table_and_is_marked(source, fgnn):
    table = fgnn("report", FORMAT1 / source, "--sweep", "pinned").out
    assert table.index("90.91 (n=1)") < table.index("97.73 (n=1)")
    assert "Stored by fgnn 0.1, with no record of their code" in table


@pytest.mark.parametrize("source", ["saved", "export.csv"])
def test_old_results_get_their_threats(source):
    runs = map(Run, collect([E26EE11 / source])[0])
    keys = ("kind", "budget", "stage", "access", "adaptive", "knows_labels")
    assert {x.settings["attack.name"]: tuple(x.threat[key] for key in keys) for x in runs} == {
        "prbcd": ("edges", 0.1, "evasion", "white-box", True, False),
        "worst_case": ("edges", 0.05, "evasion", "white-box", True, True),
        "nettack": ("targets", 1, "evasion", "black-box", False, True),
        "features": ("features", 0.01, "evasion", "black-box", False, False),
        "tdgia": ("injection", 4, "evasion", "black-box", False, False),
        "meta_pgd": ("edges", 0.05, "poisoning", "white-box", True, False),
        "none": ("none", None, "evasion", "black-box", False, False),
    }


def test_a_sweep_repeats_old_results_and_its_report_prefers_the_new(fgnn, output_dir):
    """An old result may be wrong, as those of `GCNConv(cached=True)` were at 1d522fb."""
    shutil.copytree(E26EE11 / "saved", output_dir)
    for path in output_dir.glob("runs/*-prbcd-*/result.json"):
        wrong = json.loads(path.read_text())
        wrong["metrics"]["test_acc"] = 0.9999
        path.write_text(json.dumps(wrong))
    assert "99.99" in fgnn("report", output_dir).out
    assert "2 done, 0 skipped" in fgnn(FILTERS).err
    report = fgnn("report", output_dir, "--sweep", "filters")
    assert "newer runs of their settings: 2" in report.err
    assert not any(x in report.out for x in ("99.99", "fgnn 0.1", "missing"))
    assert len(package.load_results(output_dir)) == len(rows(E26EE11 / "export.csv"))


def test_a_setting_that_is_a_list_is_the_same_in_an_export():
    from_files, from_export = (collect([E26EE11 / x])[0] for x in ("saved", "export.csv"))
    assert {Run(x).current_id for x in from_files} == {Run(x).current_id for x in from_export}
    assert [3, 9] in [x["config"]["attack"].get("target_nodes") for x in from_export]


def test_old_and_new_runs_are_not_pooled(fgnn, output_dir):
    shutil.copytree(E26EE11 / "saved", output_dir)
    fgnn(FILTERS, "seed=1", "attack.seed=0")
    table = fgnn("report", output_dir, "--sweep", "filters").out
    assert "GCN + svd (code=unrecorded)" in table
    assert "n=2" not in table
    assert table.count("(n=1)") == 4


def test_old_runs_give_the_flips_that_their_release_stored_and_these_transfer(fgnn, tmp_path):
    assert fgnn("flips", E26EE11 / "saved", "--out", tmp_path / "flips.npz").status == 0
    old, new = (read_flips(x / "flips.npz") for x in (E26EE11, tmp_path))
    assert old.keys() == new.keys()
    assert all(old[key].equal(new[key]) for key in old)
    run = fgnn(f"run {SHARED} model=gcn attack=transfer", f"attack.file='{E26EE11}/flips.npz'")
    assert len(run.result["perturbation"]["members"]) == len(old) == 3


def test_an_old_checkpoint_is_attacked_behind_its_filter(fgnn):
    (run,) = (x for x in SAVED_RUNS if stored(x)["config"]["defense"]["name"] == "svd")
    settings = SHARED.replace("train.epochs=12", "defense=svd defense.rank=8 protocol=evasion")
    result = fgnn(f"run model=gcn {settings}", f"model.checkpoint='{run}'").result
    assert result["metrics"]["test_acc"] == stored(run)["metrics"]["clean_test_acc"]
