"""Robustness experiments for graph neural networks, with fractional-order models."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fgnn.lazy import submodule

if TYPE_CHECKING:
    from fgnn.api import attack, audit, holdout, load_dataset, train
    from fgnn.experiment.run.saved import load_graph, load_model
    from fgnn.graph import Graph
    from fgnn.models import GRAND, FractionalGNN, GraphBel, GraphCON
    from fgnn.results.table import load_results
    from fgnn.solvers.integrate import Solver, solve

__version__ = "0.2.0"
__all__ = [
    "GRAND",
    "FractionalGNN",
    "Graph",
    "GraphBel",
    "GraphCON",
    "Solver",
    "attack",
    "audit",
    "holdout",
    "load_dataset",
    "load_graph",
    "load_model",
    "load_results",
    "solve",
    "train",
]

# Lazy, so that --help and reports do not wait for torch.
_HOMES = {
    "api": ("attack", "audit", "holdout", "load_dataset", "train"),
    "experiment.run.saved": ("load_graph", "load_model"),
    "graph": ("Graph",),
    "models": ("GRAND", "FractionalGNN", "GraphBel", "GraphCON"),
    "results.table": ("load_results",),
    "solvers.integrate": ("Solver", "solve"),
}


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"fgnn.{home}"), name)
    return submodule(__name__, name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
