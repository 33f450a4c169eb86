import shlex
from itertools import product

import pytest
import yaml

from fgnn.cli.best import how_to_use
from fgnn.storage import ROOT


@pytest.fixture
def best(fgnn, output_dir, tmp_path):
    def choose(*more):
        done = fgnn("report", output_dir, "--best", tmp_path / "tuned", *more)
        return done, {x.name: yaml.safe_load(x.read_text()) for x in tmp_path.glob("tuned/*")}

    return choose


@pytest.mark.parametrize(
    ("metric", "beta"),
    [("val_acc,attacked_val_acc", 0.4), ("attacked_val_acc", 0.2), ("test_acc,val_acc", 0.6)],
)
def test_only_validation_accuracy_chooses(metric, beta, record, sweep, best, tmp_path):
    scores = {0.2: (0.5, 0.6, 0.1), 0.4: (0.7, 0.5, 0.2), 0.6: (0.8, 0.1, 0.3), 0.8: (0.1, 0.1, 1)}
    for (order, (clean, attacked, test)), T in product(scores.items(), [4, 10]):
        metrics = {"val_acc": clean + T / 1000, "attacked_val_acc": attacked + T / 1000}
        record(test, metrics=metrics, solver__beta=order, solver__T=T)
    sweep("search", metric=metric)
    assert best()[1] == {"cora_f_grand.yaml": {"solver": {"beta": beta, "T": 10}}}
    assert (tmp_path / "tuned/cora_f_grand.yaml").read_text().startswith("# @package _global_\n")


@pytest.mark.parametrize("target", ["val", "test"])
def test_an_attack_on_the_validation_nodes_chooses(target, fgnn, output_dir, best):
    run = "run -m dataset.nodes=200 model=gcn train.epochs=20 train.lr=0.01,0.05 attack=prbcd"
    run += f" attack.rate=0.2 attack.iterations=3 attack.block_size=2000 attack.target={target}"
    found = [x["metrics"] for x in fgnn(run).results]
    clean, attacked = (max(x[key] for x in found) for key in ("val_acc", "attacked_val_acc"))
    assert clean != attacked
    assert f" {100 * (attacked if target == 'val' else clean):.2f} " in best()[0].out


@pytest.mark.parametrize(("attack", "prefix"), [("none", ""), ("prbcd", "attacked_")])
def test_the_runs_own_score_chooses(attack, prefix, fgnn, best):
    run = "run -m dataset.nodes=200 model=gcn train.epochs=20 train.lr=0.01,0.05"
    run += " attack.iterations=3 attack.block_size=2000 attack.target=val" * bool(prefix)
    found = fgnn(run, f"attack={attack}", "metric=balanced_accuracy").results
    highest = max(x["metrics"][f"{prefix}val_balanced_acc"] for x in found)
    assert f" {100 * highest:.2f} " in best()[0].out


def test_each_group_has_a_file_and_attacks_are_averaged(record, best):
    for dataset, wide in [("cora", (0.9, 0.2)), ("citeseer", (0.9, 0.4))]:
        for hidden, scores in [(16, (0.6, 0.6)), (64, wide)]:
            for rate, score in zip([0, 0.25], scores, strict=True):
                changes = {"dataset__name": dataset, "model__hidden": hidden, "attack__rate": rate}
                record(0.5, metrics={"val_acc": score}, **changes)
    record(0.5, metrics={"val_acc": 0.5}, model__name="gcn")
    assert best()[1] == {
        "cora_f_grand.yaml": {"model": {"hidden": 16}},
        "citeseer_f_grand.yaml": {"model": {"hidden": 64}},
    }


@pytest.mark.parametrize("status", ["failed", "diverged"])
def test_a_setting_cannot_win_by_lacking_its_hard_run(status, record, best):
    for beta, rate, score in [(0.3, 0, 0.8), (0.3, 0.25, 0.4), (0.9, 0, 0.7)]:
        record(0.5, metrics={"val_acc": score}, solver__beta=beta, attack__rate=rate)
    record(None, status, solver__beta=0.9)
    done, files = best()
    assert files == {"cora_f_grand.yaml": {"solver": {"beta": 0.3}}}
    assert "1 of 2" in done.out
    assert ("lacks 1" in done.err) == (status == "failed")


