"""How many things a share of them is, such as the flips of a rate."""

import math
from fractions import Fraction


def count_of(share: float, total: int) -> int:
    """⌊share·total⌋, in decimals as it was typed: 0.29 · 100 is 28.999… in floating point."""
    return math.floor(Fraction(str(share)) * total)
