"""Find a feature that gives the label away, and so makes every model look robust."""

import numpy as np
import scipy.sparse as sp

MIN_NODES = 20  # among fewer labelled ones, chance can do it
MIN_EXPLAINED = 0.9


def telltale_feature(x: sp.csr_array, labels: np.ndarray) -> int | None:
    """The feature that is all but a copy of the label, if there is one.

    The candidate is the feature of whose variance the classes explain the largest share (η²). It
    is a copy if that share is 90%, or if its values put each class in a range of its own.

    Args:
        x: The features, [nodes, features].
        labels: [nodes]: each node's class, or a negative number for none.
    """
    labelled = np.flatnonzero(labels >= 0)
    _, y, sizes = np.unique(labels[labelled], return_inverse=True, return_counts=True)
    if len(y) < max(MIN_NODES, 5 * len(sizes)):
        return None
    x = x[labelled].astype(float)
    class_sums = sp.csr_array((sizes[y] ** -0.5, (y, np.arange(len(y))))) @ x
    centre, squares = x.sum(0) ** 2 / len(y), x.power(2).sum(0)
    # A constant explains nothing, and neither does a word that only a few nodes have.
    varies = (squares - centre > 1e-9 * squares) & ((x != 0).sum(0) >= MIN_NODES // 2)
    explained = varies * (class_sums.power(2).sum(0) - centre) / (squares - centre + ~varies)
    best = int(explained.argmax())
    by_class = np.split(x[:, [best]].toarray()[y.argsort()], sizes.cumsum()[:-1])
    low, high = np.array(sorted((values.min(), values.max()) for values in by_class)).T
    is_copy = explained[best] >= MIN_EXPLAINED or (low[1:] > high[:-1]).all()
    return best if varies[best] and is_copy else None
