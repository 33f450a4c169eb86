from itertools import product

import numpy as np
import pytest

from fgnn.report import sections


def lines(axes):
    return {line.get_label(): line.get_xydata().round(6).tolist() for line in axes.get_lines()}


@pytest.mark.parametrize("key", ["rate", "nodes", "epsilon"])
def test_accuracy_against_strength_starts_at_the_clean_graph(key, record, plots):
    record(0.9, attack__name="none", attack__rate=None)
    for (strength, accuracy), seed in product([(0.5, 0.7), (1, 0.4)], range(3)):
        given = {"attack__name": "mine", "attack__rate": None} | {f"attack__{key}": strength}
        record(accuracy + 0.02 * seed, seed=seed, **given)
    axes = plots()[f"test_acc-by-{key}"]["cora, mine"]
    assert lines(axes) == {"F-GRAND": [[0, 90], [0.5, 72], [1, 42]]}
    band = axes.collections[0].get_paths()[0].vertices
    assert {round(y, 6) for x, y in band if x == 0.5} == {70, 74}


def test_a_failed_cell_leaves_a_gap(record, plots):
    for rate, status in [(0, "ok"), (0.1, "failed"), (0.2, "ok")]:
        record(0.5, status, attack__rate=rate)
    (line,) = plots()["test_acc-by-rate"]["cora, metattack"].get_lines()
    assert np.isnan(line.get_ydata()).tolist() == [False, True, False]


def test_accuracy_against_the_order_has_a_panel_a_model_and_a_line_an_attack(record, plots):
    for model, attack, beta in product(["f_grand", "f_graphbel"], ["a", "bb"], [0.2, 1.0]):
        given = {"model__name": model, "attack__name": attack, "solver__beta": beta}
        record(len(model) / 20 + len(attack) / 10 - beta / 10, **given)
    panels = plots()["test_acc-by-beta"]
    assert list(panels) == ["cora, F-GRAND", "cora, F-GraphBel"]
    assert lines(panels["cora, F-GraphBel"]) == {
        "a 0.25": [[0.2, 58], [1, 50]],
        "bb 0.25": [[0.2, 68], [1, 60]],
    }


def test_an_ablation_varies_one_setting_at_a_time(record, sweep, plots):
    for hidden, alpha in [(256, 0.1), (256, 0.5), (16, 0.1)]:
        record(alpha + hidden / 1000, model__hidden=hidden, model__alpha=alpha)
    sweep("st_ablation")  # the shipped file's hints apply
    drawn = {name: lines(*panels.values()) for name, panels in plots().items()}
    assert drawn == {
        "test_acc-by-alpha": {"metattack 0.25": [[0.1, 35.6], [0.5, 75.6]]},
        "test_acc-by-hidden": {"metattack 0.25": [[16, 11.6], [256, 35.6]]},
    }


def test_curves_and_times(record, sweep, plots):
    for seed, curve in enumerate([[0.1, 0.2, 0.9], [0.3, 0.6]]):
        record(0.5, seed=seed, curves={"active_share": curve}, metrics={"train_seconds": 1 + seed})
    record(0.5, model__name="gcn", metrics={"train_seconds": 4})
    sweep("mine", metric="active_share@1,train_seconds")
    drawn = plots()
    assert lines(*drawn["active_share"].values()) == {"F-GRAND": [[1, 20], [2, 40]]}
    assert [bar.get_height() for bar in drawn["train_seconds"]["cora"].patches] == [1500, 4000]


def test_ours_is_plotted_against_the_papers(record, plots):
    record(0.6)
    assert plots()["paper"]["cora"].get_lines()[0].get_xydata().tolist() == [[64.47, 60]]


def test_a_new_kind_of_section_is_one_module(
    record, sweep, fgnn, output_dir, tmp_path, monkeypatch
):
    (tmp_path / "census.py").write_text(
        "from fgnn.report.document import Note, Section\n"
        "PLACE = 0\n"
        "def blocks(study): yield Note(f'{len(study.runs)} run', warning=True)\n"
        "def sections(studies): yield Section('end', 'The end', [Note('Nothing more.')])\n"
    )
    monkeypatch.setattr(sections, "__path__", [*sections.__path__, str(tmp_path)])
    record(0.5)
    sweep("mine", report={"sections": ["census"]})
    out = fgnn("report", output_dir).out
    assert out.startswith(
        "## mine (poisoning)\n\n> Warning: 1 run\n\n## The end\n\nNothing more.\n"
    )
