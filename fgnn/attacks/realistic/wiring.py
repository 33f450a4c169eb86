"""The search for the targets to which injected nodes link. It takes no gradient of the victim."""

from dataclasses import dataclass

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

    def start(self) -> Answer:
        """Copies of real nodes, each of one class, at the targets that may turn to that class."""
        judge, clean = self.judge, self.judge.clean
        logits, pull = judge.clean_logits[judge.targets], self._pull(clean, PULL)
        classes, chosen = [], []
        for _ in range(self.nodes):
            gains, places = self._gains(logits, pull).topk(self.edges)
            best = int(gains.sum(1).argmax())
            logits[places[best], best] += pull[places[best]]
            classes.append(best)
            chosen.append(places[best])
        votes = multiply(clean.x, self.imitation.weight)
        models = (votes - votes.mean(1, keepdim=True)).argmax(0)[classes]
        x = with_more_rows(clean.x, clean.dense_x[models])
        return judge.ask(self._wired(x, judge.targets[torch.stack(chosen)]))

    def injection(self, graph: Graph) -> Injection:
        """The injected part of `graph`."""
        return Injection(rows_of(graph.x, self.injected), self._as_edges(self._neighbours(graph)))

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
        classes = ((x - judge.clean.dense_x.mean(0)) @ self.imitation.weight).argmax(1)
        chances = (gains / gains.max().clamp(min=1e-20) + 1e-3)[classes].square().log()
        if choosiness > 0.5:
            cosines = multiply(judge.clean.x, normalize(x).t().contiguous())[judge.targets].t()
            cosines = cosines / judge.clean.dense_x.norm(dim=1)[judge.targets].clamp(min=1e-20)
            chances += 2 * (cosines - cosines.mean()) / cosines.std().clamp(min=1e-6).nan_to_num(1)
        keys = chances.new_full((self.nodes, judge.clean.num_nodes), -torch.inf)
        keys[:, judge.targets] = chances - torch.empty_like(chances).exponential_().log()
        return keys.scatter(1, neighbours, -torch.inf).topk(count).indices

    def _pull(self, graph: Graph, strength: float) -> Tensor:
        """[targets]: how far a further edge may move their logits. It is less at a high degree."""
        degrees = graph.adjacency.pattern.indptr.diff()[self.judge.targets]
        return strength * self.judge.soft_harm.temperature / (degrees + 2).sqrt()

    def _gains(self, logits: Tensor, pull: Tensor) -> Tensor:
        """[classes, targets]: the harm that is gained if the logit of a wrong class rises so."""
        harm, gains = self.judge.harm, []
        for rival in range(logits.shape[1]):
            pulled = logits.clone()
            pulled[:, rival] += pull.masked_fill(self.judge.labels == rival, 0)
            gains.append(harm(pulled).masked_fill(self.judge.labels == rival, -1))
        return torch.sub(torch.stack(gains), harm(logits))

    def _wired(self, x: Features, neighbours: Tensor) -> Graph:
        """The graph of all nodes' features `x`, with edges to the `neighbours` [nodes, edges]."""
        injection = Injection(rows_of(x, self.injected), self._as_edges(neighbours))
        return inject(self.judge.clean, injection).with_features(x)

    def _neighbours(self, graph: Graph) -> Tensor:
        source, target = graph.edge_index[:, graph.edge_index[0] >= self.judge.clean.num_nodes]
        return target[source.argsort(stable=True)].view(self.nodes, self.edges)

    def _as_edges(self, neighbours: Tensor) -> Tensor:
        new = torch.arange(self.nodes, device=neighbours.device).repeat_interleave(self.edges)
        return torch.stack([new, neighbours.flatten()])
