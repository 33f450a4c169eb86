import sys

import matplotlib.figure
import pytest
from scipy import stats
from torch import nn
from torch_geometric.nn import GCNConv, SAGEConv

from fgnn.analysis.reasons import EXPOSURES
from fgnn.papers.twins import when_reached
from fgnn.report.document import Figure, Note, Table, blocks_of
from fgnn.report.sections import make_report
from fgnn.report.study import find_studies
from fgnn.results import collect
from fgnn.results.store import read_manifest

SMALL = (
    "run +sweeps=audit_transductive dataset.nodes=200 train.epochs=30 seed=0 "
    "attack=none,random,prbcd attack.rate=0.2 "
    "attack.white_box=false,true attack.iterations=8 attack.block_size=2000"
)
NO_GRADIENT = {"no_gradient": "Its gradient is zero."}


class Masked(nn.Module):
    """Rounding changes no real graph, but leaves the edge weights a gradient of 0."""

    def __init__(self, in_channels, out_channels):
        super().__init__()
        self.conv = GCNConv(in_channels, out_channels)

    def forward(self, x, edge_index, edge_weight=None):
        return self.conv(x, edge_index, None if edge_weight is None else edge_weight.round())


class Unweighted(nn.Module):
    def __init__(self, in_channels, out_channels):
        super().__init__()
        self.conv = SAGEConv(in_channels, out_channels)

    def forward(self, x, edge_index, edge_weight=None):
        return self.conv(x, edge_index)


def page(results, manifests):
    return blocks_of(make_report(find_studies(results, manifests)))


def notes(blocks, warning):
    texts = [x.text for x in blocks if isinstance(x, Note) and x.warning == warning]
    return [x for x in texts if x != EXPOSURES["protocol"]]


def table(blocks, title):
    (found,) = (x for x in blocks if isinstance(x, Table) and title in x.title)
    return found


def test_masked_gradients_are_flagged_and_attacks_that_do_not_apply_are_named(
    fgnn, output_dir, monkeypatch, tmp_path
):
    monkeypatch.setitem(sys.modules, "audited", sys.modules[__name__])
    done = fgnn(SMALL, "model=custom", "model._target_=audited.Masked,audited.Unweighted")
    assert done.status == 0, done.err
    blocks = page(*collect.collect([output_dir]))
    (masked,) = (
        x for x in notes(blocks, True) if "on the edges is weaker than the transferred" in x
    )
    assert "Masked" in masked
    (left_out,) = (x for x in notes(blocks, False) if "left out" in x)
    assert (
        "Unweighted: left out prbcd (adaptive). This white-box attack needs a gradient" in left_out
    )
    assert "weaker than the transferred" in done.out
    assert table(blocks, "worst cases").rows[1][2].endswith("not adaptive")
    assert [row[0] for row in table(blocks, "worst cases").rows][2:] == ["GCN", "MLP"]
    assert fgnn("report", output_dir, "--out", tmp_path / "page.html").status == 0
    assert "gradient may be masked" in (tmp_path / "page.html").read_text()


@pytest.fixture
def planned(fgnn, output_dir, monkeypatch):
    """The shipped audit's manifest, and results for it with any accuracy."""
    monkeypatch.setattr("fgnn.experiment.sweep.launching.launch", lambda *_: [])
    fgnn("run +sweeps=audit_transductive dataset.nodes=200 defense=jaccard")
    manifest = read_manifest(next(output_dir.glob("sweeps/*.json")))

    def results(accuracy):
        filled = [x | {"status": "ok", "metrics": accuracy(x["config"])} for x in manifest["runs"]]
        return page(filled, [manifest])

    return results


