"""Which solver settings are valid. Imports no torch, so that bad ones are refused at once."""

import math

from fgnn.errors import SettingError, check_choice, check_number

FRACTIONAL_METHODS = ("predictor", "corrector")
ORDINARY_METHODS = ("rk4", "dopri5")
# The history costs time that is quadratic in the steps, and one stored state for each.
MAX_STEPS = 100_000


def check_order(beta: float, method: str, prefix: str = "") -> None:
    """Require an order that a method can solve.

    Args:
        beta: The order, in (0, 1].
        method: The name of the scheme.
        prefix: Put before the settings' names in errors.
    """
    check_choice("method", method, FRACTIONAL_METHODS + ORDINARY_METHODS)
    check_number(f"{prefix}beta", beta, 0, 1, above=True)
    if method in ORDINARY_METHODS and beta != 1:
        raise SettingError(
            f"{method} solves only order 1, but {prefix}beta={beta}. "
            f"Set {prefix}beta=1, or choose {' or '.join(FRACTIONAL_METHODS)}."
        )


def count_steps(T: float, step_size: float, prefix: str = "", limit: int = MAX_STEPS) -> int:
    """Return T / step_size, which must be a whole number up to rounding.

    Args:
        T: The end time.
        step_size: The step h.
        prefix: Put before the settings' names in errors.
        limit: The most steps that are allowed.
    """
    check_number(f"{prefix}T", T)
    check_number(f"{prefix}step_size", step_size, above=True)
    ratio = T / step_size
    settings = f"{prefix}T={T} with {prefix}step_size={step_size}"
    if ratio > limit + 0.5:
        raise SettingError(
            f"{settings} takes {ratio:.6g} steps, and the limit is {limit:,}. "
            f"Lower {prefix}T or raise {prefix}step_size."
        )
    steps = round(ratio)
    if not math.isclose(ratio, steps, rel_tol=1e-7):
        above = math.ceil(ratio)
        raise SettingError(
            f"{settings} takes {ratio:.8g} steps, which is not a whole number. "
            f"Try {prefix}T={above * step_size:.10g} or {prefix}step_size={T / above:.10g}."
        )
    return steps
