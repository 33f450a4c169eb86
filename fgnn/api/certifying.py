"""`fgnn.api.certify`."""

from dataclasses import dataclass, field
from typing import Any

import pandas as pd
import torch
from torch import nn
from torch_geometric.data import Data

from fgnn.api.arguments import Defenses, Model, check_training, scenario, session
from fgnn.api.running import certificate_table, warn
from fgnn.defenses.smoothing import smoothed_part
from fgnn.errors import SettingError
from fgnn.evaluation import protocols
from fgnn.models.prepared import Transform


@dataclass(frozen=True)
class CertifyResult:
    """What `certify` found on `data.test_mask`. A certificate holds for each node separately.

    Attributes:
        accuracy: Of the majority vote, as a fraction.
        abstentions: The share of the nodes whose majority is too narrow to be sure of.
        score: The sum of `table` but for its first entry.
        table: The share of the nodes that are right and certified, with a row for each number of
            `additions` and a column for each number of `deletions`. Beyond it, that is 0.
        nodes: A row for each test node: its `node` number, `label`, `degree` and `prediction`,
            whether it `abstains`, and the most `additions` alone and `deletions` alone that cannot
            change its prediction, or −1 if it abstains.
    """

    accuracy: float
    abstentions: float
    score: float
    table: pd.DataFrame = field(repr=False)
    nodes: pd.DataFrame = field(repr=False)


def certify(
    model: Model,
    data: Data,
    *,
    seed: int = 0,
    defense: Defenses = None,
    transform: Transform | None = None,
    device: str | torch.device | None = None,
    **settings: Any,
) -> CertifyResult:
    """Certify the predictions of a smoothed model against added and deleted edges.

    Args:
        model: As for `fgnn.attack`. One that is built here is trained under the noise.
        data: As for `fgnn.attack`, without edge weights.
        seed: Of the noise, and of the training if there is one.
        defense: `Smoothing(...)`, or a list that ends with it, unless `model` has it from `train`.
        transform: As for `fgnn.train`. It runs on each noisy copy.
        device: As for `fgnn.train`.
        **settings: Those of `fgnn.train`, for a model that is built here.
    """
    training = check_training(settings, needed=not isinstance(model, nn.Module))
    with session(model, data, device, transform, is_trained=training is None) as setup:
        job, _ = scenario(model, setup, defense, training, seed)
        if smoothed_part(job.recipe.new_model()) is None:
            raise SettingError("Only a smoothed model has a certificate. Give defense=Smoothing().")
        outcome = protocols.Evasion()(job)
    assert outcome.certificate is not None
    dataset, metrics = job.dataset, outcome.findings.metrics
    nodes = dataset.split.test.sort().values.numpy()
    predicted = job.recipe.task.predictions(outcome.outputs)
    warn(outcome.findings.warnings)
    most = outcome.certificate.max_deletions[nodes]
    columns = {
        "node": nodes,
        "label": dataset.labels.numpy()[nodes],
        "degree": dataset.graph.count_neighbours().numpy()[nodes],
        "prediction": predicted.numpy()[nodes],
        "abstains": most[:, 0] < 0,
        "additions": (most >= 0).sum(1) - 1,
        "deletions": most[:, 0],
    }
    return CertifyResult(
        accuracy=metrics["test_acc"],
        abstentions=metrics["abstain_share"],
        score=metrics["certified_score"],
        table=certificate_table(outcome),
        nodes=pd.DataFrame(columns),
    )
