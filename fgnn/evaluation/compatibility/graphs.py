"""The checks of a run on a set of graphs. Each refuses one whose number would mean nothing."""

from collections.abc import Iterator
from dataclasses import replace

import torch
from torch import nn

from fgnn.defenses import HashVote
from fgnn.errors import NotApplicableError, SettingError
from fgnn.evaluation.compatibility import stored
from fgnn.evaluation.compatibility.contract import check_output, check_trained_output
from fgnn.evaluation.compatibility.edges import check_weights
from fgnn.evaluation.compatibility.naming import name_of, undefended
from fgnn.evaluation.scenario import Scenario
from fgnn.foreign import copy_of, is_foreign
from fgnn.graph import Graphs
from fgnn.models import probes
from fgnn.models.base import device_of, has_foreign_parts
from fgnn.models.pooled import is_node_model
from fgnn.models.prepared import unprepared
from fgnn.models.voting import Voting, voting_part
from fgnn.training.teaching import taught_part

TRIED_GRAPHS, TRIED_ALONE = 32, 6
ROUNDING = 1e-3  # of the logits' size, which the order of a sum cannot reach
FEW_NODES = 30  # may match their degrees by chance


def check(job: Scenario, model: nn.Module) -> None:
    """As `compatibility.check`."""
    graphs, name = job.dataset.graph, name_of(model)
    assert isinstance(graphs, Graphs)
    _check_parts(job, model)
    job.recipe.defense.check(graphs)
    tried = sample(graphs).to(device_of(model))
    check_output(model, tried, job.dataset.num_classes)
    if len(job.dataset.split.test):
        _check_apart(model, tried, name)
    job.recipe.defense.check_model(model, tried, len(job.dataset.split.train))
    _check_vote(job)
    if ("edges" in job.threat.changes and job.has_budget) or voting_part(job.recipe.new_model()):
        _check_no_degrees(graphs)
        if has_foreign_parts(model):
            check_weights(model, tried, name)
            _check_no_normalised_values(model, tried, name)


def check_trained(model: nn.Module, graphs: Graphs, job: Scenario) -> Iterator[str]:
    """As `compatibility.check_trained`. Fresh weights may have hidden what is checked again."""
    tried, name = sample(graphs), name_of(model)
    if job.dataset.num_classes == 2:
        check_trained_output(model, graphs.take(_spread(graphs, 32 * TRIED_GRAPHS)))
    if len(job.dataset.split.test):
        _check_apart(undefended(model), tried, name)
    if not ("edges" in job.threat.changes and job.has_budget and tried.links.numel()):
        return
    others = probes.rewired(tried), tried.keep(tried.edge_index[0] == tried.edge_index[1])
    if not any(probes.tells_apart(undefended(model), tried, x) for x in others):
        yield f"The output of {name} does not depend on the edges that it is given."


def sample(graphs: Graphs) -> Graphs:
    """A few of all sizes, on which to try a model."""
    return graphs.take(graphs.sizes.argsort(stable=True)[_spread(graphs, TRIED_GRAPHS)])


def _spread(graphs: Graphs, count: int) -> torch.Tensor:
    return torch.linspace(0, graphs.num_items - 1, min(count, graphs.num_items)).long()


def _check_parts(job: Scenario, model: nn.Module) -> None:
    if job.attack is not None and job.threat.items != "graphs":
        raise NotApplicableError(
            f"{type(job.attack).__name__}() attacks the nodes of one graph, and the data is a set "
            "of graphs. Use WorstCase(), or RandomFlips() as a control."
        )
    if job.has_budget and job.stage == "poisoning":
        raise NotApplicableError(
            "fgnn does not poison a set of graphs: it attacks the test graphs of a trained model. "
            "Use the protocol evasion."
        )
    for defense in job.recipe.defense.defenses:
        if "graphs" not in defense.tasks and not is_foreign(type(defense)):
            raise NotApplicableError(
                f"{type(defense).__name__}() defends the nodes of one graph, and the data is a set "
                "of graphs. Use HashVote(), or a defence of your own."
            )
    if taught_part(model) is not None:
        raise NotApplicableError("The taught MLP learns from nodes. For graphs, use the plain MLP.")
    if is_node_model(bare := unprepared(model)):
        raise SettingError(
            f"{type(bare).__name__} returns a row for each node, and the data is a set of graphs. "
            "Give its class, which fgnn then pools, or put it into fgnn.models.Pooled."
        )


