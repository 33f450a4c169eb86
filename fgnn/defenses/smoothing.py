"""Sparse randomised smoothing: any model's majority vote over noisy copies of the graph."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from fgnn.console import progress
from fgnn.defenses.base import Defense
from fgnn.defenses.noise import EdgeNoise, new_seed
from fgnn.errors import (
    DivergedError,
    NotApplicableError,
    SettingError,
    check_choice,
    check_integer,
    check_number,
)
from fgnn.graph import Graph
from fgnn.limits import require_memory
from fgnn.models import logits_of
from fgnn.models.adapter import Adapter, adapted
from fgnn.models.base import Wrapper, loss_of
from fgnn.models.votes import ATTACK_DRAWS, averaged_draws
from fgnn.tasks.margins import as_logits

MOST_ADDED = 0.001  # the default p_add of Bojchevski et al., whose graphs are as large as Cora
ADDED_PER_EDGE = 0.65  # a little more than that adds there
BYTES_PER_EDGE = 300  # of a noisy copy, with the model's messages


@dataclass(frozen=True)
class Smoothing(Defense):
    """Sparse randomised smoothing (Bojchevski et al., 2020, arXiv 2008.12952), of the edges.

    The model trains on one noisy copy of the graph an epoch, and predicts by majority vote. A run
    then certifies each prediction against added and deleted edges, on fresh copies:

        model = fgnn.train(net, data, defense=Smoothing(p_delete=0.4))
        fgnn.api.certify(model, data).table

    Attributes:
        p_add: The probability with which the noise links two nodes. By default 0.001, but on a
            large sparse graph only so much that it adds 0.65 edges for each that there is.
        p_delete: That with which it deletes an edge.
        samples: The noisy copies for the certificate. More of them can certify larger changes.
        votes: Those for a prediction.
        alpha: The probability with which one node's certificate may be wrong.
        multiclass: Whether a class must only beat the runner-up, or else keep half of the votes.
    """

    p_add: float | None = None
    p_delete: float = 0.4
    samples: int = 10_000
    votes: int = 100
    alpha: float = 0.01
    multiclass: bool = False

    def __post_init__(self) -> None:
        check_number("p_add", self.noise.p_add, 0, 1, below=True)
        check_number("p_delete", self.p_delete, 0, 1, below=True)
        if not 0 < self.noise.p_add + self.p_delete < 1:
            raise SettingError(
                f"p_add={self.noise.p_add} and p_delete={self.p_delete} must have a sum above 0, "
                "or there is no noise, and below 1, or nothing is left of the graph."
            )
        check_integer("samples", self.samples, 1)
        check_integer("votes", self.votes, 1)
        check_number("alpha", self.alpha, 0, 0.5, above=True)
        check_choice("multiclass", self.multiclass, (True, False))
        if self.samples <= (least := math.floor(-math.log2(self.alpha))):
            raise SettingError(
                f"samples={self.samples} can certify nothing at alpha={self.alpha}, even if all "
                f"agree. Give more than {least}; 1,000 or more are usual."
            )

    @property
    def noise(self) -> EdgeNoise:
        return EdgeNoise(MOST_ADDED if self.p_add is None else self.p_add, self.p_delete)

    def resolve_settings(self, clean: Graph) -> dict[str, Any]:
        if self.p_add is not None:
            return {}
        pairs = max(1, math.comb(clean.num_nodes, 2))
        share = ADDED_PER_EDGE * max(1, clean.pairs.shape[1]) / pairs
        return {"p_add": min(MOST_ADDED, float(f"{share:.2g}"))}

    def check(self, graph: Graph) -> None:
        graph.require_undirected("Smoothing()", "Leave it out")
        if graph.is_weighted:
            raise NotApplicableError(
                "Smoothing() needs a graph without edge weights: its noise cannot bring back a "
                "deleted edge's weight, so the certificate would not hold. Load the graph with "
                "weights=ignore, or leave out data.edge_weight."
            )
        added = self.noise.p_add * graph.num_nodes**2
        what = f"p_add={self.noise.p_add}, which adds {added / 2:,.0f} edges to each copy,"
        require_memory(int(BYTES_PER_EDGE * added), what, "a lower `p_add`")

    def wrap(self, model: nn.Module) -> nn.Module:
        return Smoothed(model, self)


class Smoothed(Wrapper):
    """A `model` under the noise of its `settings`.

    In evaluation mode its output is each class's share of the votes. Training sees one noisy copy.
    An attack gets the logarithm of the mean softmax over a few copies, which has a gradient.
    """

    def __init__(self, model: nn.Module, settings: Smoothing) -> None:
        super().__init__()
        # Each copy is another graph, so a user's module must forget its caches between them.
        self.model, self.settings = adapted(model), settings
        self.training = model.training

    def logits(self, graph: Graph, nodes: Tensor | None = None) -> Tensor:
        if self.training:
            return logits_of(self.model, self._noisy(graph), nodes)
        if draws := averaged_draws.get() or self.relaxed * ATTACK_DRAWS:
            return self._mean(graph, nodes, draws)
        votes = self.count_votes(graph, self.settings.votes, nodes)
        return votes.to(graph.x.dtype) / self.settings.votes

    def loss(self, graph: Graph, nodes: Tensor, labels: Tensor) -> Tensor:
        return loss_of(self.model, self._noisy(graph), nodes, labels)

    @torch.no_grad()
    def count_votes(self, graph: Graph, samples: int, nodes: Tensor | None = None) -> Tensor:
        """[nodes, classes]: how often the model predicts each class on so many noisy copies."""
        # They load Numba, which a run without this defence may not need.
        from fgnn.models.changes import Edges
        from fgnn.models.queries import Queries

        # Drawn first, or a model that sets PyTorch's seed would meet one copy again and again.
        seeds, votes = [new_seed() for _ in range(samples)], None
        copies = (Edges.of(self.settings.noise.sample(graph, seed), 1.0) for seed in seeds)
        with progress("Smoothing", samples) as advance:
            for done, logits in enumerate(Queries(self.model, graph).on(copies, nodes), 1):
                best, classes = logits.max(1, keepdim=True)
                if not best.isfinite().all():  # NaN would pass for a vote
                    raise DivergedError("The model's output is not finite on a noisy graph.")
                votes = torch.zeros_like(logits, dtype=torch.long) if votes is None else votes
                votes.scatter_add_(1, classes, torch.ones_like(classes))
                advance(done, f"sample {done:,} of {samples:,}")
        assert votes is not None
        return votes

    def diagnostics(self) -> dict[str, Tensor]:
        return self.model.diagnostics()

    def growth(self, graph: Graph) -> float | None:
        return self.model.growth(self._noisy(graph))

    def _noisy(self, graph: Graph) -> Graph:
        return self.settings.noise.sample(graph, new_seed())

    def _mean(self, graph: Graph, nodes: Tensor | None, draws: int) -> Tensor:
        """Gradients see fresh noise. Values see the same until the next seeding, to compare."""
        seed = torch.initial_seed() % 2**62 if self.relaxed else 0
        seed = new_seed() if torch.is_grad_enabled() else seed
        copies = (self.settings.noise.sample(graph, seed, draw, draws) for draw in range(draws))
        outputs = [as_logits(logits_of(self.model, copy, nodes)).log_softmax(1) for copy in copies]
        return torch.stack(outputs).logsumexp(0) - math.log(draws)


def smoothed_part(model: nn.Module) -> Smoothed | None:
    """`model`, or the module in its adapter, if that is smoothed."""
    module = model.module if isinstance(model, Adapter) else model
    return module if isinstance(module, Smoothed) else None
