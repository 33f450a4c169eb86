"""Whether a model, an attack and a defence can work together, and give a number to trust."""

from fgnn.evaluation.compatibility.before import check
from fgnn.evaluation.compatibility.graphs import sample
from fgnn.evaluation.compatibility.memorising import (
    NeedsAllNodesError,
    check_self_training,
    warn_of_self_training,
)
from fgnn.evaluation.compatibility.naming import name_of
from fgnn.evaluation.compatibility.stored import has_node_parameters, review
from fgnn.evaluation.compatibility.trained import check_trained, sets_own_seed

__all__ = [
    "NeedsAllNodesError",
    "check",
    "check_self_training",
    "check_trained",
    "has_node_parameters",
    "name_of",
    "review",
    "sample",
    "sets_own_seed",
    "warn_of_self_training",
]
