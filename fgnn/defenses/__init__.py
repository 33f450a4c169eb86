"""Defences: filters, GNNGuard, self-training, adversarial training and smoothing, and stacks."""

from fgnn.defenses.adversarial import AdversarialTraining
from fgnn.defenses.adversarial_edges import AdversarialEdges
from fgnn.defenses.base import Defense, GraphFilter
from fgnn.defenses.compose import Compose
from fgnn.defenses.gnnguard import GNNGuard
from fgnn.defenses.gpr_gae import GPRGAE
from fgnn.defenses.hash_vote import HashVote
from fgnn.defenses.jaccard import Jaccard
from fgnn.defenses.self_training import SelfTraining
from fgnn.defenses.smoothing import Smoothing
from fgnn.defenses.svd import SVD

__all__ = [
    "GPRGAE",
    "SVD",
    "AdversarialEdges",
    "AdversarialTraining",
    "Compose",
    "Defense",
    "GNNGuard",
    "GraphFilter",
    "HashVote",
    "Jaccard",
    "SelfTraining",
    "Smoothing",
]
