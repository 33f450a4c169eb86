"""The errors that a user can mend. The command line prints them without a traceback."""

from collections.abc import Iterable
from math import isfinite
from numbers import Integral, Real

TASKS = (
    "fgnn classifies the nodes of one graph, or whole graphs, with one class for each. It has no "
    "link prediction, multi-label classification or regression."
)


class FgnnError(Exception):
    """Its message names the cause and the remedy.

    It names a setting as Python does, as `rate` or as rate=0.1, and a component as SVD(). The
    command line spells these as its keys.

    Attributes:
        component: The key of the component that raised it, as `defense.svd`, where that is known.
            If several have a setting of one name, the message means this one's.
    """

    component: str | None = None


class SettingError(FgnnError, ValueError):
    """A setting or an argument has a value that cannot be used."""


class NotApplicableError(SettingError):
    """Sound settings that make no sense on this data. A sweep marks the cell, and goes on."""


class DataError(FgnnError):
    """A file is missing, unreachable or not what it should be."""


class ModelError(FgnnError):
    """A user's model raised an exception when it was tried. That exception is the cause."""


class DeviceMemoryError(FgnnError):
    """A GPU has run out of memory."""


class DivergedError(ArithmeticError):
    """A solve or a model's output is no longer finite. That is a result, not bad input."""


class ThreatModelError(RuntimeError):
    """An attack did something that its threat model forbids."""


def check_number(
    key: str,
    value: object,
    low: float = 0,
    high: float = float("inf"),
    *,
    above: bool = False,
    below: bool = False,
) -> None:
    """Require a finite number from `low` to `high`; `above` and `below` exclude those ends."""
    if isinstance(value, Real) and not isinstance(value, bool) and isfinite(value):
        at_excluded_end = (above and value == low) or (below and value == high)
        if low <= float(value) <= high and not at_excluded_end:
            return
    if isfinite(high):
        allowed = f"in {'(' if above else '['}{low}, {high}{')' if below else ']'}"
    else:
        allowed = f"{'above' if above else 'of at least'} {low}"
    raise SettingError(f"{key}={value!r} is not allowed: give a number {allowed}.")


def check_integer(key: str, value: object, low: int = 0, high: int | None = None) -> None:
    """Require a whole number from `low` to `high`."""
    whole = int(value) if isinstance(value, Integral) and not isinstance(value, bool) else None
    if whole is not None and low <= whole and (high is None or whole <= high):
        return
    allowed = f"of at least {low}" if high is None else f"from {low} to {high:,}"
    raise SettingError(f"{key}={value!r} is not allowed: give a whole number {allowed}.")


def check_choice(key: str, value: object, choices: Iterable[object]) -> None:
    """Require one of `choices`."""
    choices = list(choices)
    if value not in choices:
        listed = ", ".join(str(choice) for choice in choices)
        raise SettingError(f"{key}={value} is unknown. Choose from: {listed}.")
