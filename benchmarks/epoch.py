"""Time one side's epochs in a process of its own, and print one line of JSON.

python -m benchmarks.epoch fgnn|plain EPOCHS OVERRIDE…
"""

import cProfile
import importlib
import json
import statistics
import sys
import time
from collections.abc import Callable

import torch
from torch.nn.functional import cross_entropy

from benchmarks import plain
from benchmarks.memory import peak_megabytes
from fgnn.evaluation import runtime, steps
from fgnn.experiment.config import parts
from fgnn.experiment.config.composer import Composer
from fgnn.experiment.config.loader import Loader
from fgnn.experiment.run.job import Job
from fgnn.graph import Graph
from fgnn.tasks.examples import Examples
from fgnn.training.loop import epoch_step
from fgnn.training.replay import WARM_UP
from fgnn.training.settings import Training


def prepare(overrides: list[str]) -> tuple[Job, Graph]:
    """The run that these overrides name, and its attacked graph."""
    job = Job.prepare(Composer(Loader()).compose(overrides).config)
    return job, steps.attack(job)[0].graph


def fgnn_epoch(job: Job, graph: Graph) -> Callable[[], object]:
    split, labels = job.dataset.split, job.dataset.labels
    step = epoch_step(
        parts.build_model(job.config, job.dataset).to(graph.device),
        Examples.select(graph, split.train, labels),
        Examples.select(graph, split.val, labels),
        Training(**job.config["train"]),
    )
    return lambda: step().tolist()


def plain_epoch(job: Job, graph: Graph) -> Callable[[], object]:
    config, dataset = job.config, job.dataset
    sizes = graph.num_features, dataset.num_classes, config["model"]["name"]
    solver = {key: config["solver"][key] for key in ("beta", "T", "step_size")}
    model = plain.Layered(*sizes) if solver["T"] is None else plain.Fractional(*sizes, **solver)
    model.to(graph.device)
    settings = {key: config["train"][key] for key in ("lr", "weight_decay")}
    optimizer = torch.optim.Adam(model.parameters(), **settings)
    x, edge_index = graph.dense_x, graph.edge_index
    y, train, val = (
        t.to(x.device) for t in (dataset.labels, dataset.split.train, dataset.split.val)
    )

    def epoch() -> float:
        optimizer.zero_grad()
        cross_entropy(model.train()(x, edge_index)[train], y[train]).backward()
        optimizer.step()
        with torch.no_grad():
            return (model.eval()(x, edge_index)[val].argmax(1) == y[val]).float().mean().item()

    return epoch


def median_seconds(work: Callable[[], object], repeats: int, warm_up: int = 1) -> float:
    seconds = []
    for _ in range(warm_up + repeats):
        start = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds[warm_up:])


def shares(epoch: Callable[[], object], seconds: float, repeats: int = 5) -> dict[str, float]:
    """The parts of an epoch's `seconds` on the CPU that only other arithmetic could shorten.

    The profiler slows the Python between these calls, but not the calls themselves.
    """
    with cProfile.Profile() as profile:
        for _ in range(repeats):
            epoch()
    natives = {x.code: x.inlinetime for x in profile.getstats() if isinstance(x.code, str)}
    return {
        part: sum(x for name, x in natives.items() if word in name) / (repeats * seconds)
        for part, word in (("in dense products", "addmm"), ("in kernels", "fgnn.kernels.cpu"))
    }


def main(side: str, epochs: str, *overrides: str) -> None:
    for library in ("fgnn.kernels.cpu", "torch._dynamo"):  # loaded lazily, but imports all the same
        importlib.import_module(library)
    imported = peak_megabytes()
    job, graph = prepare(list(overrides))
    device = runtime.choose_device(job.config["device"])
    warm_up = WARM_UP + 1 if device.type == "cuda" else 1
    torch.manual_seed(0)
    profiled = {}
    if side == "fgnn":
        with runtime.configured(job.config, graph.num_nodes):
            runtime.keep_freed_memory()
            epoch = fgnn_epoch(job, graph.to(device))
            seconds = median_seconds(epoch, int(epochs), warm_up)
            profiled = shares(epoch, seconds) if device.type == "cpu" else {}
    else:
        torch.set_num_threads(job.config["threads"])
        seconds = median_seconds(plain_epoch(job, graph.to(device)), int(epochs), warm_up)
    peak = peak_megabytes()
    memory = {"peak": peak, "above_import": peak - imported}
    print(json.dumps({"seconds": seconds} | memory | profiled))


if __name__ == "__main__":
    main(*sys.argv[1:])
