"""PyG's block attack, fitted to fgnn's graphs, to weighted edges and to filters."""

import math
import warnings
from collections.abc import Iterator

import torch
from torch import Tensor

from fgnn.attacks.losses import MarginLoss
from fgnn.attacks.modification.flips import no_pairs, pair_keys
from fgnn.attacks.victim import Victim
from fgnn.console import progress
from fgnn.graph import Graph

with warnings.catch_warnings():
    warnings.filterwarnings("ignore", ".*experimental code")
    from torch_geometric.contrib.nn import PRBCDAttack

# The clean edges take up to this share of each block. Drawn among all pairs, they would hardly
# ever come up, and nothing would be deleted.
EDGE_SHARE = 0.1
# An amount never falls below this, as in PyG.
FLOOR = 1e-7


class BlockAttack(PRBCDAttack):  # type: ignore[misc]
    """PyG does the ascent, the projection, the early stopping and the final sampling.

    This class draws the blocks and runs the model. The search stays on the CPU. Behind a filter,
    the attack starts from the filtered graph, and only pairs that pass the filter are candidates.
    """

    def __init__(
        self, victim: Victim, clean: Graph, block_size: int, steps: int, lr: float
    ) -> None:
        super().__init__(victim.model, block_size, steps, max(1, 4 * steps // 5), lr=lr, log=False)
        self.edge_mask, self.victim = victim.edge_mask, Victim(victim.model)
        kept = self._passes_filter(clean, clean.pairs)
        self.clean = Graph.undirected(clean.x, clean.pairs[:, kept], clean.pair_weights[kept])
        self.x = clean.x.to(victim.device)

    def flips(self, targets: Tensor, budget: int) -> Tensor:
        """[2, flips]: at most `budget` pairs whose flips mislead the victim on `targets`."""
        self.targets = targets
        self.margin = MarginLoss(self._forward(None, self.clean.pairs, self.clean.pair_weights))
        self.metric = lambda logits, labels, nodes: self.margin(logits)
        self._sample_random_block()
        if (budget := min(budget, len(self.current_block))) == 0:
            return no_pairs()
        nodes = torch.empty(self.clean.num_nodes, 0)  # PyG reads only their number and device
        pairs: Tensor = self.attack(nodes, self.clean.pairs, self.margin.labels, budget)[1]
        return pairs

    def _prepare(self, budget: int) -> Iterator[int]:
        self.best_metric = -math.inf
        with progress("PR-BCD", self.epochs) as advance:
            for step in range(self.epochs):
                yield step
                advance(step + 1, f"iteration {step + 1} of {self.epochs}")

    def _sample_random_block(self, budget: int = 0) -> None:
        self._refill(torch.empty(0, dtype=torch.long), torch.empty(0))

    def _resample_random_block(self, budget: int) -> None:
        """Keep the pairs whose amounts have grown, up to half a block, and draw the rest anew."""
        grown = int((self.block_edge_weight > FLOOR).sum())
        count = min(max(grown, budget), self.block_size // 2, len(self.current_block))
        amounts, kept = self.block_edge_weight.topk(count, sorted=False)
        self._refill(self.current_block[kept], amounts)

    def _refill(self, keys: Tensor, amounts: Tensor) -> None:
        n, vacant = self.clean.num_nodes, self.block_size - len(keys)
        edges = torch.randperm(self.clean.pairs.shape[1])[: int(EDGE_SHARE * vacant)]
        others = torch.randint(n, (2, vacant - len(edges)))
        others = others[:, (others[0] != others[1]) & self._passes_filter(self.clean, others)]
        drawn = pair_keys(torch.cat([self.clean.pairs[:, edges], others], dim=1), n)
        self.current_block, places = torch.cat([keys, drawn]).unique(return_inverse=True)
        self.block_edge_index = torch.stack([self.current_block // n, self.current_block % n])
        self.block_edge_weight = torch.full((len(self.current_block),), FLOOR)
        self.block_edge_weight[places[: len(keys)]] = amounts

    def _passes_filter(self, graph: Graph, pairs: Tensor) -> Tensor:
        everything = torch.ones(pairs.shape[1], dtype=torch.bool)
        return everything if self.edge_mask is None else self.edge_mask(graph.x, pairs)

    def _get_modified_adj(
        self, edge_index: Tensor, edge_weight: Tensor, block: Tensor, amounts: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Undirected pairs and their weights: p for a new edge, and w(1 − p) for an old one."""
        if not amounts.requires_grad:  # a sample is being scored, and most of its amounts are 0
            block, amounts = block[:, amounts > 0], amounts[amounts > 0]
        n, weights = self.clean.num_nodes, self.clean.pair_weights
        keys, old = pair_keys(block, n), pair_keys(self.clean.pairs, n)
        places = torch.searchsorted(old, keys)
        is_old = torch.cat([old, old.new_full((1,), -1)])[places] == keys
        removed = torch.zeros_like(weights).index_put((places[is_old],), amounts[is_old])
        pairs = torch.cat([self.clean.pairs, block[:, ~is_old]], dim=1)
        return pairs, torch.cat([weights * (1 - removed), amounts[~is_old]])

    def _forward(self, x: object, pairs: Tensor, weights: Tensor) -> Tensor:
        """The targets' logits."""
        device = self.victim.device
        graph = Graph.undirected(self.x, pairs.to(device), weights.to(device))
        return self.victim.logits(graph, self.targets.to(device)).cpu()

    def _forward_and_gradient(
        self, x: object, labels: Tensor, nodes: None
    ) -> tuple[Tensor, Tensor]:
        """A model that never reads the edges has the gradient 0."""
        amounts = self.block_edge_weight.requires_grad_()
        graph = self._get_modified_adj(
            self.edge_index, self.edge_weight, self.block_edge_index, amounts
        )
        loss = self.margin(self._forward(x, *graph)) + 0 * amounts.sum()
        return loss, torch.autograd.grad(loss, amounts)[0]
