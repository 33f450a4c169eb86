"""What a model predicts, and how that is scored."""

from fgnn.tasks.base import Task
from fgnn.tasks.graphs import GRAPHS, GraphClassification
from fgnn.tasks.nodes import NODES, NodeClassification

__all__ = ["GRAPHS", "NODES", "GraphClassification", "NodeClassification", "Task"]
