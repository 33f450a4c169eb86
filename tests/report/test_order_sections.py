"""The sections on the bound, on Figure 2 and on a learned order."""

import math

import pytest
from scipy.special import erfcx

from fgnn.report.document import Note, blocks_of
from fgnn.report.sections import make_report
from fgnn.report.study import find_studies
from fgnn.results.collect import collect


@pytest.fixture
def measurement(record):
    """A model trained at order 0.6, whose edges move it 10·`scale` times as far as its features."""

    def write(scale, seed=0):
        curves = {}
        for kind, factor in {"steepest": 1, "noise": 0.5, "edges": 10 * scale}.items():
            discrepancy = [factor * x for x in (2, 60, 4, 80)]
            columns = {
                "beta": [0.6, 0.6, 1, 1],
                "size": [0.01, 0.1, 0.01, 0.1],
                "lipschitz": [0.5, 0.5, 2, 2],
                "epsilon": [1, 10, 1, 10],
                "discrepancy": discrepancy,
                "relative_discrepancy": [x / 1000 for x in discrepancy],
                "log10_envelope": [3, 3, 4, 4],
                "log10_bound": [3, 4, 4, 5],
            }
            curves |= {f"bound/{kind}/{name}": values for name, values in columns.items()}
        record(0.8, metrics={"beta": 0.6}, curves=curves, protocol__name="bound", seed=seed)

    return write


def notes(output_dir):
    report = make_report(find_studies(*collect([output_dir])))
    return [str(block) for block in blocks_of(report) if isinstance(block, Note)]


def test_the_bound_is_summed_up_at_the_order_of_training(measurement, tables, plots, output_dir):
    measurement(1), measurement(2, seed=1)
    (table,) = (x for x in tables() if x.title.endswith("discrepancy and bound"))
    assert [row[4:] for row in table.rows] == [["2", "0.6", "0.5", "3", "2", "1", "30"]]
    assert notes(output_dir) == [
        "The bound holds in all 24 measurements, by 0.9 orders of magnitude or more.",  # 10⁴/1200
        "Theorem 3 needs L < 1, which fails in 12 of 24 measurements.",
    ]
    drawn = {name.rpartition("-")[2]: panels for name, panels in plots().items()}
    assert drawn["order"]["Edges, random"].lines[0].get_xydata().tolist() == [[0.6, 30], [1, 60]]
    assert list(drawn["order"]["The bound"].lines[0].get_ydata()) == [3, 4]
    assert list(drawn["size"]["Features, steepest"].lines[0].get_ydata()) == [0.002, 0.06]


def test_a_broken_bound_is_a_warning(measurement, output_dir):
    measurement(20)
    assert notes(output_dir)[0].startswith("Warning: The discrepancy exceeds the bound in 1 of 12")


def test_figure_2_passes_through_the_closed_forms(fgnn, plots):
    fgnn("run +sweeps=figure2 dataset.nodes=200 train.epochs=2 protocol.orders=[]")
    lines = plots()["figure2"]["T = 10"].lines
    for lipschitz, line in zip([0.1, 0.3, 0.5, 0.7, 0.9, 0.95], lines, strict=True):
        at = dict(line.get_xydata())
        assert at[1] == pytest.approx(math.exp(10 * lipschitz))
        assert at[0.5] == pytest.approx(erfcx(-lipschitz * math.sqrt(10)))


def test_a_learned_order_is_reported_at_the_best_epoch(record, tables, plots):
    record(0.8)
    for seed, best in enumerate([1, 2.0]):  # as pandas saves a column with a gap
        curves = {"beta": [0.5, 0.3, 0.1]}
        record(0.8, metrics={"best_epoch": best}, curves=curves, model__learn_beta=True, seed=seed)
    (table,) = (x for x in tables() if x.title.endswith("the learned order"))
    assert [row[3:] for row in table.rows] == [["0.40 ± 0.14 (n=2)"]]
    (panel,) = plots()["beta"].values()
    assert list(panel.lines[0].get_ydata()) == [0.5, 0.3, 0.1]