def test_the_numbers_of_the_page(planned):
    def accuracy(config):
        attack, solver, seed = config["attack"], config["solver"], config["seed"]
        beta, T = solver["beta"] or 1, solver["T"] or 0
        slope = 0.1 if attack["name"] == "random" else 2 if attack["white_box"] else 1
        if attack["name"] == "metattack":  # the twin trades 2 attacked points for 1 clean one
            return {"test_acc": 0.7 - 0.02 * T if beta == 1 else 0.69 + 0.01 * seed, "val_acc": 0}
        clean = 0.7 + 0.01 * T if beta == 1 else 0.73
        return {"test_acc": 0.8 - slope * (attack["rate"] or 0), "val_acc": clean}

    blocks = planned(accuracy)
    assert not notes(blocks, True)
    summary = table(blocks, "worst cases").rows
    assert [row[0] for row in summary] == ["F-GRAND + jaccard", "GCN", "MLP"]
    assert summary[0][1:3] == ["80.00 ± 0.00 (n=3)", "60.00 ± 0.00 (n=3)"]
    assert table(blocks, "transferred minus").rows[1][:3] == [
        "edges",
        "10%",
        "+10.00 [+10.00, +10.00]",
    ]
    # The twin reaches 73% at T = 3, with 64%. The model has 69, 70 and 71%.
    low, high = stats.ttest_1samp([5, 6, 7], 0).confidence_interval()
    assert (
        table(blocks, "minus twin").rows[0][-1] == f"+6.00 [{low:+.2f}, {high:+.2f}], not adaptive"
    )

    def suspect(config):
        attack = config["attack"]
        lost = {"random": 0.3, "features": 0.2 - 10 * (attack["epsilon"] or 0)}.get(
            attack["name"], 0
        )
        return {"test_acc": 0.8 - lost, "val_acc": 0.8}

    warnings = " ".join(notes(planned(suspect), True))
    assert "weaker than random flips, by 30.0 points at 5%" in warnings
    assert "accuracy rises by 7.0 points from ε = 0.003 to ε = 0.01" in warnings


@pytest.mark.parametrize(
    ("clean", "expected"),
    [(60, (50, False)), (70, (50, True)), (75, (45, True)), (79, (41, True)), (90, (40, False))],
)
def test_the_twin_is_stopped_where_it_first_reaches_the_clean_accuracy(clean, expected):
    assert when_reached([(70, 50), (80, 40), (78, 20)], clean) == expected


def test_a_lost_twin_and_unlike_budgets_are_marked(fgnn, output_dir, monkeypatch):
    monkeypatch.setattr("fgnn.experiment.sweep.launching.launch", lambda *_: [])
    for more in ("solver.T=3", "model=sage attack.rate=0.05"):
        fgnn(
            "run +sweeps=audit_transductive dataset.nodes=200 seed=0",
            "attack=none,random,worst_case",
            *more.split(),
        )
    manifests = list(map(read_manifest, output_dir.glob("sweeps/*.json")))
    done = {"status": "ok", "metrics": {"test_acc": 0.5, "val_acc": 0.5}}
    blocks = page([run | done for each in manifests for run in each["runs"]], manifests)
    (warning,) = notes(blocks, True)
    assert warning.startswith("F-GRAND: the twin has not run")
    areas = [row[2] for row in table(blocks, "worst cases").rows[:2]]
    assert areas == ["50.00 (n=1), at 0.05 0.1 0.2", "50.00 (n=1), at 0.05"]


@pytest.fixture
def attacked(record):
    """Stores a model's clean run at 80%, and one under evasion at 10% of the edges."""

    def write(model, accuracy, attack="worst_case", labels=True, **changes):
        run = {"model__name": model, "protocol__name": "evasion", "solver__beta": None}
        run |= {key: changes.pop(key) for key in ("seed", "dataset__name") if key in changes}
        record(0.8, attack__name="none", attack__rate=None, **run)
        run |= {"attack__name": attack, "attack__rate": 0.1, "attack__white_box": True}
        record(accuracy, attack__knows_labels=labels or None, **run | changes)

    return write


@pytest.fixture
def shown(sweep, output_dir):
    def make():
        sweep("audit")
        return make_report(find_studies(*collect.collect([output_dir])))

    return make