def test_two_searches_do_not_overwrite_each_other(record, sweep, best):
    runs = [record(0.5, metrics={"val_acc": x}, solver__beta=x) for x in (0.2, 0.4, 0.6)]
    sweep("first", runs[:2])
    sweep("second", runs[1:])
    done, files = best()
    assert (done.status, files) == (1, {})
    assert "--sweep" in done.err
    assert best("--sweep", "first")[1] == {"cora_f_grand.yaml": {"solver": {"beta": 0.4}}}


def test_without_a_search_there_is_an_error(record, best):
    record(0.5, metrics={"val_acc": 0.5})
    assert "nothing to choose" in best()[0].err


def test_the_written_file_is_the_config_of_the_next_run(fgnn, output_dir, tmp_path):
    tiny = "dataset.nodes=200 model=gcn train.epochs=20 kernels=portable"
    results = fgnn(f"run -m {tiny} train.lr=1e-8,0.05").results
    winner = max(results, key=lambda result: result["metrics"]["val_acc"])
    told = fgnn("report", output_dir, "--best", tmp_path / "mine/best").err
    done = fgnn("run", *shlex.split(told.rpartition("command: ")[2]), *tiny.split())
    assert done.status == 0
    assert winner["id"] in done.out


def test_the_written_file_wins_over_the_shipped_settings_and_keeps_the_rest(
    record, fgnn, output_dir, tmp_path
):
    for beta, score in ((0.2, 0.9), (0.4, 0.5)):
        record(0.5, metrics={"val_acc": score}, solver__beta=beta)
    fgnn("report", output_dir, "--best", tmp_path / "mine/best")
    shown = fgnn(
        "run --cfg job --config-dir", tmp_path / "mine", "+best=cora_f_grand", "dataset=cora"
    )
    config = yaml.safe_load(shown.out)
    assert (config["solver"]["beta"], config["train"]["weight_decay"]) == (0.2, 0.01)


def test_two_graphs_of_one_name_get_a_choice_each(fgnn, output_dir, best):
    fgnn("run -m dataset.nodes=100,120 model=gcn train.epochs=2 train.lr=0.01,0.1")
    assert sorted(best()[1]) == ["synthetic_nodes_100_gcn.yaml", "synthetic_nodes_120_gcn.yaml"]


@pytest.mark.parametrize(
    ("folder", "advice"),
    [
        ("conf/tuned", "A run now loads"),
        ("conf/tuned/inductive", "A run now loads"),
        ("mine/tuned", "only if fgnn has no file of that name"),
        ("mine/best", "--config-dir mine +best=cora_f_grand"),
    ],
)
def test_the_advice_fits_the_folder(folder, advice, monkeypatch):
    monkeypatch.chdir(ROOT)
    assert advice in how_to_use(ROOT / folder, "cora_f_grand")


def test_the_hint_runs_beside_a_folder_of_one_s_own(record, fgnn, output_dir, tmp_path):
    (tmp_path / "own/model").mkdir(parents=True)
    (tmp_path / "own/model/wide.yaml").write_text("name: wide\nhidden: 77\n")
    for lr, score in ((0.2, 0.9), (0.4, 0.5)):
        record(0.5, metrics={"val_acc": score}, train__lr=lr, dataset__name="données")
    hint = fgnn("report", output_dir, "--best", tmp_path / "mine/best").err
    words = shlex.split(hint.partition("the run's command: ")[2])
    shown = fgnn("run --cfg job --config-dir", tmp_path / "own", "model=wide", *words)
    config = yaml.safe_load(shown.out)
    assert (config["train"]["lr"], config["model"]["hidden"]) == (0.2, 77)


def test_a_piped_command_can_be_pasted(record, sweep, fgnn, output_dir):
    arguments = ["model._target_=my.Net", "+model.widths=[8,4]", "dataset.path='a  *b'"]
    record(0.5)
    sweep("mine", arguments=arguments)
    (line,) = [x for x in fgnn("report", output_dir).out.splitlines() if "fgnn run" in x]
    assert shlex.split(line) == ["fgnn", "run", "-m", *arguments]
