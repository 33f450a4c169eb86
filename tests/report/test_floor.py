"""The floor under tables and in plots."""

import pytest

from fgnn.report.charts import FLOOR

CLEAN_MLP = {"model__name": "mlp", "attack__rate": 0}


def floor_note(table):
    return " ".join(note for note in table.notes if note.startswith(("The floor", "No floor")))


def test_each_split_counts_once_and_old_runs_borrow_from_new_ones(record, tables):
    for seed, metrics in enumerate([{"mlp_acc": 0.6}, {"mlp_acc": 0.6}, {}]):
        record(0.5, seed=seed, split="a", dataset__split_seed=0, metrics=metrics)
    record(0.5, split="b", dataset__split_seed=1)
    record(0.5, data="other", split="a", dataset__name="citeseer")
    assert floor_note(tables()[0]).startswith("No floor for cora, citeseer: add a run of model")
    record(0.7, split="b", dataset__split_seed=1, protocol__name="evasion", **CLEAN_MLP)
    note = floor_note(next(x for x in tables() if "poisoning" in x.title))
    assert "65.00 on cora (MLP)." in note
    assert "No floor for citeseer:" in note


def test_a_taught_floor_counts_only_under_its_protocol_and_is_named(record, tables):
    record(0.5, metrics={"mlp_acc": 0.6})
    record(0.5, protocol__name="evasion", metrics={"mlp_acc": 0.6})
    assert all("60.00 on cora (MLP)" in floor_note(x) for x in tables() if floor_note(x))
    taught = {"mlp_acc": 0.6, "floor_acc": 0.7, "floor_model": "taught_mlp"}
    record(0.5, seed=1, protocol__name="evasion", metrics=taught)
    notes = {"evasion" in x.title: floor_note(x) for x in tables() if floor_note(x)}
    assert "70.00 on cora (taught MLP)" in notes[True]
    assert "60.00 on cora (MLP)" in notes[False]


def test_of_several_mlps_validation_chooses_and_an_attacked_one_is_none(record, tables):
    record(0.9, model__hidden=8, metrics={"val_acc": 0.5}, **CLEAN_MLP)
    record(0.6, model__hidden=16, metrics={"val_acc": 0.7}, **CLEAN_MLP)
    record(0.8, model__name="mlp", model__hidden=32, metrics={"val_acc": 0.9})
    assert "60.00 on cora" in floor_note(tables()[0])


@pytest.mark.parametrize("kind", ["md", "latex", "html"])
def test_accuracy_and_auc_have_their_own_in_each_format(kind, record, fgnn, output_dir):
    record(0.8, metrics={"test_auc": 0.7, "mlp_acc": 0.79, "mlp_auc": 0.51})
    text = fgnn(f"report --format {kind}", output_dir).out
    assert text.index("79.00 on cora") < text.index("51.00 on cora")


def test_plots_have_a_dashed_line_except_under_feature_attacks(record, tables, plots):
    for size in (0.1, 0.2):
        record(0.5, attack__rate=size, metrics={"mlp_acc": 0.6})
        record(0.4, attack__name="features", attack__rate=None, attack__epsilon=size)
    lines = {
        name: [x for axes in panels.values() for x in axes.lines if x.get_label() == FLOOR]
        for name, panels in plots().items()
    }
    (line,) = lines["test_acc-by-rate"]
    assert (list(line.get_ydata()), line.is_dashed()) == ([60, 60], True)
    assert lines["test_acc-by-epsilon"] == []
    assert "no floor under attacks on the features" in floor_note(tables()[0])
