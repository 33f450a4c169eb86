"""A local search that needs only the model's output on graphs with whole edges.

A flip acts on the nodes around its ends, and a query answers for all nodes at once. So one query
tries many flips, and each node's change of loss is credited to the flips that are near it.
"""

import torch
from torch import Tensor

from fgnn import kernels
from fgnn.attacks.modification.objective import Objective
from fgnn.console import progress
from fgnn.data.similarity import similarities
from fgnn.tasks.margins import margins

NODES_PER_TRIAL = 20  # a query tries one flip for so many nodes
PARTNERS = 32  # a new edge goes to the best of so many random nodes
DELETIONS = 0.15  # their share of the trials


class LocalSearch:
    """Swaps the flips that do least for new ones that do more, while that raises the loss.

    Args:
        objective: The model and its loss.
        keys: The flips to start from.
        budget: The most flips.
    """

    def __init__(self, objective: Objective, keys: Tensor, budget: int) -> None:
        self.objective, self.candidates, self.budget = objective, objective.candidates, budget
        self.trials = max(4, self.candidates.nodes // NODES_PER_TRIAL)
        self.keys, self.values = keys, torch.zeros(len(keys), device=keys.device)
        self.logits, self.losses = self._query(keys)

    @torch.no_grad()
    def run(self, rounds: int) -> Tensor:
        """The flips after so many `rounds` of three queries, the most useful first."""
        self._appraise_all()
        swaps = self.trials // 4
        with progress("Local search", rounds) as advance:
            for done in range(rounds):
                is_better = self._swap(swaps)
                swaps = min(swaps + 1, self.trials // 2) if is_better else max(1, swaps // 2)
                self._appraise(self._shuffled()[: self.trials])
                advance(done + 1, f"round {done + 1} of {rounds}")
        self._appraise_all()
        return self.keys[self.values.argsort(descending=True)]

    def _swap(self, most: int) -> bool:
        tried = self._proposals()
        gains = self._credit(tried, self._query(torch.cat([self.keys, tried]))[1] - self.losses)
        vacant = self.budget - len(self.keys)
        gains, best = gains.topk(min(max(most, min(vacant, self.trials // 2)), len(gains)))
        keys, values = torch.cat([self.keys, tried[best]]), torch.cat([self.values, gains])
        values, kept = values.topk(min(self.budget, len(values)))
        logits, losses = self._query(keys[kept])
        if is_better := bool(losses.sum() > self.losses.sum()):
            self.keys, self.values, self.logits, self.losses = keys[kept], values, logits, losses
        return is_better

    def _appraise(self, places: Tensor) -> None:
        """Find what the flips in these `places` are worth, by leaving them out."""
        others = torch.ones_like(self.keys, dtype=torch.bool).index_fill(0, places, False)
        lost = self.losses - self._query(self.keys[others])[1]
        self.values[places] = self._credit(self.keys[places], lost)

    def _appraise_all(self) -> None:
        for places in self._shuffled().split(self.trials):
            self._appraise(places)

    def _shuffled(self) -> Tensor:
        return torch.randperm(len(self.keys), device=self.keys.device)

    @torch.no_grad()
    def _query(self, keys: Tensor) -> tuple[Tensor, Tensor]:
        """The logits [nodes, classes] after these flips, and each node's loss, or 0."""
        logits, nodes = self.objective.logits(self.candidates.flipped(keys)), self.objective.nodes
        losses = self.objective.loss.of_nodes(logits[nodes]).nan_to_num(-1)
        return logits, losses.new_zeros(len(logits)).index_put((nodes,), losses)

    def _credit(self, keys: Tensor, changes: Tensor) -> Tensor:
        """[keys]: each node's change is shared among the flips by its nearness to them in Â²."""
        ends, matrix = self.candidates.pairs(keys), self.candidates.graph.normalised

        def spread(x: Tensor) -> Tensor:
            return (x + kernels.aggregate(matrix, kernels.aggregate(matrix, x[:, None]))[:, 0]) / 2

        nearness = spread(ends.flatten().bincount(minlength=len(changes)).to(changes))
        return spread((changes / nearness).nan_to_num(0, 0, 0))[ends].sum(0)

    def _proposals(self) -> Tensor:
        """Flips at targets that are still right, but only just."""
        objective, graph = self.objective, self.candidates.graph
        margin = margins(self.logits[objective.nodes], objective.loss.labels)
        slope = 1 - (margin / objective.loss.temperature / 2).tanh().square()
        chances = (slope.nan_to_num(0) + 1e-3) * ((margin > 0) + 0.1)
        chosen = chances.multinomial(self.trials, replacement=True)
        nodes, labels = objective.nodes[chosen], objective.loss.labels[chosen]
        partners = self._partners(nodes, labels)
        degrees = graph.adjacency.pattern.indptr.diff()[nodes]
        kind, place = (torch.rand(len(nodes), device=nodes.device) for _ in range(2))
        deleting = (kind < DELETIONS) & (degrees > 0)
        edges = graph.adjacency.pattern.indptr[nodes] + (place * degrees).long()
        partners[deleting] = graph.adjacency.pattern.col[edges[deleting]]
        pairs = torch.stack([partners, nodes])
        pairs = pairs.where(deleting, self.candidates.either_way(pairs))  # it may read both ways
        keys: Tensor = self.candidates.keys(pairs).unique()
        return keys[~torch.isin(keys, self.keys)]

    def _partners(self, nodes: Tensor, labels: Tensor) -> Tensor:
        """For each node, one that pulls it to its best rival class. Half are alike in features."""
        drawn = torch.randint(self.candidates.nodes, (len(nodes), PARTNERS), device=nodes.device)
        rivals = self.logits[nodes].scatter(1, labels[:, None], -torch.inf).argmax(1)
        pull = self.logits[drawn, rivals[:, None]] - self.logits[drawn, labels[:, None]]
        pull = pull / (self.candidates.graph.count_neighbours()[drawn] + 2).sqrt()
        half = len(nodes) // 2
        pairs = torch.stack([nodes[:half].repeat_interleave(PARTNERS), drawn[:half].flatten()])
        alike = similarities(self.candidates.x, pairs, "cosine").view(half, PARTNERS)
        is_unlike = alike < alike.topk(PARTNERS // 6).values[:, -1:]
        pull[:half] = pull[:half].masked_fill(is_unlike, -torch.inf)
        return drawn.gather(1, pull.argmax(1, keepdim=True))[:, 0]
