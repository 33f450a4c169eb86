"""Tools for code that fgnn does not ship: tell it from ours, copy it, seed it and fingerprint it.

A class is foreign wherever it derives from. `models.adapter` applies these tools to models,
`defenses.Compose` to defences, and `attacks.base.sandbox` to attacks.
"""

from fgnn.foreign.copies import attributes_of, copy_of, tensor_hooks
from fgnn.foreign.identity import digest, is_foreign, overrides
from fgnn.foreign.isolation import seeded

__all__ = [
    "attributes_of",
    "copy_of",
    "digest",
    "is_foreign",
    "overrides",
    "seeded",
    "tensor_hooks",
]
