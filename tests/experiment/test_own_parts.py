"""Users' data and code through the command line, with the very examples of the manual."""

import json
import re
import runpy
import sys

import pytest
import torch

from fgnn import cli, load_dataset, load_graph
from tests.manual import FILES, TEXT, working_in

RUNS = {
    text.partition("\n")[0]: re.findall(r"^fgnn (run .*)", text, re.MULTILINE)
    for text in re.split(r"^##+ ", TEXT, flags=re.MULTILINE)
}
COMMANDS = [*RUNS["A model"], *RUNS["An attack"], *RUNS["A config file"]]
(OWN_DATASET,), (SAVING,) = RUNS["A dataset"], RUNS["A run's model and graph"]
QUICK = "train.epochs=3 kernels=portable"
SMALL = f"dataset.nodes=100 {QUICK}"
# For a new process, which would take seconds to import PyG.
WITHOUT_PYG = """
import torch

class Net(torch.nn.Linear):
    def __init__(self, in_channels, out_channels, alpha):
        super().__init__(in_channels, out_channels)

    def forward(self, x, edge_index):
        return super().forward(x)
"""


@pytest.fixture
def project(tmp_path):
    """The working directory, with the manual's files in it."""
    with working_in(tmp_path / "project") as folder:
        yield folder


def summary(result):
    model, attack = result["config"]["model"], result["config"]["attack"]
    words = model["name"], model.get("alpha"), attack["name"], attack.get("links")
    return " ".join(str(word) for word in (*words, result["perturbation"]["spent"]) if word)


EXPECTED = [
    ["custom 0.1 dice 12", "custom 0.2 dice 12", "gcn dice 12"],
    ["gcn custom 50"],
    ["gcn custom 1 12", "gcn custom 3 12", "gcn none"],
    ["appnp 0.2 low_degree 3 12", "gcn low_degree 3 12"],
]


@pytest.mark.parametrize(("command", "expected"), list(zip(COMMANDS, EXPECTED, strict=True)))
def test_the_manuals_commands(command, expected, project, fgnn):
    done = fgnn(f"{command} {SMALL}")
    assert (done.status, sorted(map(summary, done.results))) == (0, expected)


@pytest.mark.parametrize("launcher", ["joblib hydra.launcher.n_jobs=2", "submitit_local"])
def test_workers_find_code_in_and_beside_the_config_dir(launcher, project, fgnn, monkeypatch):
    (project / "my_attack.py").rename(project / "my_conf/my_attack.py")
    (project / "my_model.py").write_text(WITHOUT_PYG)
    monkeypatch.chdir(project.parent)
    run = f"run --config-dir project/my_conf -m model=appnp attack=low_degree {SMALL}"
    done = fgnn(f"{run} hydra/launcher={launcher}")
    assert done.status == 0, done.err
    assert summary(done.result) == "appnp 0.1 low_degree 2 12"


def test_the_manuals_checkpoint(project, fgnn):
    model = runpy.run_path("my_model.py")["Net"](128, 4).eval()
    torch.save(model.state_dict(), "net.pt")
    data = load_dataset("synthetic", nodes=100)
    right = (model(data.x, data.edge_index).argmax(1) == data.y)[data.test_mask]
    (command,) = RUNS["Trained weights"]
    metrics = fgnn(f"{command} dataset.nodes=100").result["metrics"]
    assert metrics["clean_test_acc"] == pytest.approx(right.double().mean())


@pytest.mark.parametrize(
    ("section", "switch"),
    [
        ("An auxiliary loss", "++model.strength=0"),
        ("A vector field", "++model.field.rate=0"),
        ("1. Write the defence", "++defense.k=0"),
        ("A loss", "+defense.strength=0"),
        ("A training loop", "train.lr=0.02"),
        ("A stack", "+defense.custom.strength=0"),
    ],
)
def test_the_manuals_seams_learn_and_decide_the_weights(section, switch, project, fgnn, output_dir):
    for more in ("", switch):
        done = fgnn(f"{RUNS[section][0]} {SMALL} train.epochs=20 save.model=true {more}")
        assert done.status == 0, done.err
    assert min(x["metrics"]["test_acc"] for x in done.results) > 0.5
    first, second = (torch.load(x)["state"] for x in output_dir.rglob("model.pt"))
    assert not all(first[key].equal(second[key]) for key in first)


