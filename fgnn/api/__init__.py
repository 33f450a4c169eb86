"""fgnn from Python: PyG's objects in, DataFrames out.

No call changes the caller's model, data or random state, and none writes anything but the cache.
"""

from fgnn.api.auditing import Audit, audit
from fgnn.api.certifying import CertifyResult, certify
from fgnn.api.holding import holdout
from fgnn.api.loading import load_dataset
from fgnn.api.running import AttackResult, attack, train
from fgnn.results.table import load_nodes, load_results

__all__ = [
    "AttackResult",
    "Audit",
    "CertifyResult",
    "attack",
    "audit",
    "certify",
    "holdout",
    "load_dataset",
    "load_nodes",
    "load_results",
    "train",
]
