"""Whether a model's margins say how near it is to changing its answer, as every search assumes."""

import torch

from fgnn.attacks.modification.block import EMPTY
from fgnn.attacks.modification.objective import Objective
from fgnn.tasks.auc import roc_auc

TRIALS, ENOUGH = 6, 10  # graphs with random flips; turned nodes, on which a judgement can rest
LEAST_AUC = 0.75  # with which a small margin must foretell a changed answer
ERROR = 0.5  # over the root of the turned nodes: about twice the standard error of that AUC


@torch.no_grad()
def margins_mislead(objective: Objective) -> bool:
    """Whether they take only a few values, or random flips do not turn the nodes of low margin."""
    candidates, task = objective.candidates, objective.loss.task
    clean = objective.logits(candidates.graph)
    predicted = task.predictions(clean)
    margins = task.margins(clean, predicted)
    if len(margins.unique()) < min(len(margins) / 4, 50):
        return True
    count = max(1, len(candidates.edges) // 20)
    flips = (EMPTY.with_keys(candidates.draw(count)).keys for _ in range(TRIALS))
    answers = (task.predictions(objective.logits(candidates.flipped(keys))) for keys in flips)
    stayed = torch.cat([answer == predicted for answer in answers])
    if (turned := int((~stayed).view(TRIALS, -1).any(0).sum())) < ENOUGH:
        return False
    foretold = torch.stack([torch.zeros_like(margins), margins], 1).repeat(TRIALS, 1)
    return bool(roc_auc(foretold, stayed) + ERROR / turned**0.5 < LEAST_AUC)
