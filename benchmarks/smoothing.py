"""The processor time of a certificate's votes on Cora."""

import time

import torch

from benchmarks.epoch import prepare


def sample_seconds(model: str, device: str, samples: int = 200) -> float:
    """For one noisy copy. The weights do not change the work, so the model is not trained."""
    torch.set_num_threads(1)
    job, graph = prepare(["dataset=cora", f"model={model}", "defense=smoothing"])
    smoothed, graph = job.recipe.new_model().to(device).eval(), graph.to(torch.device(device))
    smoothed.count_votes(graph, 2)  # compiles the kernels, if need be
    start = time.process_time()
    smoothed.count_votes(graph, samples)
    return (time.process_time() - start) / samples
