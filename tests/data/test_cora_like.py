"""The quickstart's graph has Cora's statistics."""

import numpy as np
import pytest

from fgnn.data import cora_like, published
from fgnn.data.matrices import to_scipy

CORA = {"mean degree": 4.08, "median degree": 3, "homophily": 0.804, "largest class": 0.292}
CORA |= {"vocabulary": 1433, "words": 18.3}
CORA |= {"shared inside a class": 1.41, "shared between classes": 1.01}


def statistics(dataset):
    x, y = to_scipy(dataset.graph.x), dataset.labels.numpy()
    degrees, (first, second) = dataset.graph.count_neighbours().numpy(), dataset.graph.pairs.numpy()
    shared, same = (x @ x.T).toarray(), y[:, None] == y
    return {
        "mean degree": degrees.mean(),
        "median degree": np.median(degrees),
        "homophily": np.mean(y[first] == y[second]),
        "largest class": np.bincount(y).max() / len(y),
        "vocabulary": x.shape[1],
        "words": x.sum() / len(y),
        "shared inside a class": shared[np.triu(same, 1)].mean(),
        "shared between classes": shared[~same].mean(),
    }


@pytest.mark.real_data
def test_these_are_coras():
    assert statistics(published.load("cora")) == pytest.approx(CORA, rel=0.005)


@pytest.mark.parametrize("seed", [0, 1])
def test_the_generated_graph_has_them(seed):
    assert statistics(cora_like.generate(graph_seed=seed)) == pytest.approx(CORA, rel=0.1)
