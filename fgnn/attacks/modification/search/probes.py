"""The queries of a search, from flips to the attacked nodes' logits on the host."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fgnn.attacks.modification.candidates import Candidates
from fgnn.attacks.modification.search.moves import Stakes
from fgnn.data.similarity import similarities
from fgnn.errors import DivergedError
from fgnn.foreign import seeded
from fgnn.models.changes import Edges
from fgnn.models.probes import is_same
from fgnn.models.queries import Queries
from fgnn.tasks import Task
from fgnn.tasks.margins import are_probabilities, logarithm
from fgnn.training.victim import Victim

ALIKE, COMPARED = 8, 64  # each node's most alike, among so many random others
CLEAN_DRAWS = 32  # of a random victim
NORMAL = torch.special.ndtri((torch.arange(8) + 0.5) / 8)  # quantiles


@dataclass(frozen=True, eq=False)
class State:
    """The graph after some flips, and the model's answer on it.

    Attributes:
        flips: [2, flips].
        edges: The graph.
        logits: [all nodes, classes].
        attacked: Those of the attacked nodes.
        score: The task's, on those.
    """

    flips: np.ndarray
    edges: Edges
    logits: np.ndarray
    attacked: np.ndarray
    score: float

    @property
    def links(self) -> tuple[np.ndarray, np.ndarray]:
        """Where each node's neighbours begin, and the neighbours."""
        return self.edges.links


class Prober:
    """Queries a victim about the attacked `nodes`, which are to lose their `labels`.

    Args:
        victim: Frozen, and without an edge mask.
        candidates: The pairs that may be flipped, and the clean graph.
        nodes: [attacked nodes].
        labels: [attacked nodes].
        task: Whose score is attacked.
        draws: For a victim that answers at random, of how many answers a query is the mean.

    Attributes:
        is_random: Whether its answer depends on what it draws.
        passes: How many graphs the model has been given.
    """

    def __init__(
        self,
        victim: Victim,
        candidates: Candidates,
        nodes: Tensor,
        labels: Tensor,
        task: Task,
        draws: int = 1,
    ) -> None:
        self.candidates, self.task, self._draws = candidates, task, draws
        self.nodes, self.labels = nodes.cpu().numpy(), labels.cpu().numpy()
        self.places = np.full(candidates.nodes, -1)
        self.places[self.nodes] = np.arange(len(nodes))
        self.passes, self._wanted = 0, nodes.to(candidates.device)
        self._queries = Queries(victim if victim.defense else victim.model, candidates.graph)
        self.clean = Edges.of(candidates.graph, candidates.new_weight)
        first, second = map(self._clean_outputs, range(2))
        self._gives_probabilities = are_probabilities(first)
        self.is_random = draws > 1 or not is_same(first, second)
        self._seed, self._mean = 0, self._logits(first)
        self._luck, self._spread = np.zeros_like(self._mean), 0.0
        if self.is_random:
            drawn = np.stack([self._logits(self._clean_outputs(x)) for x in range(CLEAN_DRAWS)])
            attacked = torch.from_numpy(drawn[:, self.nodes])
            spread = torch.stack([task.margins(x, labels.cpu()) for x in attacked]).std(0)
            self._mean, self._spread = drawn.mean(0), float(spread.median())
        self._harm = task.harm(torch.from_numpy(self._mean[self.nodes]), labels.cpu())

    def redraw(self, seed: int) -> None:
        """Let a random victim draw anew, and then the same in each query, so that they compare.

        What those draws do to its answer on the clean graph is taken off every answer.
        """
        if self.is_random:
            self._seed = seed
            self._luck = self._answers(self._queries.on, [self.clean])[0] - self._mean

    def state(self, flips: np.ndarray) -> State:
        """After the `flips` [2, flips]."""
        edges = self.clean.flipped(flips)
        logits = self._answers(self._queries.on, [edges])[0] - self._luck
        attacked = logits[self.nodes]
        score = self.task.score(torch.from_numpy(attacked), torch.from_numpy(self.labels))
        return State(np.ascontiguousarray(flips), edges, logits, attacked, score)

    def after(self, state: State, flips: list[np.ndarray]) -> list[np.ndarray]:
        """The attacked nodes' logits, if `state` gets each of these further `flips` [2, flips]."""
        answers = self._answers(lambda x: self._queries.after(state.edges, x, self._wanted), flips)
        return [x - self._luck[self.nodes] for x in answers] if self.is_random else answers

    def stakes(self, state: State, hope: float) -> Stakes:
        """What the attacked nodes are worth around `state`."""
        steps, weights = self._harm.steps(torch.from_numpy(state.attacked))
        if self.is_random and steps.shape[1] == 1:  # a node is lost in a share of the draws
            steps = steps + self._spread * NORMAL
        arrays = steps.contiguous().numpy(), weights.numpy()
        return Stakes(self.places, self.labels, *arrays, float(self._harm.temperature), hope)

    @cached_property
    def alike(self) -> np.ndarray:
        """[all nodes, `ALIKE`]: for each, some others with alike features."""
        n, device = self.candidates.nodes, self.candidates.device
        with seeded(0):
            others = torch.randint(n, (COMPARED, n), device=device)
        pairs = (torch.stack([torch.arange(n, device=device), x]) for x in others)
        cosines = torch.stack([similarities(self.candidates.x, x, "cosine") for x in pairs])
        return others.gather(0, cosines.topk(ALIKE, 0).indices).t().contiguous().cpu().numpy()

    def _clean_outputs(self, seed: int) -> Tensor:
        self.passes += 1
        with seeded(seed):
            (outputs,) = self._queries.on([self.clean])
        return outputs

    def _answers(
        self, ask: Callable[[list[Any]], Iterable[Tensor]], questions: list[Any]
    ) -> list[np.ndarray]:
        self.passes += self._draws * len(questions)
        if not self.is_random:
            return list(map(self._logits, ask(questions)))

        def answer(question: Any, draw: int) -> np.ndarray:
            with seeded(self._seed + draw):
                (outputs,) = ask([question])
            return self._logits(outputs)

        return [np.mean([answer(x, draw) for draw in range(self._draws)], 0) for x in questions]

    def _logits(self, outputs: Tensor) -> np.ndarray:
        logits = (logarithm(outputs) if self._gives_probabilities else outputs).cpu().double()
        if not np.isfinite(found := logits.contiguous().numpy()).all():
            raise DivergedError("The model's output is not finite under the attack.")
        return found
