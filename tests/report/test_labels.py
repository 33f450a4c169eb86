import pytest
import yaml

from fgnn.analysis.audit import audits
from fgnn.results.collect import collect
from fgnn.results.runs import Run


def stack(threshold):
    return {
        "defense__name": "jaccard+gnnguard",
        "defense___target_": "fgnn.defenses.Compose",
        "defense__jaccard": {"name": "jaccard", "threshold": threshold},
        "defense__gnnguard": {"name": "gnnguard", "threshold": 0.1},
    }


def field(layer, **arguments):
    model = {"model__name": "f_custom", "model___target_": "fgnn.models.FractionalGNN"}
    return model | {"model__field": {"_target_": layer, **arguments}}


def checkpoint(path, digest):
    weights = {"model__checkpoint": path, "model__checkpoint_hash": digest}
    return {"model__name": "gcn", "train__epochs": None} | weights


@pytest.mark.parametrize(
    ("runs", "labels"),
    [
        ([stack(0.01)], ["F-GRAND + jaccard+gnnguard"]),
        (
            [stack(0.01), stack(0.05)],
            [f"F-GRAND + jaccard+gnnguard (jaccard.threshold={x})" for x in (0.01, 0.05)],
        ),
        (
            [field("my.A", heads=4), field("my.A", heads=None)],
            ["f_custom (field.heads=4)", "f_custom (field.heads=(null))"],
        ),
        (
            [field("my.A"), field("my.B")],
            ["f_custom (field._target_=my.A)", "f_custom (field._target_=my.B)"],
        ),
        ([{"model__name": "gcn"}, checkpoint("a.pt", "1e5")], ["GCN", "GCN (checkpoint=a.pt)"]),
        (
            [checkpoint("a.pt", "007"), checkpoint("b.pt", "1e5")],
            ["GCN (checkpoint=a.pt)", "GCN (checkpoint=b.pt)"],
        ),
        (
            [checkpoint("a.pt", "1e5"), checkpoint("a.pt", "007")],
            ["GCN (checkpoint_hash=1e5)", "GCN (checkpoint_hash=007)"],
        ),
    ],
)
def test_a_label_names_what_differs(runs, labels, record, tables, fgnn, output_dir, tmp_path):
    for run in runs:
        record(0.5, **run)
    assert tables()[0].header[3:] == labels
    fgnn("report", output_dir, "--out", tmp_path / "runs.csv")
    assert fgnn("report", tmp_path / "runs.csv").out == fgnn("report", output_dir).out


def test_a_users_module_is_no_twin_of_a_users_field(record, tables):
    record(0.5, model__name="custom")
    record(0.6, **field("my.A"))
    assert [table.title for table in tables()] == ["Runs (poisoning)"]


def test_the_best_settings_are_nested_and_have_no_hash(record, fgnn, output_dir, tmp_path):
    for accuracy, threshold, digest in [(0.5, 0.01, "a"), (0.6, 0.05, "a"), (0.4, 0.05, "b")]:
        record(0.5, metrics={"val_acc": accuracy}, **stack(threshold), **checkpoint("a.pt", digest))
    fgnn("report", output_dir, "--best", tmp_path / "best")
    written = yaml.safe_load((tmp_path / "best/cora_gcn_jaccard_gnnguard.yaml").read_text())
    assert written == {"defense": {"jaccard": {"threshold": 0.05}}}


def test_a_gcn_from_a_checkpoint_is_audited_and_is_no_control(record, output_dir):
    for model in ({"model__name": "gcn"}, checkpoint("a.pt", "a")):
        record(0.5, protocol__name="evasion", **model)
    (audit,) = audits(list(map(Run, collect([output_dir])[0])))
    assert (list(audit.models), audit.controls) == (["GCN (checkpoint=a.pt)", "GCN"], ["GCN"])