def test_the_manuals_rewiring_meets_a_white_box(project, fgnn):
    attack = "attack=prbcd attack.rate=0.3 attack.iterations=5 attack.block_size=1000"
    command = RUNS["1. Write the defence"][0].replace("attack=dice", attack)
    metrics = fgnn(f"{command} {SMALL} train.epochs=20").result["metrics"]
    assert metrics["test_acc"] < metrics["clean_test_acc"]


def test_the_manuals_pyg_layer_as_a_field(fgnn):
    result = fgnn(f"{RUNS['A vector field'][1]} {SMALL}").result
    assert (result["status"], result["config"]["solver"]["name"]) == ("ok", "corrector")


def test_the_manuals_stack_in_python(project):
    sys.path.insert(0, str(project))
    accuracy = runpy.run_path("stacked.py")["accuracy"]
    assert accuracy["stacked"] > accuracy["bare"]


def test_the_manuals_dataset(project, fgnn):
    result = fgnn(f"{OWN_DATASET} {QUICK}").result
    assert (result["status"], result["perturbation"]["spent"]) == ("ok", 7)  # a tenth of 78 edges


def test_added_keys_go_only_to_the_part_that_is_named(fgnn):
    pyg = "dataset.source=FakeDataset +dataset.avg_num_nodes=60 +dataset.num_classes=2"
    done = fgnn(f"run -m dataset=synthetic,pyg {pyg} model=gcn train.epochs=2")
    given = {x["config"]["dataset"]["name"]: x["config"]["dataset"] for x in done.results}
    assert (done.status, given["pyg"]["num_classes"]) == (0, 2)
    assert "| pyg (generated, source=FakeDataset)" in done.out
    assert "num_classes" not in given["synthetic"]


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        ("attack=dice attack._target_=my.Attack", "attack=dice attack=custom"),
        ("dataset=cora dataset.source=pubmed", "dataset=cora dataset=pyg"),
        ("defense=svd defense._target_=my.Filter", "defense=svd defense=custom"),
        ("attack=custom", "attack._target_"),
        ("dataset=files", "dataset.path"),
        ("dataset=pyg", "dataset.source"),
        ("dataset=files dataset.path=absent.npz", "absent.npz dataset.path"),
    ],
)
def test_a_part_is_named_only_where_its_file_leaves_a_blank(overrides, words, fgnn):
    done = fgnn(f"run {overrides}")
    assert (done.status, [word for word in words.split() if word not in done.err]) == (1, [])


def write_graph(folder, nodes=30):
    folder.mkdir(exist_ok=True)
    rows = [f"n{i},{['a', 'b', ''][i % 3]},{i % 3 - 1},{i % 5 / 4}" for i in range(nodes)]
    (folder / "nodes.csv").write_text("\n".join(["id,label,f,g", *rows]))
    rows = [f"n{i},n{i + step},{step / 2}" for step in (3, 6) for i in range(nodes - 7)]
    (folder / "edges.csv").write_text("\n".join(["source,target,weight", *rows]))
    return f"dataset=files dataset.path={folder}"


def test_own_files_run_under_attack_and_defence(fgnn, tmp_path):
    grid = "model=gcn,f_grand protocol=poisoning,evasion attack=dice defense=svd defense.rank=9"
    done = fgnn(f"run -m {write_graph(tmp_path / 'graph')} {grid} attack.rate=0.1 {QUICK}")
    assert (done.status, [x["perturbation"]["spent"] for x in done.results]) == (0, [4] * 4)
    assert done.err.count("30 nodes, 46 weighted edges") == 1


def test_a_run_is_known_by_its_data_and_not_by_its_path(fgnn, tmp_path, output_dir):
    def ids(data, more=""):
        return {x["id"] for x in fgnn(f"run -m {data} model=gcn {QUICK} {more}").results}

    first = ids(write_graph(tmp_path / "a"))
    assert ids(write_graph(tmp_path / "b"), "dataset.split_seed=0") == first
    assert len(ids(write_graph(tmp_path / "b"), "seed=1")) == 2
    assert fgnn(f"report {output_dir}").out.split("ROC AUC")[0].count("| files (a)") == 1
    assert len(ids(write_graph(tmp_path / "a", nodes=33))) == 3
    assert (
        fgnn(f"report {output_dir}").out.split("ROC AUC")[0].count("| files (a, fingerprint=") == 2
    )


