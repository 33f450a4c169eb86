"""Certify a smoothed model, and set the certificate beside the attack that it has met."""

import time
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from fgnn import seeds
from fgnn.cache import Arrays, Entry
from fgnn.defenses.certificate import Certificate
from fgnn.defenses.smoothing import Smoothed, Smoothing, smoothed_part
from fgnn.errors import NotApplicableError
from fgnn.evaluation import compatibility
from fgnn.evaluation.outcome import Findings, Outcome
from fgnn.evaluation.scenario import Scenario
from fgnn.foreign import digest, seeded
from fgnn.graph import Graph
from fgnn.graph.fingerprint import fingerprint, graph_tensors
from fgnn.limits import explaining_device_memory
from fgnn.models import probes
from fgnn.models.adapter import Adapter, settings_digest
from fgnn.models.base import device_of
from fgnn.models.votes import averaging
from fgnn.results import certificates, nodes
from fgnn.threats import EdgeFlips
from fgnn.threats.targets import TargetNodes
from fgnn.training.victim import MEMORY_ADVICE


def check(job: Scenario, bare: nn.Module) -> None:
    """`compatibility.check`, and for a smoothed model that nothing voids its certificate."""
    is_added = any(isinstance(x, Smoothing) for x in job.recipe.defense.defenses)
    if not job.dataset.has_graphs and (
        is_added or any(isinstance(x, Smoothed) for x in bare.modules())
    ):
        _check_stack(job)
    with averaging(1):
        compatibility.check(job, bare)


def certified(job: Scenario, outcome: Outcome) -> Outcome:
    """The `outcome`, with its victim's certificate on the clean graph if that is smoothed."""
    if (smoothed := smoothed_part(outcome.victim.model)) is None:
        return outcome
    if job.stage == "poisoning" and job.has_budget:
        warning = (
            "Nothing is certified: smoothing bounds what an attack does to a trained model, and "
            "poisoning changes the training. Use the protocol evasion."
        )
        return outcome.with_findings(Findings(warnings=[warning]))
    start, dataset, settings = time.perf_counter(), job.dataset, smoothed.settings
    clean_outputs = outcome.outputs if outcome.clean_outputs is None else outcome.clean_outputs
    predicted, votes = job.recipe.task.predictions(clean_outputs), _fresh_votes(job, smoothed)
    certificate = Certificate.of_votes(
        votes, predicted.numpy(), settings.noise, settings.alpha, settings.multiclass
    )
    is_right, test = (predicted == dataset.labels).numpy(), dataset.split.test.numpy()
    accuracy = certified_accuracy(certificate, is_right, test)
    metrics = {
        "abstain_share": float(1 - certificate.holds(0, 0)[test].mean()),
        "certified_score": float(accuracy.sum() - accuracy[0, 0]),
        "certify_seconds": time.perf_counter() - start,
    }
    found = Findings(metrics, certificates.as_curves(accuracy))
    if flips := outcome.attacked.targeted:
        found |= _at_targets(flips.targets, outcome.findings.nodes, certificate, is_right)
    elif job.has_budget and isinstance(job.threat, EdgeFlips):
        holds = certificate.holds_for_flips(job.threat.flips)
        found |= Findings({"certified_test_acc": float((holds & is_right)[test].mean())})
    elif job.has_budget:
        warning = (
            "The certificate is for a number of flipped edges alone. It says nothing of this "
            f"attack, whose threat is {job.threat.kind}."
        )
        found |= Findings(warnings=[warning])
    return replace(outcome, certificate=certificate).with_findings(found)


def certified_accuracy(
    certificate: Certificate, is_right: np.ndarray, among: np.ndarray
) -> np.ndarray:
    """[additions, deletions]: the share of the nodes `among` that are right and certified."""
    most = np.where(is_right[:, None], certificate.max_deletions, -1)[among]
    additions = max(1, int((most >= 0).any(0).sum()))
    return np.stack([(most[:, :additions] >= x).mean(0) for x in range(max(1, most.max() + 1))], 1)


def _check_stack(job: Scenario) -> None:
    model = job.recipe.new_model()
    if sum(isinstance(x, Smoothed) for x in model.modules()) > 1:
        raise NotApplicableError("The model would be smoothed twice. Leave out one Smoothing().")
    if job.recipe.defense.has("transform"):
        raise NotApplicableError(
            "Smoothing() cannot be stacked with a filter of the graph. The filter would come "
            "before the noise, where one flip can change many edges, and that voids the "
            "certificate. Leave out one of them, or filter within the model, as GNNGuard() does."
        )
    if (smoothed := smoothed_part(model)) is None:
        raise NotApplicableError(
            "Something wraps the smoothed model, and would see the graph before the noise, which "
            "voids the certificate. Put Smoothing() last in the stack."
        )
    smoothed.settings.check(job.dataset.graph)
    _check_plain_edges(smoothed.model, job.dataset.graph.to(device_of(model)))


def _check_plain_edges(model: nn.Module, graph: Graph) -> None:
    """The noise would bring back a deleted edge with what only the clean graph says of it."""
    if (own := graph.attributes) is None or own.edge_index is None:
        return
    read = [x for x in own.edge_features if probes.reads(model, graph, own.without(x))]
    has_repeats = (own.edge_index[0] != own.edge_index[1]).sum() > graph.edge_index.shape[1]
    if read or has_repeats or own.new_edges["edge_weight"] != 1:
        found = f"data.{read[0]}" if read else "repeated or weighted edges"
        raise NotApplicableError(
            f"Smoothing() cannot certify a model that reads {found}, as its noise only adds and "
            "deletes plain edges. Leave that out of the data, or derive it in `transform`."
        )


def _fresh_votes(job: Scenario, smoothed: Smoothed) -> np.ndarray:
    """[nodes, classes], from another stream than the prediction's. A victim's runs share them."""
    recipe, graph = job.recipe, job.dataset.graph

    def count() -> Arrays:
        stream = seeded(seeds.derive("certificate", recipe.seed))
        with stream, explaining_device_memory("Smoothing", MEMORY_ADVICE):
            votes = smoothed.eval().count_votes(graph.to(recipe.device), smoothed.settings.samples)
        return {"votes": votes.cpu().numpy()}

    if isinstance(smoothed.model, Adapter) or recipe.rerun:
        return np.asarray(count()["votes"])  # no hash sees all that a user's code reads
    known = [settings_digest(smoothed), digest(dict(smoothed.state_dict()))]
    key = [*known, recipe.code, fingerprint(*graph_tensors(graph)), recipe.seed]
    return np.asarray(Entry("votes", key if all(known) else None).get(count)["votes"])


def _at_targets(
    chosen: TargetNodes, fates: dict[str, Tensor], certificate: Certificate, is_right: np.ndarray
) -> Findings:
    """On its own copy a target must withstand its budget, and on a shared graph all budgets."""
    targets, flips, warnings = chosen.nodes.tolist(), np.zeros(len(is_right), int), []
    flips[targets] = chosen.budgets.numpy() if chosen.separate else int(chosen.budgets.sum())
    holds = torch.from_numpy((certificate.holds_for_flips(flips) & is_right)[targets])
    if broken := int((holds & (fates["prediction"] != fates["label"])).sum()):
        warnings.append(
            f"The attack has turned {broken} of the certified targets. The certificate is for the "
            "exact majority, which few votes can miss: raise the defence's votes, or lower alpha."
        )
    metrics = {"certified_target_acc": int(holds.sum()) / len(targets)}
    curves = nodes.as_curves({"certified": holds.long().tolist()})
    return Findings(metrics, curves, warnings=warnings, nodes={"certified": holds})
