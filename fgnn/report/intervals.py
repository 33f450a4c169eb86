"""95% intervals for the difference between two cells."""

import math
import statistics
from collections import defaultdict
from dataclasses import dataclass

from fgnn.report.runs import Run
from fgnn.results.settings import SEEDS

_Seeds = tuple[object, ...]  # the model's seed, then the attack's and the split's


@dataclass(frozen=True)
class Difference:
    """`margin` is half the interval, and None for a single pair."""

    mean: float
    margin: float | None
    pairs: int
    graphs: int


def paired_difference(first: list[Run], second: list[Run], metric: str) -> Difference | None:
    """`first` − `second`, over the seeds that both finished, with Student's t interval.

    Runs on one attacked graph or split move together, so where there are several graphs, the mean
    of each is one observation. Those means share the models' seeds, and cannot show how much these
    matter: so the interval is never narrower than the one over the seeds' means.
    """
    ours, theirs = _by_seeds(first, metric), _by_seeds(second, metric)
    by_graph, by_seed = defaultdict(list), defaultdict(list)
    for seeds in ours.keys() & theirs.keys():
        by_seed[seeds[0]].append(ours[seeds] - theirs[seeds])
        by_graph[seeds[1:]].append(ours[seeds] - theirs[seeds])
    if not by_graph:
        return None
    means = [[statistics.fmean(x) for x in groups.values()] for groups in (by_graph, by_seed)]
    half = max((margin(each) for each in means if len(each) > 1), default=None)
    pairs = sum(map(len, by_graph.values()))
    return Difference(statistics.fmean(means[0]), half, pairs, len(by_graph))


def _by_seeds(runs: list[Run], metric: str) -> dict[_Seeds, float]:
    return {
        tuple(run.settings.get(key) for key in SEEDS): value
        for run in runs
        if (value := run.value(metric)) is not None
    }


def margin(values: list[float]) -> float:
    """Half the interval of their mean."""
    from scipy.special import stdtrit  # slow to import

    count = len(values)
    return float(stdtrit(count - 1, 0.975)) * statistics.stdev(values) / math.sqrt(count)
