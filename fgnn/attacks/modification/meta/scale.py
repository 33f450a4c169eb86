"""Features on a scale at which Metattack's surrogate learns, as its learning rate is fixed."""

import torch
from torch import Tensor

from fgnn.graph import Features, SparseMatrix
from fgnn.graph.features import dense

# The root mean square length of a node's features: 0.2 on Pubmed, 4.3 on Cora, 5.6 on Citeseer.
SHORTEST, USUAL, LONGEST = 0.1, 4.0, 6.0


def at_usual_scale(x: Features) -> Features:
    """`x` itself if it is binary or of a usual length, and else with its columns in like units.

    A linear model can undo any factor of a column, so that changes only how well it trains. A
    column without zeros also loses its mean, which would drown the rest.
    """
    values = x.values if isinstance(x, SparseMatrix) else dense(x)
    if ((values == 0) | (values == 1)).all() or SHORTEST <= _length(values, x) <= LONGEST:
        return x
    if isinstance(x, SparseMatrix) and x.pattern.col.bincount().max() < x.shape[0]:
        squares = x.pattern.col.bincount(values.double().square(), x.shape[1])
        counts = x.pattern.col.bincount(minlength=x.shape[1])
        scaled = (values / (squares / counts).sqrt()[x.pattern.col]).nan_to_num(0)
        return x.with_values((scaled * USUAL / _length(scaled, x)).to(x.dtype))
    values = dense(x).double()
    is_shifted = (values != 0).all(0) & (values != values[0]).any(0)
    values = values - torch.where(is_shifted, values.mean(0), 0)
    scaled = (values / (values.square().sum(0) / values.count_nonzero(0)).sqrt()).nan_to_num(0)
    return (scaled * USUAL / _length(scaled, x)).to(x.dtype)


def halved(x: Features) -> Features:
    return x.with_values(x.values / 2) if isinstance(x, SparseMatrix) else dense(x) / 2


def _length(values: Tensor, x: Features) -> float:
    return float((values.double().square().sum() / x.shape[0]).sqrt())
