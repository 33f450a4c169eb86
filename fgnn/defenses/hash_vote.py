"""Hash and vote: a certificate for graph classifiers that has no probability of error."""

from dataclasses import dataclass

from torch import nn

from fgnn.defenses.base import Defense
from fgnn.errors import check_integer
from fgnn.models.voting import Voting


@dataclass(frozen=True)
class HashVote(Defense):
    """GNNCert's division of the edges (Xia et al., 2024), for any graph classifier.

    A hash of its ends' numbers puts each edge into a bucket. The model answers once for each
    bucket, with all nodes and only those edges, and the majority decides. A flip changes one
    bucket, so a lead of 2r votes withstands any r flips, as long as the nodes keep their numbers.

    Attributes:
        buckets: T. More of them certify more flips, and leave fewer edges in each.
    """

    tasks = ("graphs",)

    buckets: int = 30

    def __post_init__(self) -> None:
        check_integer("buckets", self.buckets, 2, 1000)

    def wrap(self, model: nn.Module) -> nn.Module:
        return Voting(model, self.buckets)
