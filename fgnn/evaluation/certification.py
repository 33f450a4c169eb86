"""Certify a smoothed model, and set the certificate beside the attack that it has met."""

import time

import numpy as np
import torch
from torch import Tensor, nn

from fgnn import seeds
from fgnn.attacks import FlipAttack
from fgnn.cache import Arrays, Entry
from fgnn.data.dataset import fingerprint, graph_tensors
from fgnn.defenses.certificate import Certificate
from fgnn.defenses.smoothing import Smoothed, Smoothing, averaging, smoothed_part
from fgnn.errors import NotApplicableError
from fgnn.evaluation import compatibility
from fgnn.evaluation.scenario import Scenario
from fgnn.evaluation.steps import MEMORY_ADVICE, Steps
from fgnn.foreign import digest, seeded
from fgnn.limits import explaining_device_memory
from fgnn.models import GraphModel
from fgnn.models.adapter import Adapter, settings_digest
from fgnn.results import certificates, nodes

REVISION = 1  # raise it when the noise comes to give other samples


def check(job: Scenario, bare: nn.Module) -> None:
    """`compatibility.check`, and for a smoothed model that nothing voids its certificate."""
    is_added = any(isinstance(x, Smoothing) for x in job.defense.defenses)
    if is_added or any(isinstance(x, Smoothed) for x in bare.modules()):
        _check_stack(job)
    with averaging(1):
        compatibility.check(job, bare)


def certify(steps: Steps, model: GraphModel, is_poisoned: bool = False) -> None:
    """If `model` is smoothed, note its certificate on the clean graph. It follows the test."""
    if (smoothed := smoothed_part(model)) is None:
        return
    if is_poisoned:
        steps.warnings.append(
            "Nothing is certified: smoothing bounds what an attack does to a trained model, and "
            "poisoning changes the training. Use the protocol evasion."
        )
        return
    start, dataset, settings = time.perf_counter(), steps.job.dataset, smoothed.settings
    predicted = steps.logits(model, dataset.graph).argmax(1)
    votes = _fresh_votes(steps, smoothed)
    certificate = steps.certificate = Certificate.of_votes(
        votes, predicted.numpy(), settings.noise, settings.alpha, settings.multiclass
    )
    is_right, test = (predicted == dataset.labels).numpy(), dataset.split.test.numpy()
    accuracy = certified_accuracy(certificate, is_right, test)
    steps.curves |= certificates.as_curves(accuracy)
    steps.metrics |= {
        "abstain_share": float(1 - certificate.holds(0, 0)[test].mean()),
        "certified_score": float(accuracy.sum() - accuracy[0, 0]),
        "certify_seconds": time.perf_counter() - start,
    }
    if steps.targeted:
        _compare_at_targets(steps, certificate, is_right)
    elif steps.job.has_budget and isinstance(steps.job.attack, FlipAttack):
        holds = certificate.holds_for_flips(steps.job.attack.budget(dataset.graph))
        steps.metrics["certified_test_acc"] = float((holds & is_right)[test].mean())
    elif steps.job.has_budget:
        steps.warnings.append(
            "The certificate is for flipped edges alone. It says nothing of this attack, which "
            "changes features or adds nodes."
        )


def certified_accuracy(
    certificate: Certificate, is_right: np.ndarray, among: np.ndarray
) -> np.ndarray:
    """[additions, deletions]: the share of the nodes `among` that are right and certified."""
    most = np.where(is_right[:, None], certificate.max_deletions, -1)[among]
    additions = max(1, int((most >= 0).any(0).sum()))
    return np.stack([(most[:, :additions] >= x).mean(0) for x in range(max(1, most.max() + 1))], 1)


def _check_stack(job: Scenario) -> None:
    model = job.new_model()
    if sum(isinstance(x, Smoothed) for x in model.modules()) > 1:
        raise NotApplicableError("The model would be smoothed twice. Leave out one Smoothing().")
    if job.defense.has("transform"):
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


def _fresh_votes(steps: Steps, smoothed: Smoothed) -> np.ndarray:
    """[nodes, classes], from another stream than the prediction's. A victim's runs share them."""
    job, graph = steps.job, steps.job.dataset.graph

    def count() -> Arrays:
        stream = seeded(seeds.derive("certificate", job.seed))
        with stream, explaining_device_memory("Smoothing", MEMORY_ADVICE):
            votes = smoothed.eval().count_votes(graph.to(steps.device), smoothed.settings.samples)
        return {"votes": votes.cpu().numpy()}

    if isinstance(smoothed.model, Adapter) or job.rerun:
        return np.asarray(count()["votes"])  # no hash sees all that a user's code reads
    known = [settings_digest(smoothed), digest(dict(smoothed.state_dict()))]
    key = [REVISION, *known, fingerprint(*graph_tensors(graph)), job.seed]
    return np.asarray(Entry("votes", key if all(known) else None).get(count)["votes"])


def _compare_at_targets(steps: Steps, certificate: Certificate, is_right: np.ndarray) -> None:
    """On its own copy a target must withstand its budget, and on a shared graph all budgets."""
    assert steps.targeted is not None
    chosen = steps.targeted.targets
    targets = chosen.nodes.tolist()
    flips = np.zeros(len(is_right), int)
    flips[targets] = chosen.budgets.numpy() if chosen.separate else int(chosen.budgets.sum())
    certified: Tensor = torch.from_numpy((certificate.holds_for_flips(flips) & is_right)[targets])
    steps.nodes["certified"] = certified
    steps.curves |= nodes.as_curves({"certified": certified.long().tolist()})
    steps.metrics["certified_target_acc"] = int(certified.sum()) / len(targets)
    if broken := int((certified & (steps.nodes["prediction"] != steps.nodes["label"])).sum()):
        steps.warnings.append(
            f"The attack has turned {broken} of the certified targets. The certificate is for the "
            "exact majority, which few votes can miss: raise the defence's votes, or lower alpha."
        )
