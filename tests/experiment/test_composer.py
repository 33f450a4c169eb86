"""From overrides and sweep files to each run's configuration."""

import json
import sys
from dataclasses import make_dataclass
from typing import ClassVar

import pytest
import yaml
from hydra.core.config_store import ConfigStore
from hydra.errors import ConfigCompositionException
from hydra.experimental.callback import Callback

from fgnn import cli
from fgnn.errors import SettingError
from fgnn.experiment.config.composer import Composer
from fgnn.experiment.config.loader import Loader
from fgnn.experiment.sweep import grids
from fgnn.storage import ROOT

SMALL = "dataset.nodes=200 train.epochs=1 kernels=portable"
FILES = {
    "defense/blank.yaml": "name: blank\n_target_: ???",
    "defense/slow.yaml": "# @package _global_\ndefense: {name: slow, k: 1}\ntrain: {lr: 0.5}",
    "model/framed.yaml": "name: framed\n_target_: a.Frame\nfield:\n  _target_: ???",
    "hydra/site/cluster.yaml": "# @package _global_\ntrain: {epochs: 7}",
    "study/on_cluster.yaml": "# @package _global_\ndefaults: [{/hydra/site: cluster}, _self_]",
    "study/typo.yaml": "# @package _global_\nhydra: {sweeper: {typo: 1}}",
    "my_layers.py": "",
}


@pytest.fixture
def composer(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    for name, text in FILES.items():
        (tmp_path / "mine" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "mine" / name).write_text(text)
    return Composer(Loader([tmp_path / "mine"]))


def configs(composer, arguments="", **sweep):
    sweep = {"params": {}, "grids": [], "controls": []} | sweep
    return [composer.compose(x).config for x in grids.expand(sweep, arguments.split(), composer)]


def shipped(defense):
    return yaml.safe_load((ROOT / f"conf/defense/{defense}.yaml").read_text())


@pytest.mark.parametrize(
    "stack", ["[jaccard,gnnguard]", "jaccard+gnnguard", "jaccard+none+gnnguard"]
)
def test_each_member_of_a_stack_has_its_own_section(stack, composer, fgnn):
    lines = f"defense={stack} defense.jaccard.threshold=0.05"
    expected = {
        "name": "jaccard+gnnguard",
        "_target_": "fgnn.defenses.Compose",
        "jaccard": shipped("jaccard") | {"threshold": 0.05, "similarity": "jaccard"},
        "gnnguard": shipped("gnnguard") | {"threshold": 0.1, "space": "hidden"},
    }
    assert configs(composer, lines)[0]["defense"] == expected
    assert yaml.safe_load(fgnn(f"run --cfg job {lines}").out)["defense"] == expected


def test_a_users_files_may_mix_hydras_settings_with_the_runs(composer):
    assert composer.compose(["+study=on_cluster"]).config["train"]["epochs"] == 7
    with pytest.raises(ConfigCompositionException, match="typo"):
        composer.compose(["+study=typo"])


def test_a_users_dataclass_may_be_the_schema_of_the_whole_config(tmp_path, monkeypatch):
    store = ConfigStore.instance()
    monkeypatch.setattr(store, "repo", store.repo.copy())
    store.store("schema", make_dataclass("Schema", [("seed", int, 0)]))
    (tmp_path / "typed.yaml").write_text(
        "defaults: [schema, _self_]\nseed: 3\nhydra: {verbose: true}"
    )
    composer = Composer(Loader(config_path=tmp_path, config_name="typed"))
    assert composer.compose([]).config["seed"] == 3


def test_a_file_added_to_conf_merges_as_in_hydra(tmp_path):
    (tmp_path / "base.yaml").write_text("save: {model: false}\noptions: ${save}\ntags: []")
    (tmp_path / "more.yaml").write_text("defaults: [base, _self_]\noptions: {extra: 1}")
    (tmp_path / "clash.yaml").write_text("defaults: [base, _self_]\ntags: {a: 1}")
    assert Loader([], tmp_path, "more").compose([]).options == {"model": False, "extra": 1}
    with pytest.raises(ConfigCompositionException, match="clash"):
        Loader([], tmp_path, "clash").compose([])


def test_stacks_are_values_of_an_axis(composer):
    def names(*arguments, **sweep):
        return [x["defense"]["name"] for x in configs(composer, *arguments, **sweep)]

    axis = "defense=none,[],[svd],[none,svd],[svd,jaccard],svd+jaccard,jaccard+svd"
    assert names(axis) == ["none", "svd", "svd+jaccard", "jaccard+svd"]
    assert names(params={"defense": ["none", ["svd", "jaccard"]]}) == ["none", "svd+jaccard"]
    two_grids = [{"defense": "none"}, {"defense": [["svd", "jaccard"]]}]
    assert names("defense=svd+jaccard", grids=two_grids) == ["svd+jaccard"]


def test_a_users_defence_is_a_member_with_all_that_its_file_sets(composer):
    (config,) = configs(composer, "defense=[svd,slow] defense.slow.k=2")
    assert (config["defense"]["slow"], config["train"]["lr"]) == ({"name": "slow", "k": 2}, 0.5)


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        ("defense=[svd,jaccard,svd]", "twice"),
        ("-m defense=none,svd+svd", "twice"),
        ("defense=svd+jacard", "defense=jacard jaccard"),
        ("defense=svd+jaccard defense.rank=3", "defense.rank defense.svd.rank"),
        ("defense=svd+jaccard defense.svd._target_=my.Filter", "defense=svd+jaccard --config-dir"),
        ("defense=svd defense._target_=my.Filter", "defense=custom"),
        ("model=gcn model.field._target_=my.Layer", "model=gcn model=f_custom"),
        ("--config-dir absent", "--config-dir absent"),
        ("seed=(", "seed=("),
        ("-m hydra/launcher=joblib hydra.launcher.njobs=2", "hydra.launcher.n_jobs"),
    ],
)
def test_bad_input_names_cause_and_remedy(overrides, words, fgnn):
    done = fgnn(f"run {overrides}")
    assert (done.status, [word for word in words.split() if word not in done.err]) == (1, [])


