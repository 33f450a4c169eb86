import os
from pathlib import Path

import pandas as pd
import pytest

from fgnn.analysis.rauc import MLP_ACCURACY, rauc

FOLDER = Path(os.environ.get("FGNN_DATA", "")) / "mujkanovic"


@pytest.mark.parametrize(
    ("curves", "area"),
    [
        ([{0: 1}], 0.15 * 0.4),
        ([{0: 0.5, 0.1: 0.4}], 0),
        ([{0: 0.8, 0.15: 0.5}], 0.1 * 0.2 / 2),  # it meets the MLP at 0.1
        ([{0.05: 0.7, 0: 0.8}], 0.05 * 0.15 + 0.1 * 0.1),  # the last value is held
        ([{0: 0.8, 0.05: 0.7, 0.1: 0.9}], 0.05 * 0.15 + 0.1 * 0.1),  # a rise is ignored
        ([{0: 0.8, 0.3: 0.6}], 0.15 * 0.15),  # nothing counts beyond 0.15
        ([{0: 0.8, 0.05: 0.7}, {0: 0.8, 0.15: 0.6}], 0.05 * 0.15 + 0.025 * 0.1 + 0.075 * 0.05),
    ],
)
def test_closed_forms(curves, area):
    assert rauc(map(pd.Series, curves), 0.6) == pytest.approx(area / (0.15 * 0.4), abs=1e-7)


@pytest.mark.real_data
@pytest.mark.skipif(not FOLDER.is_dir(), reason="FGNN_DATA lacks the published curves")
def test_the_published_curves_give_the_published_areas():
    keys = ["threat", "dataset", "model"]
    published = pd.read_csv(FOLDER / "rauc.csv").query("scope == 'global'").set_index(keys).area
    curves = pd.read_csv(FOLDER / "envelopes.csv", index_col="budget").groupby([*keys, "split"])
    areas = pd.Series({key: rauc([x.accuracy], MLP_ACCURACY[key[1]]) for key, x in curves})
    means = areas.groupby(level=[0, 1, 2]).mean()
    assert len(published) == 66
    # The stored curves are resampled, in steps of 0.25%.
    assert means.to_dict() == pytest.approx(published.to_dict(), abs=5e-4)
