"""The sections on targets and certificates, from a real sweep and from its export."""

import matplotlib.figure
import pandas as pd
import pytest

from fgnn.analysis.nodes import against_order_one
from fgnn.api import load_nodes
from fgnn.report.document import Figure, Table, blocks_of
from fgnn.report.sections import make_report
from fgnn.report.study import find_studies
from fgnn.results import format1
from fgnn.results.collect import collect
from fgnn.results.labels import label_runs, measure
from fgnn.results.runs import Run
from fgnn.results.table import load_results
from tests.test_release import FORMAT1

SWEEP = (
    "run -m hydra.sweeper.isolate=false dataset.nodes=60 dataset.features=16 train.epochs=4 "
    "model=f_grand solver.beta=0.5,1 solver.T=2 seed=0,1 protocol=evasion attack=nettack "
    "attack.target_nodes=[3,4,5,6,7] attack.flips=1 attack.degree_constraint=false "
    "defense=smoothing defense.p_add=0.05 defense.p_delete=0.5 defense.samples=25 defense.votes=3"
)


def blocks(path):
    return blocks_of(make_report(find_studies(*collect([path]))))


def tables(path):
    return {
        x.title.partition(": ")[2]: pd.DataFrame(x.rows, columns=x.header)
        for x in blocks(path)
        if isinstance(x, Table)
    }


def mean(text):
    return pytest.approx(float(text.split()[0]), abs=0.006)


def test_the_report_shows_what_the_runs_stored_and_so_does_its_export(fgnn, output_dir, tmp_path):
    assert fgnn(SWEEP).status == 0
    found, runs = tables(output_dir), load_results(output_dir).sort_values(["beta", "seed"])
    nodes = load_nodes(output_dir).merge(runs[["id", "beta"]])
    nodes = nodes[nodes.beta == 0.5].assign(right=lambda x: 100 * (x.prediction == x.label))
    low, one = runs[runs.beta == 0.5], runs[runs.beta == 1]

    assert nodes.right.mean() == mean(found["target accuracy"].iloc[0, 3])
    assert 100 * low.success_rate.mean() == mean(found["success rate"].iloc[0, 3])
    by_degree = found["target accuracy by degree"].set_index("degree").iloc[:, 3]
    assert nodes.right[nodes.degree.between(3, 5)].mean() == mean(by_degree["3–5"])
    assert low.certified_score.mean() == mean(found["certified accuracy"].score[0])
    gain = found["certified accuracy, fractional minus integer order"].score[0]
    assert low.certified_score.mean() - one.certified_score.mean() == mean(gain)
    beside = found["certificate and attack on the targets"].iloc[0]
    assert 100 * nodes.certified.mean() == mean(beside["certified (lower)"])
    assert nodes.right.mean() == mean(beside["attacked (upper bound)"])

    export = tmp_path / "runs.csv"
    assert fgnn("report", output_dir, "--out", export).status == 0
    again = tables(export)
    assert all(x.equals(again[title]) for title, x in found.items())
    assert len(load_nodes(export).merge(load_nodes(output_dir))) == 20
    figures = [x for x in blocks(export) if isinstance(x, Figure)]
    (margins,) = (x for x in figures if x.name.endswith("margins"))
    margins.draw(canvas := matplotlib.figure.Figure())
    drawn = [y for x in canvas.axes[0].collections for y in x.get_offsets().tolist()]
    assert sorted(drawn) == sorted(nodes[["clean_margin", "margin"]].to_numpy().tolist())


def test_an_order_is_compared_only_with_order_one_at_the_same_time():
    def run(beta, T, seed, score):
        names = {"dataset": "d", "protocol": "p", "attack": "none", "defense": "none", "model": "m"}
        config = {key: {"name": x} for key, x in names.items()}
        config |= {"seed": seed, "solver": {"beta": beta, "T": T}}
        origin = {"fingerprints": {"data": "", "split": ""}, "generated": False}
        record = {"config": config, "metrics": {"score": score}, "provenance": origin}
        return Run(format1.completed(record | {"status": "ok"}))

    runs = [run(0.5, 4, 0, 3), run(0.5, 4, 1, 5), run(1, 4, 0, 2), run(1, 4, 1, 2)]
    runs += [run(1, 8, 0, 90), run(0.5, 2, 0, 70)]
    (gain,) = against_order_one(measure(label_runs(runs), "score")).itertuples()
    assert (gain.mean, gain.n) == (2, 2)
    assert gain.margin == pytest.approx(12.706, abs=1e-3)  # Student's t, with one degree


def test_results_without_targets_have_no_rows():
    assert load_nodes(FORMAT1 / "saved").empty
