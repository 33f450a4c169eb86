"""E_β(L·T^β), the factor by which a perturbation can grow. Imports no torch."""

import math

from pymittagleffler import mittag_leffler

# Beyond this x, E_β(x^β) is exp(x)/β to the last digit.
ASYMPTOTIC = 100


def log10_envelope(beta: float, lipschitz: float, T: float) -> float:
    """log₁₀ E_β(L·T^β). The value itself soon overflows: it grows as exp(L^(1/β)·T)."""
    z = lipschitz * T**beta
    if z < ASYMPTOTIC**beta:
        return math.log10(mittag_leffler(z, beta, 1.0).real)
    try:
        return (math.pow(z, 1 / beta) - math.log(beta)) / math.log(10)
    except OverflowError:
        return math.inf
