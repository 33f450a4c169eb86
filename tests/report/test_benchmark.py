import pytest

# The published curve of GCN on Cora, under poisoning.
THEIRS = {0: 0.8482, 0.025: 0.7471, 0.05: 0.6687, 0.1: 0.529, 0.15: 0.356}


@pytest.fixture
def measured(record):
    def write(curve, split=1234, **changes):
        changes |= {"dataset__split_method": "mujkanovic", "dataset__split_seed": split}
        changes |= {"attack__name": "worst_case", "attack__knows_labels": True}
        changes = {"model__name": "gcn"} | changes
        return [record(x, attack__rate=rate, **changes) for rate, x in curve.items()]

    return write


def test_a_partly_finished_sweep_is_set_beside_the_published_figures(measured, sweep, tables):
    measured({0: 0.85, 0.05: 0.75})
    measured({0: 0.83, 0.05: 0.73}, split=2021)
    lost = measured({0: 0.84, 0.05: 0.5, 0.1: 0.4}, split=1309)[1:]
    measured({0: 0.78}, defense__name="svd")
    measured({0: 0.8, 0.1: 0.7}, model__name="gat")
    sweep("benchmark")  # the hint comes from the shipped file
    for path in lost:
        path.unlink()
    table = tables()[0]
    assert table.header[2:6] == ["clean", "5%", "10%", "RAUC"]
    gat, ours, theirs, gap, svd, their_svd, _ = table.rows
    assert gat[1] == "GAT"
    # (0.05 · 0.14 + 0.1 · 0.09) / (0.15 · 0.35)
    assert ours[2:] == ["84.0 (n=3)", "74.0 (n=2)", "–", "0.305 (n=2)", "0.305", "0, 5%, held"]
    assert theirs[1:6] == ["published", "84.8", "66.9", "52.9", "0.095"]
    assert gap[1:6] == ["difference", "-0.8", "+7.1", "–", "+0.210"]
    assert svd[1:] == ["GCN + svd", "78.0 (n=1)", *"–––––"]
    assert "another SVD" in their_svd[1]
    assert table.notes[-1] == "2 of the 10 runs have no result."
    assert any(note.startswith("held") for note in table.notes)


def test_the_published_curve_differs_from_itself_only_by_its_few_budgets(measured, sweep, tables):
    measured(THEIRS)
    sweep("benchmark")
    ours, _, gap = tables()[0].rows
    assert ours[-1] == "0, 2.5, 5, 10, 15%"
    assert gap[2:7] + gap[8:9] == ["+0.0"] * 5 + ["+0.000"]
    assert float(gap[7]) > 0


def test_another_split_is_not_compared(record, sweep, tables):
    record(0.7, model__name="gcn", dataset__split_seed=1234)
    sweep("benchmark")
    assert ["published" in table.title for table in tables()] == [False]
