"""E_β(L·T^β), the factor by which a perturbation can grow. Imports no torch."""

import math

from pymittagleffler import mittag_leffler

# Beyond this x, E_β(x^β) is exp(x)/β to the last digit.
ASYMPTOTIC = 100


def log10_envelope(beta: float, lipschitz: float, T: float) -> float:
    """Return log₁₀ E_β(L·T^β), with E_β the Mittag-Leffler function.

    The value itself soon overflows: it grows as exp(L^(1/β)·T).

    Args:
        beta: The order β.
        lipschitz: The vector field's Lipschitz constant L.
        T: The end time.
    """
    z = lipschitz * T**beta
    if z < ASYMPTOTIC**beta:
        return math.log10(mittag_leffler(z, beta, 1.0).real)
    try:
        return (math.pow(z, 1 / beta) - math.log(beta)) / math.log(10)
    except OverflowError:
        return math.inf
