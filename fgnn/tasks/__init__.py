"""What a model predicts, and how that is scored."""

from fgnn.tasks.base import Task
from fgnn.tasks.nodes import NODES, NodeClassification

__all__ = ["NODES", "NodeClassification", "Task"]
