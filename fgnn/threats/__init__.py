"""What an attacker may do. A threat model checks each perturbation, outside the attack."""

from fgnn.threats.base import NoThreat, ThreatModel
from fgnn.threats.edges import EdgeFlips
from fgnn.threats.features import FeatureFlips, FeatureShift, ScaledShift
from fgnn.threats.graphs import GraphFlips
from fgnn.threats.injection import NodeInjection
from fgnn.threats.targets import FlipsAtTargets

__all__ = [
    "EdgeFlips",
    "FeatureFlips",
    "FeatureShift",
    "FlipsAtTargets",
    "GraphFlips",
    "NoThreat",
    "NodeInjection",
    "ScaledShift",
    "ThreatModel",
]
