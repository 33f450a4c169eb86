"""How long an audit will take, from the time of one pass of each model."""

import time
from collections.abc import Sequence
from dataclasses import replace

import torch

from fgnn.attacks import MetaPGD
from fgnn.evaluation.auditing import controls, plan
from fgnn.evaluation.scenario import Scenario

# About how many forward passes each takes as long as, fitted to GCN and RUNG on Cora. Most of a
# search goes into the attacker's own models, and so is counted in passes of a GCN.
EPOCH, META_STEP, SEARCH, SEARCH_OF_GCN = 2, 200, 700, 3000
EPOCH_OF_GRAPHS, SEARCH_OF_GRAPHS = 4, 80  # fitted to GIN on NCI1


def estimate(own: Scenario, runs: Sequence[tuple[str, Scenario]]) -> str:
    """A sentence on the `runs`, each with its model's role. `own` is one of the audited model."""
    gcn = replace(own, recipe=controls.recipe_of(controls.GRID[-1], own.dataset, own.recipe))
    own_pass, gcn_pass = _seconds(own), _seconds(gcn)
    model = sum(_cost(job, own_pass, gcn_pass) for role, job in runs if role == "audited")
    others = sum(_cost(job, gcn_pass, gcn_pass) for role, job in runs if role != "audited")
    # The first attack of each threat chooses its GCN.
    chosen_for = {(x.stage, x.threat.kind): x for role, x in reversed(runs) if role == "gcn"}
    others += len(controls.GRID) * sum(_cost(x, gcn_pass, gcn_pass) for x in chosen_for.values())
    if own.dataset.has_graphs:  # a GCN's training takes longer than its attacks
        others += (len(controls.GRAPH_GRID) + plan.SEEDS) * _cost(gcn, gcn_pass, gcn_pass)
    return (
        f"The audit has {len(runs)} runs to do. On one core, expect roughly {_rounded(model)} for "
        f"the model, and {_rounded(others)} for controls that are not in the cache."
    )


def _cost(job: Scenario, own_pass: float, gcn_pass: float) -> float:
    """In seconds, from those of one pass of its model and of a GCN."""
    epoch = EPOCH_OF_GRAPHS if job.dataset.has_graphs else EPOCH
    training = epoch * job.recipe.training.epochs * own_pass if job.recipe.training else 0
    if isinstance(job.attack, MetaPGD):
        searched = own_pass if job.attack.white_box else gcn_pass
        return training + META_STEP * job.attack.iterations * searched
    if job.dataset.has_graphs and job.attack:
        return SEARCH_OF_GRAPHS * own_pass
    return SEARCH * own_pass + SEARCH_OF_GCN * gcn_pass if job.attack else training


def _seconds(job: Scenario) -> float:
    """Of the quickest of three passes, as the first also loads the kernels."""
    recipe, times = job.recipe, []
    victim = recipe.victim(recipe.new_model().to(recipe.device))
    graph = victim.defend(job.dataset.graph).to(recipe.device)
    for _ in range(3):
        start = time.process_time()
        with torch.set_grad_enabled(not job.dataset.has_graphs):  # all batches would be kept
            recipe.task.outputs(victim.model.eval(), graph).sum().item()
        times.append(time.process_time() - start)
    return min(times)


def _rounded(seconds: float) -> str:
    if seconds >= 5400:
        return f"{seconds / 3600:.0f} hours"
    return f"{seconds / 60:.0f} minutes" if seconds >= 90 else "a minute or less"
