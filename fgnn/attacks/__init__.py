"""Attacks, by threat model: flips of edges, injected nodes and shifted features."""

from fgnn.attacks.base import Attack
from fgnn.attacks.features import FeatureAttack
from fgnn.attacks.injection.attack import InjectionAttack
from fgnn.attacks.injection.metagia import MetaGIA
from fgnn.attacks.injection.pgd import PGDInjection
from fgnn.attacks.injection.tdgia import TDGIA
from fgnn.attacks.modification.deeprobust import DeepRobustAttack
from fgnn.attacks.modification.dice import DICE
from fgnn.attacks.modification.ensemble.worst_case import WorstCase
from fgnn.attacks.modification.flips import FlipAttack, Flips, GreedyAttack
from fgnn.attacks.modification.grbcd import GRBCD
from fgnn.attacks.modification.lrbcd import LRBCD
from fgnn.attacks.modification.meta_pgd import MetaPGD
from fgnn.attacks.modification.metattack import Metattack
from fgnn.attacks.modification.prbcd import PRBCD
from fgnn.attacks.modification.random import RandomFlips
from fgnn.attacks.modification.topology import PGD, MinMax

__all__ = [
    "DICE",
    "GRBCD",
    "LRBCD",
    "PGD",
    "PRBCD",
    "TDGIA",
    "Attack",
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
    "PGDInjection",
    "RandomFlips",
    "WorstCase",
]
