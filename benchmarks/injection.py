"""PGD-GIA against plain PyG. As a command: the peak memory of the run with the given overrides."""

import os
import statistics
import sys
import tempfile

import numpy as np
import torch
from torch.nn.functional import cross_entropy
from torch_geometric.nn.models import GCN as PlainGCN

from benchmarks.epoch import median_seconds
from benchmarks.memory import peak_megabytes
from fgnn import cli
from fgnn.attacks import surrogate
from fgnn.attacks.injection.objective import Objective
from fgnn.attacks.injection.pgd import PGDInjection
from fgnn.data import inductive, published
from fgnn.evaluation.runtime import keep_freed_memory
from fgnn.graph.features import feature_box
from fgnn.models import GCN
from fgnn.storage import cache_folder
from fgnn.threats.injection import inject
from fgnn.training.settings import Training
from fgnn.training.victim import Victim

STEPS = 50


def step_seconds(rounds: int) -> list[float]:
    """PyG's median seconds a step, then fgnn's. Both models are frozen, and have three layers."""
    keep_freed_memory()
    torch.set_num_threads(1)
    data, rng = inductive.prepare(published.load_whole("cora")), np.random.default_rng(0)
    clean, targets, box = data.graph, data.split.test, feature_box(data.graph.x)
    victim = Victim(GCN(clean.num_features, data.num_classes, 64, 3))
    plain = PlainGCN(clean.num_features, 64, 3, data.num_classes).eval().requires_grad_(False)
    with victim.frozen():
        objective = Objective(victim, clean, targets, rng)
        start = PGDInjection(nodes=60, edges=20, steps=1).against(objective, box, rng)
        edge_index = inject(clean, start).edge_index

        def theirs() -> None:
            z = start.features.clone()
            for _ in range(STEPS):
                logits = plain(torch.cat([clean.dense_x, z.requires_grad_()]), edge_index)
                loss = cross_entropy(logits[targets], objective.labels)
                z = (z.detach() + 0.01 * torch.autograd.grad(loss, z)[0].sign()).clamp(*box)

        sides = theirs, lambda: objective.ascend(start, box, STEPS, 0.01)
        times = [[median_seconds(side, 1) / STEPS for side in sides] for _ in range(rounds)]
    return [statistics.median(side) for side in zip(*times, strict=True)]


if __name__ == "__main__":
    surrogate.INDUCTIVE = Training(2)
    with tempfile.TemporaryDirectory() as folder:
        os.environ.setdefault("FGNN_DATA", str(cache_folder() / "data"))
        os.environ["FGNN_CACHE"] = folder  # so that nothing comes from an earlier run
        status = cli.main(["run", *sys.argv[1:], f"output_dir={folder}", "wandb.mode=disabled"])
    print(peak_megabytes())
    sys.exit(status)
