"""What release 1d522fb promised: its run ids, its names, and the files that it wrote."""

import csv
import json
import pkgutil
from importlib import import_module
from pathlib import Path

import hydra
import pytest
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from torch_geometric.nn.models import GCN

import fgnn as package
from fgnn import released
from fgnn.attacks.modification.dice import DICE
from fgnn.attacks.target import Target
from fgnn.experiment.composer import Composer

FORMAT1 = Path(__file__).parent / "fixtures/format1"
RUN_IDS = json.loads((FORMAT1 / "run_ids.json").read_text())
SAVED_RUNS = sorted((FORMAT1 / "saved/runs").iterdir())

DOCUMENTED = {
    "fgnn": "GRAND Graph GraphBel GraphCON Solver load_graph load_model solve Graph.undirected "
    "Graph.count_neighbours Graph.pairs",
    "fgnn.attacks.base": "REVISION",
    "fgnn.attacks.features": "apply_shift",
    "fgnn.attacks.injection.attack": "InjectionAttack.against",
    "fgnn.attacks.injection.nodes": "Injection apply_injection",
    "fgnn.attacks.modification.flips": "FlipAttack.budget Flips GreedyAttack.extend apply_flips "
    "pair_keys",
    "fgnn.attacks.mount": "mount",
    "fgnn.attacks.target": "Target.of",
    "fgnn.attacks.victim": "Victim.logits",
    "fgnn.cli": "main",
    "fgnn.data.dataset": "Dataset",
    "fgnn.data.splits": "Split",
    "fgnn.defenses": "SVD AdversarialTraining Defense.adversary Defense.stand_in Defense.wrap "
    "GNNGuard GraphFilter Jaccard",
    "fgnn.experiment.bound": "bound check",
    "fgnn.experiment.protocols": "evasion poisoning",
    "fgnn.models": "GAT GCN GRAND MLP RGCN ContinuousModel GraphBel GraphCON GraphModel GraphSAGE "
    "STSparseGCN logits_of",
    "fgnn.report.document": "Figure Note Section Table",
    "fgnn.training.loop": "Examples",
}


@pytest.mark.parametrize("module", DOCUMENTED)
def test_documented_names_import(module):
    for name in DOCUMENTED[module].split():
        assert pkgutil.resolve_name(f"{module}:{name}") is not None


@pytest.mark.parametrize(
    "overrides",
    [pytest.param(x, marks=[] if "nodes=" in x else pytest.mark.real_data) for x in RUN_IDS],
)
def test_run_ids(overrides, fgnn):
    assert f"-{RUN_IDS[overrides]}/result.json" in fgnn(f"run {overrides} dry_run=true").err


@pytest.mark.parametrize("run", SAVED_RUNS, ids=lambda run: run.name)
def test_a_saved_model_on_its_saved_graph_gives_the_recorded_accuracy(run):
    model = package.load_model(run, kind=GCN if "custom" in run.name else None)
    data = package.load_graph(run)
    right = model(data.x, data.edge_index, data.edge_weight).argmax(1) == data.y
    recorded = json.loads((run / "result.json").read_text())["metrics"]["test_acc"]
    assert right[data.test_mask].double().mean() == pytest.approx(recorded)


@pytest.mark.parametrize("source", ["saved", "export.csv"])
def test_results_and_their_export_open_whole(source, fgnn, tmp_path):
    def rows(path):
        return list(csv.DictReader(path.read_text().splitlines()))

    assert fgnn("report", FORMAT1 / source, "--out", tmp_path / "runs.csv").status == 0
    released = rows(FORMAT1 / "export.csv")
    for old, new in zip(released, rows(tmp_path / "runs.csv"), strict=True):
        assert {key: new.get(key, "") for key in old} == old
    table = fgnn("report", FORMAT1 / source, "--sweep", "pinned").out
    assert table.index("90.91 (n=1)") < table.index("97.73 (n=1)")


@pytest.mark.parametrize("module", released.MOVED)
def test_a_moved_module_still_imports(module):
    home = import_module(f"fgnn.{released.MOVED[module].split()[-1]}")
    public = {key: x for key, x in vars(home).items() if not key.startswith("_")}
    assert public.items() <= vars(import_module(f"fgnn.{module}")).items()


def test_an_attack_may_override_and_call_former_names(small):
    class Picky(DICE):
        unkeyed = ("rate",)

        def settle(self, target):
            self.check_room(10**6, target.graph)
            return super().settle(target) | {"asked": True}

    assert Picky(0.1).resolve_settings(Target.of(small, True)) == {"asked": True}
    assert Picky.cache_ignore == ("rate",)


@pytest.mark.parametrize("source", ["folder", "package", "store"])
def test_the_composer_takes_hydras_own_loader(source, tmp_path, monkeypatch):
    content, folder = {"seed": 7, "train": {"epochs": 1}}, tmp_path / "my_configs"
    folder.mkdir()
    (folder / "__init__.py").touch()
    (folder / "config.yaml").write_text(json.dumps(content))
    monkeypatch.syspath_prepend(tmp_path)
    if source == "store":
        store = ConfigStore.instance()
        monkeypatch.setattr(store, "repo", store.repo.copy())
        store.store("config", content)
    initialize, place = {
        "folder": (hydra.initialize_config_dir, str(folder)),
        "package": (hydra.initialize_config_module, folder.name),
        "store": (hydra.initialize, None),
    }[source]
    with initialize(place, version_base="1.3"):
        composer = Composer(GlobalHydra.instance().config_loader(), "config")
        assert composer.compose(["train.epochs=2"]).config == {"seed": 7, "train": {"epochs": 2}}