def test_a_blank_at_any_depth_takes_its_own_keys(composer, tmp_path):
    own = "model._target_=my.Net +model.k=1 +model.inner._target_=my.Inner"
    field = "model.field._target_=my_layers.Layer +model.field.heads=2"
    gcn, custom, framed = configs(composer, f"model=gcn,custom,framed {own} {field}")
    assert gcn == configs(composer, "model=gcn")[0]
    assert {"k", "inner", "field"} & custom["model"].keys() == {"k", "inner"}
    assert {"k", "inner", "field"} & framed["model"].keys() == {"field"}
    assert framed["model"]["field"] == {"_target_": "my_layers.Layer", "heads": 2}
    assert sys.path[-1] == str(tmp_path / "mine")
    with pytest.raises(SettingError, match=r"model\.field\._target_ has no default"):
        configs(composer, "model=framed")


def test_a_blank_defence_is_filled_alone_and_in_a_stack(composer):
    lines = "defense._target_=my.A +defense.k=1 defense.blank._target_=my.B +defense.blank.k=2"
    none, alone, stack = (
        x["defense"] for x in configs(composer, f"defense=none,blank,svd+blank {lines}")
    )
    assert none == {"name": "none"}
    assert alone == {"name": "blank", "_target_": "my.A", "k": 1}
    assert list(stack) == ["name", "_target_", "svd", "blank"]
    assert stack["blank"] == {"name": "blank", "_target_": "my.B", "k": 2}


@pytest.mark.parametrize(
    ("arguments", "params"), [("model.checkpoint=a.pt", {}), ("", {"model.checkpoint": "a.pt"})]
)
def test_controls_do_not_get_the_checkpoint(arguments, params, composer):
    runs = configs(composer, arguments, params=params, controls=[{"model": "gcn,mlp"}])
    assert [x["model"]["checkpoint"] for x in runs] == ["a.pt", None, None]


