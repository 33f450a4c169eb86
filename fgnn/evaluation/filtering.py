"""A defence's change of one run's graphs: made once, timed, and watched for having no effect."""

import time
from collections.abc import Iterator

import torch

from fgnn import seeds
from fgnn.defenses import Compose
from fgnn.foreign import seeded
from fgnn.graph import Graph
from fgnn.graph.fingerprint import graph_tensors
from fgnn.training.recipe import Recipe


class Filter:
    """Called with a graph, it returns what `Victim.defend` would for a victim of that `recipe`."""

    def __init__(self, recipe: Recipe) -> None:
        self._seed = seeds.derive("defense", recipe.seed)
        self._filters = [x for x in recipe.defense.defenses if x.has("transform")]
        self._filtered: dict[Graph, Graph] = {}
        self._effective: set[int] = set()  # by their places among the filters
        self._seconds = 0.0

    def __call__(self, graph: Graph) -> Graph:
        if self._filters and graph not in self._filtered:
            start = time.perf_counter()
            with seeded(self._seed), torch.no_grad():
                self._filtered[graph] = self._one_by_one(graph)
            self._seconds += time.perf_counter() - start
        return self._filtered.get(graph, graph)

    @property
    def metrics(self) -> dict[str, float]:
        return {"defense_seconds": self._seconds} if self._filters else {}

    def warnings(self) -> Iterator[str]:
        """About the graphs so far."""
        for place, defense in enumerate(self._filters):
            if place not in self._effective:
                yield (
                    f"{type(defense).__name__} deleted no edge and changed nothing else, so the "
                    "model got the same graph as without it. Check its settings."
                )
        if any(x.pairs.numel() and not _has_edges(y) for x, y in self._filtered.items()):
            yield "The defence deleted every edge, so the model sees only the features."

    def _one_by_one(self, graph: Graph) -> Graph:
        for place, defense in enumerate(self._filters):
            given, graph = graph, Compose([defense]).transform(graph)
            if graph is not given and not _is_same(given, graph):
                self._effective.add(place)
        return graph


def _is_same(first: Graph, second: Graph) -> bool:
    tensors = zip(graph_tensors(first), graph_tensors(second), strict=False)
    return first.operator is second.operator and all(a.equal(b) for a, b in tensors)


def _has_edges(graph: Graph) -> bool:
    return graph.operator is not None or bool(graph.adjacency.values.any())
