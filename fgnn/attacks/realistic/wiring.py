"""The search for the targets to which injected nodes link. It takes no gradient of the victim."""

from dataclasses import dataclass
from functools import cached_property, partial

import torch
from torch import Tensor
from torch.nn.functional import normalize

from fgnn.attacks.realistic.imitation import Imitation
from fgnn.attacks.realistic.judge import Answer, Judge
from fgnn.console import progress
from fgnn.graph import Features, Graph
from fgnn.graph.rows import rows_of, with_more_rows
from fgnn.models.layers import multiply
from fgnn.threats.injection import Injection, inject

PULL = 6  # the first guess of how far a new edge moves a lone node's logit, in temperatures
BATCHES = 32  # in which the first edges are chosen
GROUP, POOL = 64, 1024  # so many nodes draw new edges from so many targets
MOVING_SHARE = 3  # at most one in so many of a node's edges moves at once


@dataclass(frozen=True)
class WiringSearch:
    """For so many injected `nodes`, each with so many `edges` to the targets of the `judge`."""

    judge: Judge
    imitation: Imitation
    nodes: int
    edges: int

    @property
    def injected(self) -> Tensor:
        clean = self.judge.clean
        return clean.num_nodes + torch.arange(self.nodes, device=clean.device)

    @cached_property
    def _mean(self) -> Tensor:
        return self.judge.clean.dense_x.mean(0)

    def start(self, strength: float) -> Answer:
        """Copies of real nodes, each of one class, at the targets that may turn to that class.

        `strength` takes the place of `PULL`.
        """
        judge, clean = self.judge, self.judge.clean
        logits, pull = judge.clean_logits[judge.targets], self._pull(clean, strength)
        batch = min(-(-self.nodes // BATCHES), len(logits) // self.edges)
        classes, chosen = [], []
        for done in range(0, self.nodes, batch):
            count = min(batch, self.nodes - done)
            gains, places = self._gains(logits, pull).topk(count * self.edges)
            best = int(gains.sum(1).argmax())
            logits[places[best], best] += pull[places[best]]
            classes += [best] * count
            chosen.append(places[best].view(count, self.edges))
        votes = multiply(clean.x, self.imitation.weight)
        models = (votes - votes.mean(1, keepdim=True)).argmax(0)[classes]
        x = with_more_rows(clean.x, clean.dense_x[models])
        return judge.ask(self._wired(x, judge.targets[torch.cat(chosen)]))

    def rewire(self, answer: Answer, rounds: int) -> Answer:
        """In each round every node tries some new edges in place of its least useful ones.

        One query shows what each has gained or lost, and a second confirms the best of them.
        """
        with progress("Wiring", rounds) as advance:
            for done in range(rounds):
                count = 1 + int(torch.randint(max(1, self.edges // MOVING_SHARE), ()))
                answer = self._round(self.judge.refreshed(answer), count)
                advance(done + 1, f"round {done + 1} of {rounds}")
        return answer

    def _round(self, answer: Answer, count: int) -> Answer:
        if not (count := min(count, len(self.judge.targets) - self.edges)):
            return answer
        x, neighbours = answer.graph.x, self._least_useful_first(answer)
        old, rest = neighbours[:, :count], neighbours[:, count:]
        new = self._proposals(answer, neighbours, count)
        tried = self.judge.ask(self._wired(x, torch.cat([new, rest], 1)))
        ends = torch.cat([old, new], 1)
        changes = (tried.harm - answer.harm)[: self.judge.clean.num_nodes]
        values = self.imitation.credit(self.judge.clean, ends.flatten(), changes).view_as(ends)
        values[:, :count] *= -1  # an old edge is worth what was lost without it
        best = ends.gather(1, values.topk(count).indices)
        kept = self.judge.ask(self._wired(x, torch.cat([best, rest], 1)))
        return max(answer, kept, tried, key=lambda x: x.total)

    def _least_useful_first(self, answer: Answer) -> Tensor:
        """[nodes, edges]: the neighbours by the harm that each edge has done them, with noise."""
        judge, neighbours = self.judge, self._neighbours(answer.graph)
        done = answer.harm.clone()
        done[judge.targets] -= judge.harm(judge.clean_logits[judge.targets])
        shares = done[neighbours] / neighbours.flatten().bincount()[neighbours]
        noise = 2 * torch.rand_like(shares[:, :1]) * torch.rand_like(shares)
        return neighbours.gather(1, (shares + shares.mean().abs() * noise).argsort(1))

    def _proposals(self, answer: Answer, neighbours: Tensor, count: int) -> Tensor:
        """[nodes, count]: other targets that each node may turn, at times only those like it."""
        judge, x = self.judge, rows_of(answer.graph.x, self.injected)
        strength, choosiness = torch.rand(2).tolist()
        pull = self._pull(answer.graph, PULL * 4 ** (2 * strength - 1))
        gains = self._gains(answer.logits[judge.targets], pull).clamp(min=0)
        # The features' mean says nothing of their class.
        classes = ((x - self._mean) @ self.imitation.weight).argmax(1)
        chances = (gains / gains.max().clamp(min=1e-20) + 1e-3).square()
        groups = zip(*(part.split(GROUP) for part in (x, classes, neighbours)), strict=True)
        draw = partial(self._draw, chances, count=count, alike=choosiness > 0.5)
        return torch.cat([draw(*group) for group in groups])

    def _draw(
        self, chances: Tensor, x: Tensor, classes: Tensor, taken: Tensor, count: int, alike: bool
    ) -> Tensor:
        """[group, count]: targets for a group of nodes, from one pool, so that time stays linear.

        Args:
            chances: [classes, targets]: each target's, for a node of each class.
            x: [group, features]: the nodes' features.
            classes: [group]: their classes.
            taken: [group, edges]: their neighbours so far.
            count: How many each node gets.
            alike: Whether a target's chance also grows with its cosine with the node.
        """
        clean, size = self.judge.clean, min(chances.shape[1], max(POOL, 2 * self.edges))
        places = chances[classes.unique()].amax(0).multinomial(size)
        pool, keys = self.judge.targets[places], chances[:, places][classes].log()
        if alike:
            cosines = normalize(x) @ normalize(clean.dense_x[pool]).t()
            keys += 2 * (cosines - cosines.mean()) / cosines.std().clamp(min=1e-6)
        keys -= torch.empty_like(keys).exponential_().log()  # so the largest are a sample
        offsets = clean.num_nodes * torch.arange(len(x), device=x.device)[:, None]
        is_taken = torch.isin(offsets + pool, offsets + taken)
        return pool[keys.masked_fill(is_taken, -torch.inf).topk(count).indices]

    def _pull(self, graph: Graph, strength: float) -> Tensor:
        """[targets]: how far a further edge may move their logits. It is less at a high degree."""
        degrees: Tensor = graph.adjacency.pattern.indptr.diff()[self.judge.targets]
        return strength * self.judge.soft_harm.temperature / (degrees + 2).sqrt()

    def _gains(self, logits: Tensor, pull: Tensor) -> Tensor:
        """[classes, targets]: the harm that is gained if the logit of a wrong class rises so."""
        harm, gains = self.judge.harm, []
        for rival in range(logits.shape[1]):
            pulled = logits.clone()
            pulled[:, rival] += pull.masked_fill(self.judge.labels == rival, 0)
            gains.append(harm(pulled).masked_fill(self.judge.labels == rival, -1))
        return torch.stack(gains) - harm(logits)

    def _wired(self, x: Features, neighbours: Tensor) -> Graph:
        """The graph of all nodes' features `x`, with edges to the `neighbours` [nodes, edges]."""
        new = torch.arange(self.nodes, device=neighbours.device).repeat_interleave(self.edges)
        injection = Injection(rows_of(x, self.injected), torch.stack([new, neighbours.flatten()]))
        return inject(self.judge.clean, injection).with_features(x)

    def _neighbours(self, graph: Graph) -> Tensor:
        edges = graph.edge_index[:, graph.edge_index[0] >= self.judge.clean.num_nodes]
        return edges[1, edges[0].argsort(stable=True)].view(self.nodes, self.edges)
