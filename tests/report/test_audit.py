import sys

import pytest
from scipy import stats
from torch import nn
from torch_geometric.nn import GCNConv, SAGEConv

from fgnn.analysis.frontier import when_reached
from fgnn.report.document import Note, Table, blocks_of
from fgnn.report.sections import make_report
from fgnn.report.study import find_studies
from fgnn.results import collect
from fgnn.results.store import read_manifest

SMALL = (
    "run +sweeps=audit dataset.nodes=200 train.epochs=30 seed=0 attack.rate=0.2 "
    "attack.epsilon=0.05 attack.nodes=5 attack.steps=5 attack.iterations=8 attack.block_size=2000"
)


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
    return [x.text for x in blocks if isinstance(x, Note) and x.warning == warning]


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
        "Unweighted): left out prbcd (adaptive). This white-box attack needs a gradient" in left_out
    )
    assert "weaker than the transferred" in done.out
    assert table(blocks, "worst cases").rows[1][2].endswith("not adaptive")
    assert [row[0] for row in table(blocks, "worst cases").rows][2:] == ["GCN", "MLP"]
    assert fgnn("report", output_dir, "--out", tmp_path / "page.html").status == 0
    assert "gradient may be masked" in (tmp_path / "page.html").read_text()


@pytest.fixture
def planned(fgnn, output_dir, monkeypatch):
    """The shipped audit's manifest, and results for it with any accuracy."""
    monkeypatch.setattr("fgnn.experiment.launching.launch", lambda *_: [])
    fgnn("run +sweeps=audit dataset.nodes=200 defense=jaccard")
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
        "0.1",
        "+10.00 [+10.00, +10.00]",
    ]
    # The twin reaches 73% at T = 3, with 64%. The model has 69, 70 and 71%.
    low, high = stats.ttest_1samp([5, 6, 7], 0).confidence_interval()
    assert table(blocks, "gain over").rows[0][-1] == f"+6.00 [{low:+.2f}, {high:+.2f}]"

    def suspect(config):
        attack = config["attack"]
        lost = {"random": 0.3, "features": 0.2 - 10 * (attack["epsilon"] or 0)}.get(
            attack["name"], 0
        )
        return {"test_acc": 0.8 - lost, "val_acc": 0.8}

    warnings = " ".join(notes(planned(suspect), True))
    assert "weaker than random flips, by 30.0 points at 0.05" in warnings
    assert "accuracy rises by 7.0 points from budget 0.003 to 0.01" in warnings


@pytest.mark.parametrize(
    ("clean", "expected"),
    [(60, (50, False)), (70, (50, True)), (75, (45, True)), (79, (41, True)), (90, (40, False))],
)
def test_the_twin_is_stopped_where_it_first_reaches_the_clean_accuracy(clean, expected):
    assert when_reached([(70, 50), (80, 40), (78, 20)], clean) == expected


def test_a_lost_twin_and_unlike_budgets_are_marked(fgnn, output_dir, monkeypatch):
    monkeypatch.setattr("fgnn.experiment.launching.launch", lambda *_: [])
    for more in ("solver.T=3", "model=sage attack.rate=0.05"):
        fgnn(f"run +sweeps=audit dataset.nodes=200 seed=0 attack=none,random,prbcd {more}")
    manifests = list(map(read_manifest, output_dir.glob("sweeps/*.json")))
    done = {"status": "ok", "metrics": {"test_acc": 0.5, "val_acc": 0.5}}
    blocks = page([run | done for each in manifests for run in each["runs"]], manifests)
    (warning,) = notes(blocks, True)
    assert warning.startswith("F-GRAND: the twin has not run")
    areas = [row[2] for row in table(blocks, "worst cases").rows[:2]]
    assert areas == ["50.00 (n=1), at 0.05 0.1 0.2", "50.00 (n=1), at 0.05"]
