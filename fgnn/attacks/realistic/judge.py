"""The real defended model, as a search over features asks it."""

from dataclasses import dataclass
from statistics import fmean

import torch
from torch import Tensor

from fgnn.attacks.masking import feature_gradient
from fgnn.errors import DivergedError
from fgnn.foreign import seeded
from fgnn.graph import Graph
from fgnn.graph.features import Extended
from fgnn.graph.rows import rows_of
from fgnn.models.probes import is_same
from fgnn.tasks import Task
from fgnn.tasks.margins import as_logits
from fgnn.training.victim import Victim

AVERAGED_DRAWS, SCORING_DRAWS = 4, 8  # of a model that answers at random
SHARPNESS = 4  # an exact search need not feel a node from as far off as a gradient must


@dataclass(frozen=True, eq=False)
class Answer:
    """A `graph`, the `logits` [nodes, classes] on it, and each node's `harm`, or 0."""

    graph: Graph
    logits: Tensor
    harm: Tensor
    total: float


class Judge:
    """Asks the `victim` behind its real defence, and says what harm its answers show.

    A model that answers at random meets the same draw until `refreshed`, so that its answers
    compare. None of these draws is one on which a protocol scores it.

    Args:
        victim: The attacked model.
        clean: The graph before the attack, on the victim's device.
        targets: The attacked nodes.
        labels: Their classes. By default the clean predictions.
        task: Gives the harm and the score.
    """

    def __init__(
        self, victim: Victim, clean: Graph, targets: Tensor, labels: Tensor | None, task: Task
    ) -> None:
        self.clean, self.targets, self.task = clean, targets, task
        self._asked, self._scored = victim.copy().freeze(), victim.copy()
        self._asked.seed, self._scored.seed = None, _new_seed()
        self._repeats = AVERAGED_DRAWS if self._scored.is_random(clean) else 1
        self._draw = _new_seed()
        other = self.logits(clean)
        self._draw = _new_seed()
        self.clean_logits = self.logits(clean)
        self.is_random = not is_same(other, self.clean_logits)
        reference = self.clean_logits[targets]
        self.labels = task.guessed_labels(reference) if labels is None else labels.to(clean.device)
        self.soft_harm = task.harm(reference, self.labels)
        self.harm = task.harm(reference / (1 if self.is_random else SHARPNESS), self.labels)

    def logits(self, graph: Graph) -> Tensor:
        # Under no_grad a smoothed model would repeat one set of draws for ever.
        with seeded(self._draw), torch.enable_grad():
            draws = [as_logits(self._asked.logits(graph).detach()) for _ in range(self._repeats)]
        if not (logits := torch.stack(draws).mean(0)).isfinite().all():
            raise DivergedError("The model's output is not finite under the attack.")
        return logits

    def ask(self, graph: Graph) -> Answer:
        logits = self.logits(graph)
        harm = logits.new_zeros(len(logits))
        harm[self.targets] = self.harm(logits[self.targets])
        return Answer(graph, logits, harm, float(harm.sum()))

    def refreshed(self, answer: Answer) -> Answer:
        """The `answer` under a new draw, so that a search does not fit the noise of one."""
        if not self.is_random:
            return answer
        self._draw = _new_seed()
        return self.ask(answer.graph)

    def score(self, graph: Graph) -> float:
        """The task's score of the attacked nodes, found as a protocol finds it."""
        # In the protocol's form, or a cosine that lies on a filter's threshold may round otherwise.
        if graph.num_nodes > (count := self.clean.num_nodes):
            added = rows_of(graph.x, torch.arange(count, graph.num_nodes, device=graph.device))
            graph = graph.with_features(Extended(self.clean.x, added))
        targets, labels = self.targets.cpu(), self.labels.cpu()
        draws = range(SCORING_DRAWS if self._scored.is_random(self.clean) else 1)
        return fmean(
            self.task.score(self._scored.outputs(graph, x)[targets], labels) for x in draws
        )

    def slopes(self, answer: Answer) -> Tensor:
        """[nodes, classes]: the gradient of the harm for the logits of the `answer`."""
        with torch.enable_grad():
            logits = answer.logits.clone().requires_grad_()
            return torch.autograd.grad(self.soft_harm(logits[self.targets]).sum(), logits)[0]

    def gradient(self, searched: Victim, nodes: Tensor, answer: Answer) -> Tensor:
        """[nodes, features]: the harm's gradient for the features of `nodes`, in `searched`."""

        def harm(logits: Tensor) -> Tensor:
            return self.soft_harm(as_logits(logits[self.targets])).sum()

        return feature_gradient(searched, answer.graph, nodes, harm)


def _new_seed() -> int:
    return int(torch.randint(2**62, ()))