def _check_apart(model: nn.Module, graphs: Graphs, name: str) -> None:
    """The search scores many copies of one graph in a batch, and must see the deployed answers."""
    together = probes.trial_output(copy_of(model), graphs)
    if not probes.is_same(together, probes.trial_output(copy_of(model), graphs, seed=1)):
        return  # it answers at random, and is scored on repeated draws
    largest = float(together.nan_to_num(0, 0, 0).abs().max())
    # From the smallest, which a dense batch pads most, to the largest.
    for item in graphs.sizes.argsort(stable=True)[_spread(graphs, TRIED_ALONE)]:
        alone = probes.trial_output(copy_of(model), graphs.take(item.repeat(2)))
        if (alone - together[item]).abs().max() > ROUNDING * largest:
            if has_foreign_parts(model) and not probes.is_repeatable(model, graphs, probes.REPEATS):
                return
            raise NotApplicableError(
                f"The answer of {name} for a graph depends on the other graphs in its batch, so "
                "it has no worst case of its own. Give `batch` to each layer that normalises or "
                "attends over all nodes, mask the padding of a dense batch, and let a batch norm "
                "keep running statistics."
            )


def _check_vote(job: Scenario) -> None:
    """Nothing may see a graph before it is divided, as one flip could then change many buckets."""
    defense, model = job.recipe.defense, job.recipe.new_model()
    votes = sum(isinstance(x, Voting) for x in model.modules())
    if (votes or any(isinstance(x, HashVote) for x in defense.defenses)) and (
        votes != 1 or defense.has("transform") or voting_part(model) is None
    ):
        raise NotApplicableError(
            "HashVote() must get each graph as it is, or its certificate would not hold. Use it "
            "once, last in the stack, and without a filter of the graph."
        )


def _check_no_degrees(graphs: Graphs) -> None:
    """Features that the clean edges have given would stay as they are, whatever is flipped."""
    degrees, x = graphs.adjacency.pattern.indptr.diff(), graphs.dense_x
    values, counts = degrees.unique(return_counts=True)
    if graphs.num_nodes < FEW_NODES or len(values) < 3:
        return
    commonest = values[counts.argsort(descending=True, stable=True)[:3]]
    is_one_hot = all((x == (degrees == d)[:, None]).all(0).any() for d in commonest)
    # A column that rises with the degree and with nothing else, as its logarithm does.
    ordered, steps = x[degrees.argsort()].diff(dim=0), degrees.sort().values.diff()[:, None]
    if is_one_hot or (ordered.sign() == steps.sign()).all(0).any():
        raise NotApplicableError(
            "The nodes' features hold their degrees, which a flip would leave as they were, so "
            "the model would seem more robust than it is. Take them out of x, and derive them in "
            "`transform`, as T.OneHotDegree does."
        )


def _check_no_normalised_values(model: nn.Module, graphs: Graphs, name: str) -> None:
    for key, x in graphs.on_edges.items():
        if not stored.is_normalised(graphs.edge_index, x):
            continue
        if probes.tells_apart(
            model, graphs, replace(graphs, on_edges=graphs.on_edges | {key: x + 1})
        ):
            raise NotApplicableError(
                f"The graphs' {key} is normalised by the degrees, which an attack changes, so "
                f"{name} would get values that its owner never gives it. Derive it in `transform`."
            )
