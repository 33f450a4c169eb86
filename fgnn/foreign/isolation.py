"""Keep the process's global state from passing into a block of code, or out of it."""

import random
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np
import torch


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed the global generators of Python, NumPy and PyTorch, and restore them afterwards.

    PyTorch's global switches are restored too, since a module may set them for its own use.
    """
    gpus = [torch.cuda.current_device()] if torch.cuda.is_initialized() else []
    with ExitStack() as stack:
        stack.enter_context(torch.random.fork_rng(devices=gpus))
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())
        stack.callback(torch.set_default_dtype, torch.get_default_dtype())
        stack.callback(torch.set_grad_enabled, torch.is_grad_enabled())
        stack.callback(_restore_threads, torch.get_num_threads())
        random.seed(seed)
        np.random.seed(seed % 2**32)
        torch.default_generator.manual_seed(seed)
        if gpus:
            torch.cuda.manual_seed(seed)
        yield


def _restore_threads(count: int) -> None:
    if torch.get_num_threads() != count:
        torch.set_num_threads(count)


def matmul_precision() -> str:
    """PyTorch's name for how it multiplies float32 matrices: `highest`, or `high` with TF32."""
    try:
        return torch.get_float32_matmul_precision()
    except RuntimeError:  # it was set through `fp32_precision`, which that call does not follow
        return "high" if torch.backends.cuda.matmul.fp32_precision == "tf32" else "highest"


@contextmanager
def full_precision() -> Iterator[None]:
    """Turn off TF32 in the block. With it, two equal calls can differ in the fourth digit."""
    with ExitStack() as stack:
        try:
            if (before := torch.get_float32_matmul_precision()) != "highest":
                stack.callback(torch.set_float32_matmul_precision, before)
                torch.set_float32_matmul_precision("highest")
        except RuntimeError:  # PyTorch has two switches, and refuses to mix them
            matmul = torch.backends.cuda.matmul
            stack.callback(setattr, matmul, "fp32_precision", matmul.fp32_precision)
            matmul.fp32_precision = "ieee"
        yield
