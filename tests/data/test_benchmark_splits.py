import os
from pathlib import Path

import numpy as np
import pytest

from fgnn.data import published

SEEDS = 1234, 2021, 1309, 4242, 1998


@pytest.mark.real_data
@pytest.mark.parametrize(("ours", "theirs"), [("cora", "cora_ml"), ("citeseer", "citeseer")])
def test_the_recipe_gives_the_test_sets_in_which_the_published_targets_lie(ours, theirs):
    path = Path(os.environ["FGNN_DATA"], "mujkanovic", "splits.npz")
    if not path.exists():
        pytest.skip("FGNN_DATA lacks the benchmark's splits")
    with np.load(path) as stored:
        for number, seed in enumerate(SEEDS):
            for part, nodes in vars(published.load(ours, seed, "mujkanovic").split).items():
                assert nodes.tolist() == sorted(stored[f"{theirs}/splits/{number}/{part}"])


def test_the_recipe_needs_a_seed(fgnn):
    finished = fgnn("run dataset=cora dataset.split_method=mujkanovic")
    assert finished.status != 0
    assert "give dataset.split_seed=1234" in finished.err