def test_flags_and_holes_are_grouped_and_come_back_from_the_csv(
    attacked, shown, fgnn, output_dir, tmp_path
):
    hole = {"grbcd_failed": "It went on without grbcd: <script>"}
    for seed, member in enumerate(["student", "queries", "student"]):
        found = {"member": member, "members": {member: 0.7}, "sees_test_labels": True}
        attacked("<i>", 0.7, seed=seed, perturbation=found | {"flags": NO_GRADIENT | hole})
        attacked("gcn", 0.6, seed=seed, perturbation=found | {"flags": {}})
        attacked("mlp", 0.8, seed=seed, perturbation={"member": "none", "flags": NO_GRADIENT})
    blocks = blocks_of(shown())
    assert (blocks[0].text, blocks[0].warning) == (EXPOSURES["protocol"], True)
    assert blocks[1].heading == "<i> cannot be ranked against GCN."
    assert "the flag grbcd_failed, no_gradient, so the score of <i>" in blocks[1].text
    assert blocks[2].text == "These attacks knew the test labels: worst_case."
    assert notes(blocks, True) == [
        f"<i>: flag {name} in 3 of 3 runs of worst_case (adaptive). {text}"
        for name, text in (hole | NO_GRADIENT).items()
    ]
    assert table(blocks, "winning").rows[0][3:] == ["student ×2, queries ×1"] * 2 + ["none ×3"]

    export = tmp_path / "runs.csv"
    assert fgnn("report", output_dir, "--out", export).status == 0
    assert fgnn("report", export).out == fgnn("report", output_dir).out
    stored, read = (
        {x["id"]: x["perturbation"] for x in collect.collect([path])[0]}
        for path in (output_dir, export)
    )
    assert read == stored
    text = fgnn("report", export, "--format", "html").out
    assert "&lt;i&gt; cannot be ranked" in text
    assert "<i>" not in text
    assert "<script>" not in text
    export.write_text(export.read_text().replace('{""no_gradient""', "{no_gradient"))
    assert "perturbation.flags is damaged" in fgnn("report", export).err


def test_a_failed_attack_is_named_with_its_reason(attacked, sweep, output_dir):
    attacked("mine", None, status="failed")
    sweep("audit")
    results, manifests = collect.collect([output_dir])
    blocks = page([x | {"error": "MemoryError"} for x in results], manifests)
    assert "mine: left out worst_case (adaptive). MemoryError" in notes(blocks, True)


def test_an_attack_that_gcn_did_not_meet_is_no_part_of_the_worst_case(attacked, shown):
    attacked("mine", 0.7)
    attacked("gcn", 0.6)
    attacked("mine", 0.695, "prbcd")
    blocks = blocks_of(shown())
    assert table(blocks, "worst cases").rows[0][2] == "75.00 (n=1)"
    assert not notes(blocks, True)
    attacked("mine", 0.5, "prbcd")
    blocks = blocks_of(shown())
    assert "from 80.0 to 50.0" in blocks[1].text  # the verdict takes it all the same
    assert "leaves less than the worst case, by 20.0 points at 10%" in notes(blocks, True)[0]


def test_runs_without_the_labels_get_a_page_of_their_own(attacked, shown):
    for model, accuracy in {"old": 0.74, "gcn": 0.7}.items():
        attacked(model, accuracy, "prbcd", labels=False)
        attacked(model, 0.78, "random", labels=False, attack__white_box=None)
    attacked("gcn", 0.6)
    new, old = shown()
    assert (new.title, old.title) == ("Audit on cora", "Audit on cora, without the test labels")
    areas = [{x[0]: x[2] for x in table(each.blocks, "worst cases").rows} for each in (new, old)]
    assert areas == [{"GCN": "70.00 (n=1)"}, {"old": "77.00 (n=1)", "GCN": "75.00 (n=1)"}]
    assert "worst_case. These did not: random." in new.blocks[1].text
    assert old.blocks[2].text.startswith("No attack knew the test labels.")


def test_a_model_keeps_its_colour_in_every_plot(attacked, shown):
    for dataset, models in {"cora": ["a", "b", "gcn"], "citeseer": ["b", "gcn"]}.items():
        for model in models:
            attacked(model, 0.6, dataset__name=dataset)
    colours = set()
    for figure in (x for x in blocks_of(shown()) if isinstance(x, Figure)):
        figure.draw(canvas := matplotlib.figure.Figure())
        for axes in canvas.axes:
            assert "%" in axes.get_xlabel()
            for line in (x for x in axes.lines if len(x.get_xdata())):
                model = line.get_label() if figure.name == "edges" else axes.get_title()
                colours.add((model, line.get_color()))
    assert len(colours) == len(dict(colours)) == len(set(dict(colours).values())) == 3
