"""Time one side's PR-BCD on a trained GCN, in a process of its own, and print one line of JSON.

python -m benchmarks.prbcd fgnn|pyg SEEDS OVERRIDE…

Both sides attack the same weights, know the test labels, and hold a block of the same size.
"""

import json
import statistics
import sys
import time
import warnings

import torch
from torch import Tensor, nn
from torch_geometric.nn import GCNConv

from benchmarks.memory import peak_megabytes
from fgnn.attacks import PRBCD
from fgnn.attacks.base import call_checked
from fgnn.attacks.target import Target
from fgnn.evaluation import runtime
from fgnn.experiment.config.composer import Composer
from fgnn.experiment.config.loader import Loader
from fgnn.experiment.run.job import Job
from fgnn.graph import Graph
from fgnn.models import GCN
from fgnn.tasks.examples import examples_of
from fgnn.threats.edges import apply_flips
from fgnn.training.loop import predict, train
from fgnn.training.victim import Victim


class PyGCopy(nn.Module):
    """A trained two-layer `GCN`, in PyG's layers."""

    def __init__(self, model: GCN) -> None:
        super().__init__()
        self.layers = nn.ModuleList(GCNConv(*x.linear.weight.shape) for x in model.layers)
        for theirs, ours in zip(self.layers, model.layers, strict=True):
            theirs.load_state_dict({"lin.weight": ours.linear.weight.t(), "bias": ours.bias})

    def forward(self, x: Tensor, edge_index: Tensor, edge_weight: Tensor | None = None) -> Tensor:
        first, second = self.layers
        return second(first(x, edge_index, edge_weight).relu(), edge_index, edge_weight)


def our_attack(attack: PRBCD, target: Target, seed: int) -> Graph:
    flips = call_checked(attack, target, seed)
    return apply_flips(target.graph, flips, attack.budget(target.graph))


def their_attack(attack: PRBCD, target: Target, seed: int) -> Graph:
    """With PyG's loss, the step size of its example, and four fifths of the steps resampled."""
    with warnings.catch_warnings(action="ignore"):  # the package calls itself experimental
        from torch_geometric.contrib.nn import PRBCDAttack

    torch.manual_seed(seed)
    graph, steps = target.graph.to(target.device), attack.iterations
    model = PyGCopy(target.victim.model).to(graph.device).requires_grad_(False)
    peer = PRBCDAttack(model, attack.block_size, steps, 4 * steps // 5, lr=2000, log=False)
    labels, nodes = (x.to(graph.device) for x in (target.labels, target.split.test))
    edges, _ = peer.attack(graph.dense_x, graph.edge_index, labels, attack.budget(graph), nodes)
    return Graph.from_edges(target.graph.x, edges.cpu())


def trained_gcn(job: Job, device: torch.device) -> GCN:
    data = job.dataset
    torch.manual_seed(0)
    model = GCN(data.graph.num_features, data.num_classes).to(device)
    examples = examples_of(data.graph.to(device), data.split, data.labels)
    train(model, *examples, job.recipe.training)
    return model


def main(side: str, seeds: str, *overrides: str) -> None:
    run = ["model=gcn", "attack=prbcd", "threads=1", *overrides]
    job = Job.prepare(Composer(Loader()).compose(run).config)
    data, device = job.dataset, runtime.choose_device(job.config["device"])
    runtime.keep_freed_memory()  # for both sides
    test, seconds, accuracies = data.split.test, [], []
    with runtime.configured(job.config, data.graph.num_nodes):
        model = trained_gcn(job, device)
        target = Target.of(data, with_test_labels=True, victim=Victim(model), device=device)
        for seed in range(int(seeds)):
            start = time.perf_counter()
            attacked = {"fgnn": our_attack, "pyg": their_attack}[side](job.attack, target, seed)
            seconds.append(time.perf_counter() - start)
            is_right = predict(model, attacked.to(device))[test] == data.labels[test]
            accuracies.append(is_right.float().mean().item())
    measured = {"seconds": statistics.median(seconds), "accuracy": statistics.mean(accuracies)}
    print(json.dumps(measured | {"peak": peak_megabytes()}))


if __name__ == "__main__":
    main(*sys.argv[1:])
