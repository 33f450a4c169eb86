"""A graph classifier's vote over disjoint parts of the edges, and the flips that it withstands."""

import torch
from torch import Tensor, nn
from torch.nn.functional import one_hot

from fgnn.graph import Graph, Graphs
from fgnn.models.adapter import adapted, unwrapped
from fgnn.models.base import Wrapper, logits_of, loss_of, rows
from fgnn.models.pooled import GraphClassifier

_PRIME = 2**31 - 1


def bucket_of(pairs: Tensor, buckets: int) -> Tensor:
    """That of each of the node `pairs` [2, ...], by their numbers within a graph, in any order."""
    low, high = pairs.aminmax(dim=0)
    mixed = (high * (high + 1) // 2 + low) % _PRIME
    for factor in (1_597_334_677, 1_103_515_245):
        mixed = (mixed * factor + 12_345) % _PRIME
        mixed = mixed ^ (mixed >> 15)
    return mixed % buckets


def in_bucket(graphs: Graphs, chosen: Tensor, buckets: int) -> Graphs:
    """Each graph with all its nodes, and only the edges of its `chosen` [graphs] bucket."""
    owners = graphs.batch[graphs.edge_index[0]]
    return graphs.keep(bucket_of(graphs.edge_index - graphs.ptr[owners], buckets) == chosen[owners])


def ballots(logits: Tensor) -> Tensor:
    """[..., classes] → [..., 2, classes]: a bucket's vote, and its probabilities."""
    vote = one_hot(logits.argmax(-1), logits.shape[-1]).to(logits.dtype)
    return torch.stack([vote, logits.softmax(-1)], -2)


def shares(totals: Tensor, buckets: int) -> Tensor:
    """[..., classes]: the output for the sums [..., 2, classes] of the `ballots`.

    It is each class's share of the votes, less a little for each lower class, so that a tie goes to
    the lower. Still less is added for its mean probability, which changes no answer and guides an
    attack.
    """
    (votes, probabilities), classes = totals.unbind(-2), totals.shape[-1]
    rank = torch.arange(classes, device=totals.device)
    return (votes + (probabilities / (2 * buckets) - rank) / (2 * classes)) / buckets


def radii(votes: Tensor) -> Tensor:
    """[graphs]: how many flips cannot change the winner c of the `votes` [graphs, classes].

    A flip changes one bucket, so r = ⌊(n_c − max_{c′≠c}(n_c′ + [c′ < c])) / 2⌋.
    """
    winners = votes.argmax(1, keepdim=True)
    rivals = votes + (torch.arange(votes.shape[1], device=votes.device) < winners)
    return (votes.amax(1) - rivals.scatter(1, winners, -1).amax(1)) // 2


class Voting(GraphClassifier, Wrapper):  # type: ignore[misc]
    """A graph classifier `model` that answers once for each of so many `buckets`, and then votes.

    In training, each graph is seen with the edges of one random bucket.
    """

    def __init__(self, model: nn.Module, buckets: int) -> None:
        super().__init__()
        self.model, self.buckets, self.training = adapted(model), buckets, model.training

    def logits(self, graph: Graph, nodes: Tensor | None = None) -> Tensor:
        if self.training:
            return logits_of(self.model, self._drawn(graph), nodes)
        return rows(shares(self.tally(graph), self.buckets), nodes)

    def loss(self, graph: Graph, nodes: Tensor, labels: Tensor) -> Tensor:
        return loss_of(self.model, self._drawn(graph), nodes, labels)

    def tally(self, graphs: Graph) -> Tensor:
        """[graphs, 2, classes]: the sum of the `ballots` of all buckets."""
        assert isinstance(graphs, Graphs)
        chosen = torch.arange(self.buckets, device=graphs.device)[:, None].expand(
            -1, graphs.num_items
        )
        parts = (in_bucket(graphs, x, self.buckets) for x in chosen)
        return torch.stack([ballots(logits_of(self.model, x)) for x in parts]).sum(0)

    def diagnostics(self) -> dict[str, Tensor]:
        return self.model.diagnostics()

    def _drawn(self, graphs: Graph) -> Graphs:
        assert isinstance(graphs, Graphs)
        chosen = torch.randint(self.buckets, (graphs.num_items,))
        return in_bucket(graphs, chosen.to(graphs.device), self.buckets)


def voting_part(model: nn.Module) -> Voting | None:
    """`model`, or the module in its adapter, if that votes."""
    return module if isinstance(module := unwrapped(model), Voting) else None