def test_a_sweep_file_runs_stacks_and_a_field_of_ones_own(fgnn, tmp_path):
    params = {"defense": ["none", ["jaccard", "gnnguard"]], "defense.jaccard.threshold": 0.05}
    sweep = {"hydra": {"sweeper": {"params": params | {"model": "gcn"}}}}
    (tmp_path / "sweeps").mkdir()
    (tmp_path / "sweeps/mine.yaml").write_text(f"# @package _global_\n{yaml.safe_dump(sweep)}")
    field = "model=gcn,f_custom model.field._target_=torch_geometric.nn.GCNConv"
    done = fgnn(f"run --config-dir={tmp_path} +sweeps=mine {SMALL} {field}")
    assert "4 done, 0 skipped, 0 failed" in done.err
    stacks = [x["config"]["defense"] for x in done.results if "jaccard" in x["config"]["defense"]]
    assert [stack["jaccard"]["threshold"] for stack in stacks] == [0.05, 0.05]


class Witness(Callback):
    events: ClassVar[list[str]] = []

    def on_job_end(self, **_):
        self.events.append("job")

    def on_multirun_end(self, **_):
        self.events.append("sweep")


@pytest.mark.parametrize(
    ("overrides", "events"),
    [
        ("", "job"),
        ("-m seed=0,1", "job job sweep"),
        ("-m seed=0,1 solver.beta=0.5 hydra/sweeper=basic", "job job sweep"),
    ],
)
def test_hydras_callbacks_and_its_own_sweeper_work(overrides, events, fgnn, monkeypatch):
    monkeypatch.setattr(Witness, "events", [])
    callback = f"+hydra.callbacks.witness._target_={__name__}.Witness"
    done = fgnn(f"run {overrides} {SMALL} model=mlp {callback}")
    assert (done.status, len(done.results)) == (0, events.count("job"))
    assert Witness.events == events.split()


@pytest.mark.filterwarnings("ignore:Experimental rerun")
def test_hydra_reruns_a_pickled_job(fgnn, output_dir):
    callback = "hydra.experimental.callbacks.PickleJobInfoCallback"
    keep = f"+hydra.callbacks.keep._target_={callback} hydra.output_subdir=kept"
    first = fgnn(f"run {SMALL} model=mlp {keep}").result
    assert cli.main(["run", f"--experimental-rerun={output_dir}/kept/config.pickle"]) == 0
    (second,) = (json.loads(x.read_text()) for x in output_dir.rglob("result.json"))
    assert second["id"] == first["id"]
    assert second["provenance"]["finished"] > first["provenance"]["finished"]


@pytest.mark.parametrize(
    "values",
    [
        [[64, 32], [16, 8]],
        [[[1], [2, 3]], []],
        [{"a": 1, "b": {"c": [None, "x,y"]}}, {"a": 2}],
        ["a,b", "c", "it's (so)", "x=y", "back\\slash", "é"],
        [["1", "true", "null", ""], [1, True, None, 1e-05]],
        [True, False, None],
    ],
    ids=str,
)
def test_each_item_of_a_sweep_files_list_is_one_value(values, composer):
    runs = configs(composer, params={"+model.widths": values})
    assert repr([x["model"]["widths"] for x in runs]) == repr(values)


@pytest.mark.parametrize(
    ("axis", "values"),
    [
        ("[64,32],[16,8]", [[64, 32], [16, 8]]),
        (["[64,32]", "range(2)"], [[64, 32], 0, 1]),
        ({"a": [1, 2]}, [{"a": [1, 2]}]),
        (None, [None]),
    ],
)
def test_a_sweep_files_text_is_read_as_on_the_command_line(axis, values, composer):
    runs = configs(composer, params={"+model.widths": axis})
    assert [x["model"]["widths"] for x in runs] == values


def test_an_axis_without_values_is_refused(composer):
    with pytest.raises(SettingError, match="seed has no values"):
        configs(composer, params={"seed": []})
