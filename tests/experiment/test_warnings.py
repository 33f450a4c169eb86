"""Warnings that come from what the data holds, and from what a defence or a model did with it."""

import numpy as np
import pytest
import scipy.sparse as sp

import fgnn as package
from fgnn import models
from fgnn.data.leaks import telltale_feature
from fgnn.defenses import Jaccard
from fgnn.models import probes

RNG = np.random.default_rng(0)
Y, NOISE = np.arange(90) % 3, RNG.random((90, 4))
QUICK = "model=gcn train.epochs=2 kernels=portable"


@pytest.mark.parametrize(
    ("column", "is_leak"),
    [
        (Y, True),
        (np.array([7, -2, 3])[Y], True),
        (Y == 2, True),
        (np.where(np.arange(90) == 0, 1, Y), True),
        (Y + NOISE[:, 0], True),
        (Y + 3 * NOISE[:, 0], False),
        (np.full(90, 0.1), False),
        (np.arange(90) == 4, False),
    ],
)
def test_a_feature_that_gives_the_label_away_is_found(column, is_leak):
    x = sp.csr_array(np.c_[NOISE, column])
    assert telltale_feature(x, Y) == (4 if is_leak else None)
    assert telltale_feature(x, np.where(np.arange(90) < 9, Y, -1)) is None


@pytest.fixture
def run(fgnn, tmp_path):
    """Any two nodes share the feature `size`, and only some have `member`."""
    rows = (f"{i},{i % 2},{1 + i % 7},{int(i % 3 == 0)},{i % 2}\n" for i in range(30))
    (tmp_path / "nodes.csv").write_text("id,label,size,member,outcome\n" + "".join(rows))
    (tmp_path / "edges.csv").write_text("".join(f"{i},{i + 1}\n" for i in range(29)))
    return lambda more: fgnn(f"run dataset=files dataset.path={tmp_path} {QUICK} {more}")


def test_a_leak_is_named_in_the_result(run):
    (warning,) = run("").result["warnings"]
    assert "The feature 'outcome' gives the label away" in warning


@pytest.mark.parametrize(
    ("defense", "warning"),
    [
        ("jaccard", "Jaccard deleted no edge"),
        ("jaccard+svd defense.svd.rank=3", "Jaccard deleted no edge"),
        ("jaccard defense.threshold=0.6", None),
        ("jaccard defense.similarity=cosine defense.threshold=1 dataset.scale=columns", "every"),
    ],
)
def test_a_filter_is_judged_by_what_it_did(defense, warning, run):
    warnings = run(f"dataset.skip_columns=[outcome] defense={defense}").result["warnings"]
    assert [warning in x for x in warnings] == [True] * bool(warning)


def test_training_in_python_warns_too():
    data = package.load_dataset("synthetic", nodes=60)
    data.generated, data.x[:, 5] = None, data.y.float()
    with pytest.warns(UserWarning, match="feature 5 gives|deleted no edge") as caught:
        package.train(models.GCN, data, defense=Jaccard(threshold=0), epochs=1)
    assert len([x for x in caught if x.category is UserWarning]) == 2


@pytest.mark.parametrize(
    "name", "GCN GAT GraphSAGE RGCN STSparseGCN GRAND GraphBel GraphCON".split()
)
def test_fgnn_s_own_models_need_no_warning_of_ignored_weights(name, small):
    kind = getattr(models, name)
    solver = [package.Solver(1, 3, 1)] * issubclass(kind, models.ContinuousModel)
    uneven = small.graph.with_weights(1.0 + small.graph.edge_index.sum(0) % 3)
    assert probes.tells_apart(kind(128, 4, *solver), small.graph, uneven)
