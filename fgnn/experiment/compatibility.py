"""Parts that are each sound, but cannot work together."""

import inspect

from torch import nn

from fgnn.attacks.base import Attack, ModelAttack
from fgnn.data.dataset import Dataset
from fgnn.defenses import Defense, GraphFilter
from fgnn.errors import NotApplicableError, SettingError
from fgnn.models import GraphModel, probes
from fgnn.results.settings import Config


def check_timing(config: Config, attack: Attack | None) -> None:
    if attack is not None and not attack.can_poison and config["protocol"]["name"] == "poisoning":
        raise SettingError(
            f"attack={config['attack']['name']} attacks a trained model, so it cannot run under "
            "protocol=poisoning. Use protocol=inductive or protocol=evasion."
        )


def is_white_box(attack: Attack | None, dataset: Dataset) -> bool:
    return attack is not None and attack.sees_victim() and attack.budget(dataset.graph) > 0


def check(
    model: nn.Module, attack: Attack | None, defense: Defense | None, dataset: Dataset
) -> None:
    """Raise a `NotApplicableError` if the run would give a number that means nothing."""
    if defense is not None:
        defense.check(dataset.graph)
        defense.check_model(model, dataset.graph, len(dataset.split.train))
        if is_white_box(attack, dataset):
            defense.stand_in()
    if not isinstance(model, GraphModel):
        _check_module(model, attack, defense, dataset)


def _takes_weights(model: nn.Module) -> bool:
    try:
        inspect.signature(model.forward).bind("x", "edge_index", "edge_weight")
    except TypeError:
        return False
    return True


def _check_module(
    model: nn.Module, attack: Attack | None, defense: Defense | None, dataset: Dataset
) -> None:
    """For a user's module, of which only a trial can tell what it does."""
    name, width = type(model).__name__, dataset.graph.num_features
    if dataset.graph.is_weighted and not _takes_weights(model):
        raise NotApplicableError(
            f"The graph has edge weights, and {name} takes none. Give its forward a third "
            "argument, edge_weight, or set dataset.weights=ignore."
        )
    weighs = isinstance(defense, GraphFilter) and defense.gives_weights
    if weighs and not probes.uses_edge_weights(model, width):
        raise NotApplicableError(
            f"This defense weighs the edges, and {name} ignores edge weights. "
            "Use a model that takes them, or defense=jaccard."
        )
    trains_on_several = dataset.inductive or (defense is not None and defense.changes_examples)
    if trains_on_several and probes.keeps_a_graph(model, width):
        raise NotApplicableError(
            f"{name} keeps the first graph that it sees, and this training shows it several. "
            "Turn its cache off, as with cached=False."
        )
    if not (isinstance(attack, ModelAttack) and is_white_box(attack, dataset)):
        return
    tests = {"features": probes.has_feature_gradient, "edge weights": probes.uses_edge_weights}
    for given in attack.differentiates:
        if not tests[given](model, width):
            raise NotApplicableError(
                f"This white-box attack needs a gradient for the {given}, and {name} gives none. "
                "Set attack.white_box=false, which attacks a GCN in its place."
            )
