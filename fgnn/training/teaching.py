"""Self-training: a teacher's answers become the labels of the nodes that have none."""

import torch
from torch import Tensor, nn

from fgnn.errors import DivergedError
from fgnn.models.adapter import adapted
from fgnn.models.base import device_of
from fgnn.models.prepared import Prepared, prepared
from fgnn.models.taught_mlp import Taught
from fgnn.tasks.examples import Examples
from fgnn.training.loop import train
from fgnn.training.settings import Training


def taught_by(
    teacher: nn.Module, training: Examples, validation: Examples, settings: Training
) -> Examples:
    """Train `teacher`, and return the training graph's nodes with their labels or else its answers.

    The validation nodes are left out. A student that had learned the teacher's answers for them
    would seem better there than on new nodes, and its epoch would be chosen for its memory.
    """
    train(teacher, training, validation, settings)
    graph, is_taught = training.graph, torch.ones(training.graph.num_nodes, dtype=torch.bool)
    with torch.no_grad():
        outputs = training.task.outputs(teacher.eval(), graph)
    if not outputs.isfinite().all():
        raise DivergedError("The teacher's output is not finite.")
    labels = _pseudo_labels(outputs, validation).index_put((training.nodes,), training.labels)
    if validation.graph.num_nodes == graph.num_nodes:  # or else they are not in the training graph
        is_taught[validation.nodes.cpu()] = False
    nodes = is_taught.nonzero().flatten().to(graph.device)
    return Examples(graph, nodes, labels[nodes], training.task)


def _pseudo_labels(outputs: Tensor, validation: Examples) -> Tensor:
    """[nodes]. A teacher that is chosen for its ROC AUC may rank well and still flag nobody.

    Its highest-ranked nodes then get class 1, in the share that it has of the validation nodes.
    """
    if validation.task.metric != "auc":
        return validation.task.predictions(outputs)
    order = (outputs[:, 1] - outputs[:, 0]).argsort(descending=True, stable=True)
    flagged = round(float(validation.labels.float().mean()) * len(order))
    return torch.zeros_like(order).index_fill(0, order[:flagged], 1)


def taught_part(model: nn.Module) -> Taught | None:
    """The part of `model` that brings a teacher of its own, whatever has been put around it."""
    return next((x for x in model.modules() if isinstance(x, Taught)), None)


def own_teacher(model: nn.Module) -> nn.Module | None:
    """The untrained teacher of its `taught_part`, behind the same transform."""
    if (student := taught_part(model)) is None:
        return None
    preparation = next((x.preparation for x in model.modules() if isinstance(x, Prepared)), None)
    return adapted(prepared(student.new_teacher(), preparation)).to(device_of(model))
