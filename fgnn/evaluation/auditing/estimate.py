"""How long an audit will take, from the time of one pass of each model."""

import time
from collections.abc import Iterable
from dataclasses import replace

from fgnn.attacks import MetaPGD
from fgnn.evaluation.auditing import controls
from fgnn.evaluation.scenario import Scenario

# About how many forward passes each takes as long as, measured for a GCN on Cora.
EPOCH, SEARCH, META_STEP = 2, 3000, 300


def estimate(own: Scenario, runs: Iterable[tuple[str, Scenario]]) -> str:
    """A sentence on the `runs`, each with its model's role. `own` is one of the audited model."""
    runs = list(runs)
    passes = {True: 0, False: 0}
    for role, job in runs:
        passes[role == "audited"] += _passes(job)
    gcn = replace(own, recipe=controls.recipe_of(controls.GRID[-1], own.dataset, own.recipe))
    model, others = (passes[x] * _seconds(y) for x, y in ((True, own), (False, gcn)))
    return (
        f"The audit has {len(runs)} runs to do. On one core, expect roughly {_rounded(model)} for "
        f"the model, and {_rounded(others)} for controls that are not in the cache."
    )


def _passes(job: Scenario) -> int:
    training = EPOCH * job.recipe.training.epochs if job.recipe.training else 0
    if isinstance(job.attack, MetaPGD):
        return training + META_STEP * job.attack.iterations * job.attack.white_box
    return SEARCH if job.attack else training


def _seconds(job: Scenario) -> float:
    """Of the quickest of three passes, as the first also loads the kernels."""
    recipe, times = job.recipe, []
    victim = recipe.victim(recipe.new_model().to(recipe.device))
    graph = victim.defend(job.dataset.graph).to(recipe.device)
    for _ in range(3):
        start = time.perf_counter()
        recipe.task.outputs(victim.model.eval(), graph).sum().item()
        times.append(time.perf_counter() - start)
    return min(times)


def _rounded(seconds: float) -> str:
    if seconds >= 5400:
        return f"{seconds / 3600:.0f} hours"
    return f"{seconds / 60:.0f} minutes" if seconds >= 90 else "a minute or less"
