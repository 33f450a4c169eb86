"""Robustness experiments for graph neural networks, with fractional-order models."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fgnn import released

if TYPE_CHECKING:
    from fgnn.api import attack, audit, load_dataset, train
    from fgnn.experiment.saved import load_graph, load_model
    from fgnn.graph import Graph
    from fgnn.models import GRAND, FractionalGNN, GraphBel, GraphCON
    from fgnn.results.table import load_results
    from fgnn.solvers.integrate import Solver, solve

released.install()

__version__ = "0.1.0"
__all__ = [
    "GRAND",
    "FractionalGNN",
    "Graph",
    "GraphBel",
    "GraphCON",
    "Solver",
    "attack",
    "audit",
    "load_dataset",
    "load_graph",
    "load_model",
    "load_results",
    "solve",
    "train",
]

# Lazy, so that --help and reports do not wait for torch.
_HOMES = {
    "api": ("attack", "audit", "load_dataset", "train"),
    "experiment.saved": ("load_graph", "load_model"),
    "graph": ("Graph",),
    "models": ("GRAND", "FractionalGNN", "GraphBel", "GraphCON"),
    "results.table": ("load_results",),
    "solvers.integrate": ("Solver", "solve"),
}


def __getattr__(name: str) -> Any:
    if name in ("attacks", "defenses", "models"):
        return import_module(f"fgnn.{name}")
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"fgnn.{home}"), name)
    raise AttributeError(f"module 'fgnn' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
