"""The ensembles on features and injection, beside PGD under the same constraints.

    python -m benchmarks.realistic cora gnnguard

The baselines keep the loss of `features`, or the loss and the random edges of `pgd_gia`. Each of
their steps is taken within the ensemble's constraints, and the same threat model checks them.
"""

import os
import sys
import tempfile
import time
from dataclasses import dataclass

import torch

import fgnn
from fgnn.attacks import BitFlips, WorstInjection, WorstShift, feature_attack
from fgnn.attacks.injection.attack import add_nodes, draw_neighbours, no_injection
from fgnn.attacks.injection.objective import Objective
from fgnn.attacks.losses import MarginLoss
from fgnn.attacks.masking import feature_gradient
from fgnn.attacks.realistic.spaces import BitSpace, BoxSpace, ColumnSpace
from fgnn.attacks.surrogate import seeded_torch
from fgnn.defenses import GNNGuard, Jaccard
from fgnn.models import GCN
from fgnn.threats.encoding import Bits
from fgnn.threats.features import FlippedBits, NewRows
from fgnn.threats.injection import Injection

DEFENSES = {"none": None, "jaccard": Jaccard(), "gnnguard": GNNGuard()}


def pgd(space, x, gradient, steps, rng):
    """The last of so many steps, of falling size."""
    with seeded_torch(rng):
        for step in range(steps):
            size = x.new_full((len(x), 1), (1 - step / steps) ** 2)
            x = space.step(torch.arange(len(x)), x, gradient(x), size)
    return x


def features_by_pgd(attack, target, space, rng):
    victim, clean, nodes = attack.attacked_model(target, rng), target.graph, attack.targets(target)
    with victim.frozen():
        loss = MarginLoss(victim.logits(clean, nodes), target.labels[nodes], target.task)

        def gradient(x):
            graph = clean.with_features(clean.dense_x.index_copy(0, nodes, x))
            return feature_gradient(victim, graph, nodes, lambda logits: loss(logits[nodes]))

        return pgd(space, clean.dense_x[nodes], gradient, 20, rng)


@dataclass(frozen=True, kw_only=True)
class PGDBits(BitFlips):
    def __call__(self, target, rng):
        code, nodes = self.threat_model(target).code, self.targets(target)
        clean = code.decode(target.graph.dense_x[nodes])
        x = features_by_pgd(self, target, BitSpace(code, clean, 0, self.flips), rng)
        row, column = (code.decode(x) != clean).nonzero().t()
        return FlippedBits(torch.stack([nodes[row], column]))


@dataclass(frozen=True, kw_only=True)
class PGDShift(WorstShift):
    def __call__(self, target, rng):
        space = BoxSpace(*self.threat_model(target).bounds())
        return NewRows(features_by_pgd(self, target, space, rng))


@dataclass(frozen=True, kw_only=True)
class PGDNodes(WorstInjection):
    def __call__(self, target, rng):
        victim, clean, nodes = self.attacked_model(target, rng), target.graph, self.targets(target)
        like, x = self.threat_model(target).like, clean.dense_x[: self.nodes]
        space = ColumnSpace(like)
        if isinstance(like, Bits):
            space = BitSpace(like, torch.zeros_like(x, dtype=torch.bool), like.fewest, like.most)
        with victim.frozen():
            nodes = nodes[victim.logits(clean, nodes).argmax(1) == target.labels[nodes]]
            neighbours = draw_neighbours(nodes, self.nodes, self.edges, rng)
            start = add_nodes(no_injection(clean), x, neighbours)
            losses = Objective(victim, clean, nodes, rng, 0, target.labels[nodes]).loss_fn(start)

            def gradient(x):
                x = x.clone().requires_grad_()
                return torch.autograd.grad(losses(x).of_targets.mean(), x)[0]

            return Injection(pgd(space, x, gradient, 100, rng), start.edges)


def main(dataset="cora", defense="none"):
    data, options = fgnn.load_dataset(dataset), {"defense": DEFENSES[defense], "device": "cpu"}
    is_binary = isinstance(feature_attack(fgnn.Graph.from_edges(data.x, data.edge_index)), BitFlips)
    on_features = (PGDBits(), BitFlips()) if is_binary else (PGDShift(), WorstShift())
    fgnn.attack(GCN, data, BitFlips(flips=0) if is_binary else WorstShift(radius=0), **options)
    for attack in (*on_features, PGDNodes(), WorstInjection()):
        start = time.process_time()
        result = fgnn.attack(GCN, data, attack, **options)
        members = {x: round(100 * y, 1) for x, y in result.perturbation.get("members", {}).items()}
        print(
            f"{type(attack).__name__}: {result.metric} {result.clean_score:.1%} to "
            f"{result.score:.1%} in {time.process_time() - start:.1f} s",
            members,
            list(result.perturbation.get("flags", {})),
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["FGNN_CACHE"]:
        main(*sys.argv[1:])
