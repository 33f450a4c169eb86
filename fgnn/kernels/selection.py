"""Which implementation serves a tensor: portable PyTorch, Numba or Triton."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import torch
from torch import Tensor

from fgnn.errors import check_choice
from fgnn.foreign.isolation import full_precision
from fgnn.kernels.tuned import Tuned

# A tuned kernel holds a whole row in registers. Wider rows take too long to compile.
MAX_WIDTH = 1024

# Not a ContextVar: CUDA's backward pass runs in another thread, and may repeat a forward pass.
_choices = ["auto"]
_distrusted: set[torch.device] = set()


@contextmanager
def use(choice: str) -> Iterator[None]:
    """Within the block, `portable` forces the defining path and `auto` takes the fastest."""
    check_choice("kernels", choice, ("auto", "portable"))
    distrusted = set(_distrusted)
    _choices.append(choice)
    try:
        yield
    finally:
        _choices.pop()
        _distrusted.intersection_update(distrusted)


def distrust(device: torch.device) -> None:
    """Use the portable path on this card, until the enclosing `use` block, and so the run, ends."""
    _distrusted.add(device)


def name(device: torch.device) -> str:
    """The kernels that serve floats on `device`: `numba`, `triton` or `portable`."""
    if tuned_for(torch.empty(1, device=device)) is None:
        return "portable"
    return "numba" if device.type == "cpu" else "triton"


def tuned_for(x: Tensor) -> Tuned | None:
    """The tuned kernels for `x`, or None where the portable path must serve."""
    if _choices[-1] == "portable" or x.numel() == 0 or x.shape[-1] > MAX_WIDTH:
        return None
    if torch.is_autocast_enabled(x.device.type):
        return None
    if x.is_cpu and x.dtype in (torch.float32, torch.float64):
        return _numba()
    if x.is_cuda and x.dtype == torch.float32 and x.device not in _distrusted:
        return _triton(x.device)
    return None


@cache
def _numba() -> Tuned:
    from fgnn.kernels import cpu

    return Tuned(cpu)


@cache
def _triton(device: torch.device) -> Tuned | None:
    """Trust the kernels only after they have matched the portable path on this card."""
    try:
        from fgnn.kernels import gpu
        from fgnn.kernels.selfcheck import check_against_portable

        tuned = Tuned(gpu)
        with full_precision():
            check_against_portable(tuned, device)
    except Exception as error:  # no Triton, no compiler, an old card, or a wrong value
        warnings.warn(
            f"The Triton kernels cannot be used on {device}, so the slower portable path runs. "
            f"{type(error).__name__}: {error}",
            stacklevel=1,
        )
        return None
    return tuned
