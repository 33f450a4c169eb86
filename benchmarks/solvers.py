"""Comparisons that can share a process: the two sides take turns, call by call."""

import statistics
from collections.abc import Callable
from functools import partial

import torch
from FDEint import FDEint
from torchdiffeq import odeint

import fgnn
from benchmarks.epoch import median_seconds, prepare
from fgnn.evaluation import runtime
from fgnn.experiment.config import parts
from fgnn.training.loop import predict


def alternate(*sides: Callable[[], object], rounds: int) -> list[float]:
    times = [[median_seconds(side, 1) for side in sides] for _ in range(rounds)]
    return [statistics.median(side) for side in zip(*times, strict=True)]


def inference_seconds(model: str, device: str) -> list[float]:
    """The integer-order model's, then the fractional one's."""
    shared = ["dataset=cora", "solver.T=10", "solver.step_size=1", "threads=1", f"device={device}"]
    jobs = [prepare([f"model={name}", *shared])[0] for name in (model, f"f_{model}")]
    with runtime.configured(jobs[0].config, 0) as chosen:
        graph = jobs[0].dataset.graph.to(chosen)
        models = [parts.build_model(job.config, job.dataset).to(chosen) for job in jobs]
        return alternate(*(partial(predict, each, graph) for each in models), rounds=50)


def solve_seconds(peer: str, rows: int, steps: int) -> list[float]:
    """The peer's, then fgnn's: fdeint's predictor-corrector at β = 0.6, or torchdiffeq's Euler."""
    torch.set_num_threads(1)
    y0, times = torch.randn(rows, 64, requires_grad=True), torch.linspace(0, 1, steps + 1)

    def field(t: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        return -y.tanh()

    def theirs() -> torch.Tensor:
        if peer == "fdeint":
            return FDEint(field, times, y0, torch.tensor(0.6))[:, -1]
        return odeint(field, y0, times, method="euler")[-1]

    def ours() -> torch.Tensor:
        beta, method = (0.6, "corrector") if peer == "fdeint" else (1, "predictor")
        return fgnn.solve(field, y0, beta=beta, T=1, step_size=1 / steps, method=method)

    torch.testing.assert_close(ours(), theirs(), rtol=1e-3, atol=1e-3)
    return alternate(lambda: theirs().sum().backward(), lambda: ours().sum().backward(), rounds=5)
