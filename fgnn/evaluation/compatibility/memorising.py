"""Whether a model can learn its answers for the attacked nodes by heart, or be kept from them."""

from collections.abc import Callable, Iterator
from contextlib import suppress

import torch
from torch import Tensor, nn

from fgnn.defenses import GPRGAE, SelfTraining
from fgnn.errors import NotApplicableError
from fgnn.evaluation.compatibility.naming import name_of
from fgnn.evaluation.compatibility.stored import has_node_parameters, review
from fgnn.evaluation.scenario import Scenario
from fgnn.foreign import copy_of, seeded
from fgnn.graph import Graph
from fgnn.limits import raise_if_device_fault
from fgnn.models import probes
from fgnn.models.base import auxiliary_losses, device_of, has_foreign_loss, loss_of
from fgnn.training.teaching import taught_part

_MEMORISING = (
    "{} for the test nodes on the clean graph, and by "
    "memorising them a model can seem robust against any evasion. Hide those nodes in training, "
    "with the protocol holdout or fgnn.holdout."
)


class NeedsAllNodesError(NotApplicableError):
    """The model cannot be trained without the targets, as when it has a parameter for each node."""


def check_self_training(job: Scenario, model: nn.Module) -> None:
    """For a `model` that is trained on the data of `job`, now or by an earlier run."""
    if job.has_budget and (learning := _memorises(job, model)):
        raise NotApplicableError(_MEMORISING.format(learning))


def warn_of_self_training(job: Scenario, model: nn.Module) -> Iterator[str]:
    """Without an attack its score is sound, but the model may be attacked later."""
    if job.recipe.training and (learning := _memorises(job, model)):
        yield _MEMORISING.format(learning)


def _memorises(job: Scenario, model: nn.Module) -> str | None:
    """What learns what of the test nodes. Under poisoning it would learn the attacked graph."""
    sees_test_nodes = len(job.dataset.split.test) > 0 and not job.dataset.inductive
    if not (sees_test_nodes and job.stage == "evasion"):
        return None
    defenses = job.recipe.defense.defenses
    if taught_part(model) is not None or any(
        isinstance(x, SelfTraining) or getattr(x, "self_training", None) is True for x in defenses
    ):
        return "Self-training learns the teacher's answers"
    return "GPR-GAE learns the edges" if any(isinstance(x, GPRGAE) for x in defenses) else None


def check_takes_fewer_nodes(model: nn.Module, job: Scenario) -> None:
    """A user's model must run on a part of the graph, if the protocol hides the rest."""
    if not (job.dataset.inductive and job.recipe.training):
        return
    graph = job.dataset.graph.to(device_of(model))
    if has_node_parameters(model, graph):
        fault = "has parameters for each node"
    elif not _takes_fewer_nodes(model, graph):
        review(model, job)  # a stored graph is the likelier cause, and has its own remedy
        fault = f"runs only on all {graph.num_nodes:,} nodes"
    else:
        return
    raise NeedsAllNodesError(
        f"{name_of(model)} {fault}, so it cannot be trained while the test nodes are hidden. Use "
        "the protocol poisoning. Under evasion it may seem robust by memorising its answers."
    )


def _takes_fewer_nodes(model: nn.Module, graph: Graph) -> bool:
    if graph.device != probes.CPU:  # on a GPU, an index out of range would spoil the whole process
        with suppress(RuntimeError):  # as when the model insists on its device
            probes.trial_output(on_host := copy_of(model).to(probes.CPU), graph.to(probes.CPU))
            model, graph = on_host, graph.to(probes.CPU)
    fewer = graph.subgraph(torch.arange(1, graph.num_nodes, device=graph.device))
    return _runs(probes.trial_output, model, fewer) and (
        not has_foreign_loss(model) or _runs(_loss, model, fewer) or not _runs(_loss, model, graph)
    )


def _loss(model: nn.Module, graph: Graph) -> Tensor:
    """With two examples of the first class, which is enough to show its shapes."""
    nodes = torch.arange(2, device=graph.device)
    with seeded(0), torch.enable_grad():
        loss = loss_of(model.train(), graph, nodes, torch.zeros_like(nodes))
        return sum((term() for term in auxiliary_losses(model)), loss)


def _runs(call: Callable[[nn.Module, Graph], Tensor], model: nn.Module, graph: Graph) -> bool:
    try:
        call(copy_of(model), graph)
    except (ValueError, IndexError, RuntimeError, AssertionError) as error:
        raise_if_device_fault(error)
        return False
    return True
