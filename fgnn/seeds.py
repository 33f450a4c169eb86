"""Independent random streams: equal seeds in different roles never give the same numbers."""

import hashlib

import numpy as np


def derive(role: str, seed: int) -> int:
    """A 63-bit seed for one role, such as `victim`, `attack` or `split`."""
    return int.from_bytes(hashlib.sha256(f"{role}:{seed}".encode()).digest()[:8]) >> 1


def generator(role: str, seed: int) -> np.random.Generator:
    return np.random.default_rng(derive(role, seed))
