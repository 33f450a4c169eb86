"""Robustness experiments for graph neural networks, with fractional-order models."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fgnn import released

if TYPE_CHECKING:
    from fgnn.experiment.saved import load_graph, load_model
    from fgnn.graph import Graph
    from fgnn.models import GRAND, GraphBel, GraphCON
    from fgnn.solvers.integrate import Solver, solve

released.install()

__version__ = "0.1.0"
__all__ = ["GRAND", "Graph", "GraphBel", "GraphCON", "Solver", "load_graph", "load_model", "solve"]

# Lazy, so that --help and reports do not wait for torch.
_HOMES = {
    "GRAND": "fgnn.models",
    "Graph": "fgnn.graph",
    "GraphBel": "fgnn.models",
    "GraphCON": "fgnn.models",
    "Solver": "fgnn.solvers.integrate",
    "load_graph": "fgnn.experiment.saved",
    "load_model": "fgnn.experiment.saved",
    "solve": "fgnn.solvers.integrate",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'fgnn' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
