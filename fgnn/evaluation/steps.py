"""The steps from which a protocol is made. Each returns what it has found."""

import math
import statistics
import time
from dataclasses import replace
from uuid import uuid4

import torch
from torch import Tensor

from fgnn import seeds
from fgnn.attacks.cache import cache_entry
from fgnn.attacks.run import Attacked, run_attack
from fgnn.attacks.targeted.base import is_targeted
from fgnn.attacks.targeted.selection import select_targets
from fgnn.defenses.smoothing import smoothed_part
from fgnn.errors import DivergedError
from fgnn.evaluation import compatibility
from fgnn.evaluation.filtering import Filter
from fgnn.evaluation.outcome import Findings
from fgnn.evaluation.scenario import Scenario
from fgnn.foreign import digest, is_foreign, seeded
from fgnn.graph import Graph
from fgnn.limits import explaining_device_memory
from fgnn.models import GraphModel
from fgnn.models.adapter import settings_digest
from fgnn.models.votes import ATTACK_DRAWS, averaging
from fgnn.threats import EdgeFlips
from fgnn.training.loop import History
from fgnn.training.recipe import OnEpoch
from fgnn.training.victim import SCORING_DRAWS, Victim

TIMED_INFERENCES = 5
# Diffusion shrinks the state, and GraphCON's source grows it only a few times.
LARGE_GROWTH = 20
STABILITY_ADVICE = "Try a smaller `step_size` or `lr`."


def train(
    job: Scenario,
    defend: Filter,
    poisoned: Graph | None = None,
    on_epoch: OnEpoch = lambda epoch: None,
) -> tuple[Victim, Findings]:
    """A victim of the `poisoned` graph, or else that of the clean data, which runs share."""
    is_clean, task = poisoned is None, job.recipe.task
    graph, inductive = poisoned or job.dataset.graph, is_clean and job.dataset.inductive
    training, validation = job.recipe.examples(graph, defend, inductive)
    victim, history = job.recipe.fit(training, validation, on_epoch, shared=is_clean)
    if not len(validation.nodes):  # a trained model, and only graphs to attack
        return victim, Findings(defend.metrics)
    if history is None or job.recipe.defense.has("fit"):  # its loop may validate under attack
        outputs = victim.infer(validation.graph)[validation.nodes.cpu()]
        score = task.score(outputs, validation.labels.cpu())
    else:
        score = history.best.val_score
    found = Findings({f"val_{task.metric}": score} | defend.metrics)
    return victim, found if history is None else found | _of_training(job, history, defend)


def train_clean(job: Scenario) -> tuple[Victim, Tensor]:
    """The victim of the clean data and its outputs there, for a run that tests another victim."""
    victim, clean = clean_answers(job)
    return victim, clean[0]


def clean_answers(job: Scenario) -> tuple[Victim, Tensor]:
    """`train_clean`, with all of its `answers`."""
    victim, _ = train(job, defend := Filter(job.recipe))
    return victim, answers(victim, job.dataset.graph, defend)


def answers(victim: Victim, graph: Graph, defend: Filter | None = None) -> Tensor:
    """[draws, items, classes]: the outputs that are scored. Only a random victim has several."""
    if victim.is_random(graph):
        return torch.stack([victim.outputs(graph, draw) for draw in SCORING_DRAWS])
    return victim.infer((defend or victim.defend)(graph))[None]


def attack(
    job: Scenario, victim: Victim | None = None, clean_outputs: Tensor | None = None
) -> tuple[Attacked, Findings]:
    """Run the attack, within its threat model. It gets the `victim` only if that allows it."""
    start, target, attack = time.perf_counter(), job.target, job.attack
    if victim is not None and clean_outputs is not None and job.attack_sees_victim:
        target = replace(target, victim=victim, victim_key=_key(job, victim, clean_outputs))
    if is_targeted(attack):
        chosen = select_targets(attack, job.dataset, job.attack_seed, target.device)
        target = replace(target, target_nodes=chosen)
    if attack is not None and job.recipe.rerun and is_foreign(type(attack)):
        cache_entry(attack, target, job.attack_seed).discard()  # no key has the data that it reads
    memory = explaining_device_memory("The attack", getattr(attack, "memory_advice", ""))
    with seeded(seeds.derive("evaluation", job.recipe.seed)), memory, averaging(ATTACK_DRAWS):
        attacked = run_attack(attack, target, job.attack_seed)
    warnings = list(attacked.record.get("flags", {}).values())
    if isinstance(job.threat, EdgeFlips) and job.threat.rate and not job.has_budget:
        warnings.append(f"A rate of {job.threat.rate} is less than one flip, so none is made.")
    metrics = {"attack_seconds": time.perf_counter() - start}
    return attacked, Findings(metrics, perturbation=attacked.record, warnings=warnings)


