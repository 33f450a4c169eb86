"""A search over the targets' real-valued features by queries alone, one column at a time.

A model that bins its features answers in steps, which neither a gradient nor a linear imitation
sees. A search that moves many columns at once cannot tell which of them has helped.
"""

from collections.abc import Iterator

import torch
from torch import Tensor

from fgnn.attacks.realistic.judge import Answer
from fgnn.attacks.realistic.search import FeatureSearch
from fgnn.attacks.realistic.spaces import BoxSpace
from fgnn.console import progress
from fgnn.graph.rows import rows_of

PASSES = 4  # the most over all columns
WORTHWHILE = 0.05  # of all the harm done so far: what a block must add, for the next to be tried


def sweep(search: FeatureSearch, box: BoxSpace, answer: Answer, size: int) -> Answer:
    """Try the columns in blocks of at most that `size`, for as long as it pays.

    In the first pass each value goes to its farther bound, and in later ones anywhere between.
    """
    judge = search.judge
    clean = judge.ask(judge.clean).total
    for is_first, columns in _blocks(box, size):
        swept = answer
        with progress("Columns", len(columns)) as advance:
            for done, column in enumerate(columns, 1):
                x = rows_of(swept.graph.x, search.nodes).clone()
                value, low, high = x[:, column], box.low[:, column], box.high[:, column]
                farther = low.where(value - low > high - value, high)
                between = low.lerp(high, torch.rand_like(low)).clamp(low, high)
                x[:, column] = farther if is_first else between
                swept = _where_margin_falls(search, judge.refreshed(swept), x)
                advance(done, f"column {done} of {len(columns)}")
        before = judge.ask(answer.graph)  # a random model has had other draws since
        answer = max(before, swept, key=lambda x: x.total)
        if answer.total - before.total <= WORTHWHILE * (answer.total - clean):
            break
    return answer


def _blocks(box: BoxSpace, size: int) -> Iterator[tuple[bool, list[int]]]:
    """The columns that can move, in a random order, and whether this is their first pass."""
    movable = (box.low < box.high).any(0).nonzero()[:, 0].cpu()
    for done in range(PASSES):
        for columns in movable[torch.randperm(len(movable))].split(size):
            yield done == 0, columns.tolist()


def _where_margin_falls(search: FeatureSearch, answer: Answer, x: Tensor) -> Answer:
    """Each target goes by its own margin: the harm neglects one that many columns must turn."""
    judge, nodes = search.judge, search.nodes
    tried = search.moved(answer, nodes, x)
    before, after = (judge.task.margins(y.logits[nodes], judge.labels) for y in (answer, tried))
    falls = after < before
    return search.moved(answer, nodes[falls], x[falls]) if falls.any() else answer
