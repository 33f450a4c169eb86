"""Defences that combine with any model."""

from fgnn.defenses.base import GraphFilter
from fgnn.defenses.jaccard import Jaccard
from fgnn.defenses.svd import SVD

__all__ = ["SVD", "GraphFilter", "Jaccard"]
