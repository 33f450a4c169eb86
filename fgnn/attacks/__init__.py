"""Attacks, by threat model: flips of edges, also at single nodes, new nodes and new features."""

from fgnn.attacks.base import Attack, ModelAttack
from fgnn.attacks.features import FeatureAttack
from fgnn.attacks.injection.attack import InjectionAttack
from fgnn.attacks.injection.metagia import MetaGIA
from fgnn.attacks.injection.pgd import PGDInjection
from fgnn.attacks.injection.tdgia import TDGIA
from fgnn.attacks.modification.deeprobust import DeepRobustAttack
from fgnn.attacks.modification.dice import DICE
from fgnn.attacks.modification.ensemble.worst_case import WorstCase
from fgnn.attacks.modification.flips import FlipAttack, GreedyAttack
from fgnn.attacks.modification.grbcd import GRBCD
from fgnn.attacks.modification.lrbcd import LRBCD
from fgnn.attacks.modification.meta_pgd import MetaPGD
from fgnn.attacks.modification.metattack import Metattack
from fgnn.attacks.modification.prbcd import PRBCD
from fgnn.attacks.modification.random import RandomFlips
from fgnn.attacks.modification.topology import PGD, MinMax
from fgnn.attacks.modification.transfer import Transfer
from fgnn.attacks.realistic.features import BitFlips, WorstShift, feature_attack
from fgnn.attacks.realistic.injection import WorstInjection
from fgnn.attacks.targeted.base import TargetedAttack
from fgnn.attacks.targeted.nettack import Nettack
from fgnn.threats.edges import Flips

__all__ = [
    "DICE",
    "GRBCD",
    "LRBCD",
    "PGD",
    "PRBCD",
    "TDGIA",
    "Attack",
    "BitFlips",
    "DeepRobustAttack",
    "FeatureAttack",
    "FlipAttack",
    "Flips",
    "GreedyAttack",
    "InjectionAttack",
    "MetaGIA",
    "MetaPGD",
    "Metattack",
    "MinMax",
    "ModelAttack",
    "Nettack",
    "PGDInjection",
    "RandomFlips",
    "TargetedAttack",
    "Transfer",
    "WorstCase",
    "WorstInjection",
    "WorstShift",
    "feature_attack",
]