def test_two_stored_splits_of_one_graph_never_share_a_row(fgnn, tmp_path, output_dir):
    data = write_graph(tmp_path)
    for parts in (["train", "val", "test"], ["val", "train", "test"]):
        rows = [f"n{i},{i % 2},{parts[i % 3]}" for i in range(30)]
        (tmp_path / "nodes.csv").write_text("\n".join(["id,label,split", *rows]))
        assert fgnn(f"run {data} model=gcn {QUICK}").status == 0
    assert fgnn(f"report {output_dir}").out.split("ROC AUC")[0].count("| files (") == 2


def test_what_cannot_take_weights_is_a_marked_cell(project, fgnn, tmp_path):
    pytest.importorskip("deeprobust")
    (project / "my_model.py").write_text(re.sub(", edge_weight(=None)?", "", FILES["my_model.py"]))
    grid = "model=gcn,custom model._target_=my_model.Net attack=none,deeprobust"
    done = fgnn(f"run -m {write_graph(tmp_path / 'graph')} {grid} {QUICK}")
    assert (done.status, summary(done.result)) == (0, "gcn none")
    assert "| not applicable" in done.out


def test_a_class_of_the_wrong_kind_is_refused(fgnn):
    done = fgnn("run attack=custom attack._target_=builtins.dict")
    assert (done.status, "must give a fgnn.attacks" in done.err) == (1, True)


def test_the_manual_saves_and_loads_a_run(project, capsys):
    assert cli.main([*SAVING.split(), *SMALL.split(), "device=cpu"]) == 0
    (path,) = project.rglob("result.json")
    capsys.readouterr()
    data = runpy.run_path("load_run.py")["data"]
    assert capsys.readouterr().out == f"{json.loads(path.read_text())['metrics']['test_acc']:.2%}\n"
    assert runpy.run_path("load_in_deeprobust.py")["adjacency"].nnz == data.num_edges


def test_an_edit_of_the_users_code_makes_its_runs_due_again(project, fgnn, output_dir):
    sweep = f"run -m model=gcn,custom model._target_=my_model.Net protocol=evasion {SMALL}"
    fgnn(sweep, "seed=0,1")
    (project / "my_model.py").write_text(FILES["my_model.py"].replace("K=10", "K=1"))
    del sys.modules["my_model"]
    assert "1 done, 1 skipped" in fgnn(sweep, "seed=0").err
    assert fgnn("report", output_dir).out.partition("\n\n-")[0].count("custom (code=") == 2
    assert "1 done, 3 skipped" in fgnn(sweep, "seed=0,1").err
    assert "code=" not in fgnn("report", output_dir).out


def test_a_weighted_and_partly_labelled_graph_meets_every_adaptive_attack(fgnn, tmp_path):
    grid = "protocol=inductive model=gcn,f_grand defense=none,gnnguard attack.white_box=true"
    attacks = "attack=tdgia,metagia,prbcd,features attack.nodes=2 attack.edges=3 attack.steps=2"
    small = f"attack.iterations=2 attack.block_size=100 attack.rate=0.1 {QUICK} save.graph=true"
    done = fgnn(f"run -m {write_graph(tmp_path / 'graph')} {grid} {attacks} {small}")
    assert [x["status"] for x in done.results] == ["ok"] * 16, done.err
    for run in tmp_path.glob("outputs/runs/*gia*"):
        data = load_graph(run)
        old = (data.edge_index < 30).all(0)
        assert sorted(data.edge_weight[old].tolist()) == [1.5] * 46 + [3] * 46
        assert data.edge_weight[~old].tolist() == [1.5] * 12
        assert (data.y[data.train_mask | data.val_mask | data.test_mask] >= 0).all()


def test_a_users_part_hides_a_shipped_one_and_their_config_yaml_hides_nothing(project, fgnn):
    (project / "my_conf/config.yaml").write_text("seed: 7\n")
    config = fgnn(f"run --config-dir my_conf model=appnp {SMALL}").result["config"]
    assert (config["model"]["_target_"], config["seed"]) == ("my_model.Net", 0)
