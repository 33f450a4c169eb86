"""The worst case over an ensemble of injections whose nodes look like real ones."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from fgnn.attacks.injection.attack import BYTES_PER_EDGE
from fgnn.attacks.realistic.ensemble import BYTES_PER_FEATURE, FeatureEnsemble, Plan
from fgnn.attacks.realistic.imitation import imitate
from fgnn.attacks.realistic.judge import Answer, Judge
from fgnn.attacks.realistic.search import FeatureSearch, Gradient
from fgnn.attacks.realistic.spaces import BitSpace, ColumnSpace, Space
from fgnn.attacks.realistic.wiring import PULL, WiringSearch
from fgnn.attacks.target import CPU, Target
from fgnn.errors import check_integer
from fgnn.graph.features import feature_box
from fgnn.graph.rows import rows_of
from fgnn.limits import require_memory
from fgnn.threats.encoding import Bits, encoding_of
from fgnn.threats.injection import Injection, NodeInjection

TURNS = 3  # how often a member goes from the features to the wiring


@dataclass(frozen=True, kw_only=True)
class WorstInjection(FeatureEnsemble):
    """An ensemble that adds nodes, and searches their features and their edges in turn.

    A new node looks like a real one. Binary features stay binary, with as many ones as real nodes
    may have. Others stay within each column's values, with no more nonzero ones than a real node.
    The result and the other settings are those of `BitFlips`.

    Attributes:
        nodes: The number of new nodes.
        edges: The most edges of each, all to attacked nodes.
    """

    memory_advice = "Lower `nodes` or `edges`"

    nodes: int = 20
    edges: int = 20

    def __post_init__(self) -> None:
        super().__post_init__()
        check_integer("nodes", self.nodes)
        check_integer("edges", self.edges)

    def resolve_settings(self, target: Target) -> dict[str, Any]:
        count, width = target.graph.x.shape
        each = BYTES_PER_FEATURE * width + BYTES_PER_EDGE * min(self.edges, count)
        require_memory(self.nodes * each, f"nodes={self.nodes:,}", "fewer nodes", target.device)
        return super().resolve_settings(target)

    def threat_model(self, target: Target) -> NodeInjection:
        like = encoding_of(target.graph.dense_x)
        low, high = feature_box(target.graph.x)
        if isinstance(like, Bits) and like.norm:  # a row's values follow from its count of ones
            low, high = 0, 1
        return NodeInjection(self.nodes, self.edges, self.targets(target), (low, high), like=like)

    def plan(self, judge: Judge, target: Target) -> Plan:
        edges = min(self.edges, len(judge.targets))
        wiring = WiringSearch(judge, imitate(judge), self.nodes, edges)
        search = FeatureSearch(judge, wiring.imitation, self._space(judge), wiring.injected)
        # Weak nodes must share their targets, and strong ones spread out.
        starts = map(wiring.start, (PULL / 3, PULL, 3 * PULL))
        start = max(starts, key=lambda x: search.ascend(x, search.imitated_gradient, 1).total)
        if isinstance(search.space, ColumnSpace):
            start = _moderate(search, search.space, start)

        def climb(gradient: Gradient) -> Answer:
            answer = start
            for turn in range(TURNS):
                answer = search.ascend(answer, gradient, self._share(0.15), 0.5**turn)
                answer = wiring.rewire(answer, self._share(0.25))
            return answer

        def finish(answer: Answer) -> Answer:
            for _ in range(TURNS):
                answer = search.refine(answer, self._share(0.75))
                answer = wiring.rewire(answer, self._share(0.75))
            return answer

        return Plan(search, start, climb, finish)

    def __call__(self, target: Target, rng: np.random.Generator) -> Injection:
        worst, notes = self.worst(target, rng)
        graph, count = worst.to(CPU), target.graph.num_nodes
        new, old = graph.edge_index[:, graph.edge_index[0] >= count]
        features = rows_of(graph.x, torch.arange(count, graph.num_nodes))
        return Injection(features, torch.stack([new - count, old]), notes)

    def _share(self, share: float) -> int:
        """The steps in each turn of a search that takes this `share` of the rounds."""
        return max(1, round(share * self.rounds / TURNS))

    def _space(self, judge: Judge) -> Space:
        like = encoding_of(judge.clean.dense_x)
        if not isinstance(like, Bits):
            return ColumnSpace(like)
        blank = like.on.new_zeros(self.nodes, len(like.on), dtype=torch.bool)
        return BitSpace(like, blank, like.fewest, like.most)


def _moderate(search: FeatureSearch, space: ColumnSpace, start: Answer) -> Answer:
    """The best of the `start`, and of nodes that aim at harm but are no longer than real ones."""
    x = rows_of(start.graph.x, search.nodes)
    places = torch.arange(len(x), device=x.device)
    corner = space.step(places, x, search.imitated_gradient(start), torch.ones_like(x[:, :1]))
    tried = space.moderated(corner, search.judge.clean.dense_x)
    return max(start, *(search.moved(start, search.nodes, x) for x in tried), key=lambda x: x.total)