def test(job: Scenario, victim: Victim, graph: Graph, defend: Filter) -> tuple[Tensor, Findings]:
    """The final evaluation on `graph`: the `answers`, with their test scores, time and growth."""
    defended, seconds = defend(graph).to(victim.device), []
    warnings = doubts(job, victim, defended, defend)
    for _ in range(
        1 if smoothed_part(victim.model) or job.dataset.has_graphs else TIMED_INFERENCES
    ):
        start = time.perf_counter()
        outputs = victim.infer(defended)
        seconds.append(time.perf_counter() - start)
    assert isinstance(victim.model, GraphModel)
    with seeded(seeds.derive("evaluation", job.recipe.seed)), averaging(1):
        growth = victim.model.growth(defended)
    if growth is not None and math.isinf(growth):  # the decoder's ReLU would hide −∞
        raise DivergedError("The final state is not finite.")
    if growth is not None and growth > LARGE_GROWTH:
        warnings.append(
            f"The solve grew the state {growth:.3g} times, so it is probably unstable. "
            + STABILITY_ADVICE
        )
    metrics = {"inference_seconds": statistics.median(seconds), "growth": growth} | defend.metrics
    drawn = answers(victim, graph) if victim.is_random(graph) else outputs[None]
    if len(drawn) > 1:
        metrics["draws"] = len(drawn)
        warnings.append(
            f"{compatibility.name_of(victim.model)} answers at random as it is deployed, so each "
            f"score is the mean over {len(drawn)} single answers, none of which the attack has "
            "seen. What is listed for each one is the first of them."
        )
    return drawn, Findings(metrics | scores(job, drawn, "test"), warnings=warnings)


def scores(job: Scenario, outputs: Tensor, name: str) -> dict[str, float]:
    """The task's metrics as NAME_METRIC, on the part of the split with which the `name` ends.

    Of several `answers`, each is scored by itself. Their average would be a better model.
    """
    items = getattr(job.dataset.split, name.rpartition("_")[2])
    if not len(items):
        return {}
    drawn = outputs if outputs.dim() == 3 else outputs[None]
    found = [job.recipe.task.metrics(x[items], job.dataset.labels[items]) for x in drawn]
    return {f"{name}_{metric}": statistics.fmean(x[metric] for x in found) for metric in found[0]}


def doubts(job: Scenario, victim: Victim, defended: Graph, defend: Filter) -> list[str]:
    """Warnings about the data, the defence so far, and the `victim` on its `defended` graph."""
    with averaging(1):
        of_model = list(compatibility.check_trained(victim.model, defended, job))
    of_model += compatibility.warn_of_self_training(job, victim.model)
    return [*job.dataset.warnings, *defend.warnings(), *of_model]


def _of_training(job: Scenario, history: History, defend: Filter) -> Findings:
    best, seconds = history.best, statistics.median(x.seconds for x in history.epochs)
    metrics: dict[str, object] = {
        "epochs": len(history.epochs),
        "best_epoch": best.number,
        "epoch_seconds": seconds,
        # From the median, as the first epoch of a process also loads the kernels.
        "train_seconds": len(history.epochs) * seconds + sum(defend.metrics.values()),
    }
    metrics |= {f"chosen_{key}": value for key, value in history.chosen.items()}
    if job.recipe.training and (monitor := job.recipe.training.monitor or "") in best.diagnostics:
        metrics[monitor] = best.diagnostics[monitor]
    if history.cuda_graph is not None:
        metrics["cuda_graph"] = history.cuda_graph
    warnings = []
    if history.cuda_graph == "failed":
        warnings.append("Its epoch could not be captured as a CUDA graph, and ran slower.")
    curves = {name: [x.diagnostics[name] for x in history.epochs] for name in best.diagnostics}
    return Findings(metrics, curves, warnings=warnings)


def _key(job: Scenario, victim: Victim, clean_outputs: Tensor) -> str | None:
    """The clean outputs are part of it, as they show the effect of data that no hash has."""
    recipe, model = job.recipe, victim.model
    if recipe.device.type != "cpu":  # a GPU's sums round differently each time
        clean_outputs = recipe.task.predictions(clean_outputs)
    made = [recipe.defense, recipe.seed, recipe.training and vars(recipe.training), recipe.code]
    known = [settings_digest(model), digest([dict(model.state_dict()), clean_outputs, made])]
    if recipe.rerun and recipe.code:  # its gradient may have changed unseen
        known.append(uuid4().hex)
    return str(known) if all(known) else None
