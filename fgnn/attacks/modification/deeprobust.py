"""DeepRobust's own attacks in fgnn's pipeline. All its import quirks are here."""

import io
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from importlib import import_module
from importlib.metadata import version
from importlib.util import find_spec
from types import ModuleType
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch

from fgnn.attacks.base import LabelAttack
from fgnn.attacks.modification.dice import DICE
from fgnn.attacks.modification.flips import FlipAttack
from fgnn.attacks.surrogate import seeded_torch
from fgnn.attacks.target import Target
from fgnn.data.dataset import UNLABELLED
from fgnn.data.matrices import to_scipy, undirected_pairs
from fgnn.errors import NotApplicableError, SettingError, check_choice
from fgnn.graph.pairs import symmetric_difference
from fgnn.limits import require_memory
from fgnn.threats.edges import Flips

# Each method, with about how many n×n arrays of floats it holds at once.
METHODS = {"Metattack": 30, "MetaApprox": 30, "PGDAttack": 20, "MinMax": 20, "DICE": 0}
# These classes need packages that DeepRobust does not declare, and fail the whole import.
_UNDECLARED = {
    "global_attack.prbcd": ("PRBCD", "torch_sparse"),
    "targeted_attack.sga": ("SGAttack", "torch_scatter"),
}


def require_deeprobust() -> None:
    """Raise a `SettingError` that says how to install DeepRobust, if it is missing."""
    if find_spec("deeprobust") is None:
        raise SettingError(
            "DeepRobustAttack() needs an extra. This installs it, and keeps your PyTorch: "
            f"pip install 'fgnn[deeprobust]' torch=={version('torch')}"
        )


def load(name: str) -> Any:
    """Import the module `deeprobust.graph.<name>`."""
    require_deeprobust()
    for module, (kind, package) in _UNDECLARED.items():
        if find_spec(package) is None:
            placeholder = ModuleType(f"deeprobust.graph.{module}")
            setattr(placeholder, kind, None)
            sys.modules.setdefault(placeholder.__name__, placeholder)
    with quiet():
        return import_module(f"deeprobust.graph.{name}")


@contextmanager
def quiet() -> Iterator[None]:
    """Silence DeepRobust, which prints meaningless accuracies and warns of its own old calls."""
    with redirect_stdout(io.StringIO()), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


@dataclass(frozen=True)
class Arrays:
    """A target as DeepRobust takes it. Its loaders, which download, are never called."""

    adjacency: sp.csr_matrix
    features: sp.csr_matrix
    labels: np.ndarray  # 0 where the attacker may not see them
    train: np.ndarray
    val: np.ndarray
    test: np.ndarray
    classes: int

    @staticmethod
    def of(target: Target) -> "Arrays":
        adjacency, x = (
            sp.csr_matrix(to_scipy(m)) for m in (target.graph.adjacency, target.graph.x)
        )
        train, val, test = (nodes.numpy() for nodes in vars(target.split).values())
        labels = target.labels.clamp(min=0).numpy()
        return Arrays(adjacency, x, labels, train, val, test, target.num_classes)

    def gcn(self, linear: bool = False) -> Any:
        """DeepRobust's GCN, trained. The linear one sees no validation label."""
        sizes = self.features.shape[1], 16, self.classes
        model = load("defense").GCN(*sizes, with_relu=not linear, device="cpu")
        model.fit(
            self.features, self.adjacency, self.labels, self.train, None if linear else self.val
        )
        return model


@dataclass(frozen=True)
class DeepRobustAttack(FlipAttack, LabelAttack):
    """DeepRobust's implementation of an attack, given the same labels and nodes as fgnn's own.

    Its Metattack runs as Meta-Self, without the degree test. Its attacks can undo their own flips,
    and so spend less than the budget.

    Attributes:
        method: `Metattack`, `MetaApprox`, `PGDAttack`, `MinMax` or `DICE`.
    """

    needs_symmetry = True

    method: str = "Metattack"

    def __post_init__(self) -> None:
        FlipAttack.__post_init__(self)
        LabelAttack.__post_init__(self)
        check_choice("method", self.method, METHODS)
        require_deeprobust()

    def sees_test_labels(self) -> bool:
        return self.method == "DICE" or self._uses_known_labels()

    def _uses_known_labels(self) -> bool:
        return bool(self.knows_labels) and self.method not in ("DICE", "MinMax")

    def resolve_settings(self, target: Target) -> dict[str, Any]:
        if target.graph.is_weighted:
            raise NotApplicableError(
                "DeepRobust's attacks take every edge to weigh 1, and this graph has weights. "
                "Use fgnn's own attack of that name, or load the graph with weights=ignore."
            )
        if self.method == "DICE" and (target.labels == UNLABELLED).any():
            raise NotApplicableError(
                "DeepRobust's DICE needs every node's label, and some are unlabelled. Use DICE()."
            )
        n = target.graph.num_nodes
        what = f"DeepRobust's {self.method} on {n:,} nodes"
        require_memory(4 * METHODS[self.method] * n * n, what, "Metattack() or DICE()")
        if self.method == "DICE":  # it would search for absent pairs for ever
            DICE(self.rate).resolve_settings(target)
        return {} if self._uses_known_labels() else {"knows_labels": None}

    def __call__(self, target: Target, rng: np.random.Generator) -> Flips:
        graph, state = target.graph, np.random.get_state()
        try:
            np.random.seed(rng.integers(2**32))
            with seeded_torch(rng), quiet():
                attacked = self._attack(Arrays.of(target), self.budget(graph))
        finally:
            np.random.set_state(state)
        pairs = undirected_pairs(sp.csr_array(attacked))
        return Flips(symmetric_difference(graph.pairs, pairs, graph.num_nodes))

    def _attack(self, data: Arrays, budget: int) -> Any:
        kind, n = getattr(load("global_attack"), self.method), len(data.labels)
        if self.method == "DICE":
            attack = kind()
            attack.attack(data.adjacency, data.labels, budget)
            return attack.modified_adj
        graph = data.features, data.adjacency.toarray()
        if self.method.startswith("Meta"):
            attack = kind(data.gcn(linear=True), n, data.features.shape, lambda_=0)
            if self.knows_labels:
                known = torch.from_numpy(data.labels)
                attack.self_training_label = lambda labels, train: known
            # Its degree test asks for tens of gigabytes, and has a wrong sign.
            others = np.concatenate([data.val, data.test])
            attack.attack(*graph, data.labels, data.train, others, budget, ll_constraint=False)
        else:
            model = data.gcn()
            labels = data.labels if self.knows_labels else model.predict().argmax(1).numpy()
            labels[data.train] = data.labels[data.train]
            nodes = (
                data.train if self.method == "MinMax" else np.concatenate([data.train, data.test])
            )
            attack = kind(model, n)
            attack.attack(*graph, labels, nodes, budget)
        return attack.modified_adj.numpy()
