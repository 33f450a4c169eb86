"""The checks before training: each refuses a run whose number would mean nothing."""

from torch import nn

from fgnn.attacks.base import ModelAttack
from fgnn.defenses.smoothing import smoothed_part
from fgnn.errors import NotApplicableError, SettingError
from fgnn.evaluation.compatibility import graphs
from fgnn.evaluation.compatibility.contract import (
    check_dense_features,
    check_labels_unread,
    check_output,
    check_wrapper,
)
from fgnn.evaluation.compatibility.edges import (
    check_direction,
    check_injection_reaches,
    check_new_weight,
    check_weights,
)
from fgnn.evaluation.compatibility.memorising import check_self_training, check_takes_fewer_nodes
from fgnn.evaluation.compatibility.naming import name_of
from fgnn.evaluation.compatibility.reach import check_hears_new_nodes, check_loss_forgets
from fgnn.evaluation.compatibility.stored import review
from fgnn.evaluation.scenario import Scenario
from fgnn.evaluation.scoring import check_metric
from fgnn.models import MLP, GraphClassifier, GraphModel, probes
from fgnn.models.base import device_of, has_foreign_loss, has_foreign_parts
from fgnn.models.calling import takes_weights
from fgnn.training.victim import Victim


def check(job: Scenario, model: nn.Module) -> None:
    """Raise a `SettingError`, before any training, if the run's number would mean nothing.

    Args:
        job: The run.
        model: Its model as it is built, before the defence wraps it.
    """
    defense, name = job.recipe.defense, name_of(model)
    check_metric(job)
    if job.dataset.has_graphs:
        graphs.check(job, model)
        return
    graph = job.dataset.graph.to(device_of(model))
    _check_is_for_nodes(job, model)
    defense.check(job.dataset.graph)
    check_direction(job)
    check_new_weight(job)
    if job.recipe.training:
        check_self_training(job, model)
    if has_foreign_parts(model):
        check_dense_features(name, graph)
        check_output(model, graph, job.dataset.num_classes)
        check_labels_unread(model, job)
        check_takes_fewer_nodes(model, job)
    defense.check_model(model, graph, len(job.dataset.split.train))
    if job.attack_sees_victim and getattr(job.attack, "differentiates", True):
        defense.stand_in()
    if not (has_foreign_parts(model) or defense.has_foreign_members) or isinstance(model, MLP):
        return
    if graph.is_weighted and not isinstance(model, GraphModel) and not takes_weights(model):
        raise NotApplicableError(
            f"The graph has edge weights, and {name} takes none. Give its forward a third "
            "argument, edge_weight, or load the graph with weights=ignore."
        )
    victim = job.recipe.new_model()
    if job.has_budget or smoothed_part(victim):
        review(model, job)
    if job.has_budget and job.stage == "poisoning" and has_foreign_loss(model):
        nodes = job.dataset.split.train
        labels = job.dataset.labels[nodes].to(graph.device)
        check_loss_forgets(model, graph, nodes.to(graph.device), labels, name)
    if defense.has_foreign_members and defense.has("wrap"):
        check_wrapper(model, victim, graph)
    if job.has_budget and "edges" in job.threat.changes:
        check_weights(victim, graph, name)
    if defense.gives_weights and not probes.uses_edge_weights(victim, graph):
        raise NotApplicableError(
            f"This defense weighs the edges, and {name} ignores edge weights. "
            "Use a model that takes them, or Jaccard()."
        )
    injects = "nodes" in job.threat.changes and job.has_budget
    if injects and not probes.takes_more_nodes(victim, graph):
        raise NotApplicableError(
            f"{name} runs only on its {graph.num_nodes:,} nodes, so none can be injected."
        )
    if injects:
        check_hears_new_nodes(victim, graph, name)
    if injects and graph.directed:
        check_injection_reaches(victim, graph, name)
    if job.attack_sees_victim and isinstance(job.attack, ModelAttack):
        for wanted in job.attack.differentiates:
            searched = Victim(victim, defense).differentiable().unmasked()
            is_usable = wanted == "features" or searched.takes_fractions(graph)
            if not (is_usable and probes.has_gradient(searched, graph, wanted)):
                culprit = f"{name} with its defence" if defense.defenses else name
                raise NotApplicableError(
                    f"This white-box attack needs a gradient for the {wanted}, and {culprit} gives "
                    "none, or counts an edge of weight 0 as a whole one. WorstCase() attacks the "
                    "edges without one. With white_box=False, a GCN is attacked in its place, "
                    "which shows no robustness."
                )


def _check_is_for_nodes(job: Scenario, model: nn.Module) -> None:
    others = [
        f"{type(x).__name__}()" for x in job.recipe.defense.defenses if "nodes" not in x.tasks
    ]
    others += [name_of(x) for x in model.modules() if isinstance(x, GraphClassifier)]
    if others:
        raise NotApplicableError(
            f"{others[0]} is for whole graphs, and the data is one graph with nodes to classify. "
            "Choose a set of graphs, such as mutag."
        )
    if job.recipe.training and job.recipe.training.batch_size:
        raise SettingError("`batch_size` would be ignored, as one graph is trained in one batch.")
