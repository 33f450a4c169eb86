"""The device, the threads and the memory allocator that a run uses."""

import ctypes
import os
import platform
import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

import torch

from fgnn import kernels
from fgnn.errors import SettingError, check_choice

# Below this size threads gain little.
MIN_NODES_FOR_THREADS = 10_000


def choose_device(setting: str) -> torch.device:
    """The device that `auto`, `cpu`, `cuda` or `cuda:N` stands for on this machine."""
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", setting):
        check_choice("device", setting, ("auto", "cpu", "cuda", "cuda:N"))
    gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if setting == "cpu" or (setting == "auto" and not gpus):
        return torch.device("cpu")
    current = torch.cuda.current_device() if torch.cuda.is_initialized() else 0
    index = int(setting.partition(":")[2] or current)
    if index >= gpus:
        remedy = f"cuda:0 to cuda:{gpus - 1}" if gpus else "device=cpu, or a CUDA build and a GPU"
        raise SettingError(
            f"device={setting}: PyTorch {torch.__version__} sees {gpus or 'no'} GPUs. Use {remedy}."
        )
    return torch.device("cuda", index)


@contextmanager
def configured(config: Mapping[str, Any], nodes: int) -> Iterator[torch.device]:
    """Apply `config`'s `device`, `threads`, `kernels` and `deterministic`, for so many `nodes`."""
    device, threads = choose_device(config["device"]), config["threads"]
    available = torch.get_num_threads()  # follows OMP_NUM_THREADS
    if threads == "auto":
        threads = available if nodes >= MIN_NODES_FOR_THREADS else 1
    with ExitStack() as stack:
        stack.enter_context(kernels.use(config["kernels"]))
        if config.get("deterministic") and not torch.are_deterministic_algorithms_enabled():
            os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")  # cuBLAS needs it for that
            stack.callback(torch.use_deterministic_algorithms, False)
            torch.use_deterministic_algorithms(True)
        if device.type != "cpu":
            torch.cuda.init()  # or its generator would go unseeded
            stack.enter_context(torch.cuda.device(device))
        stack.callback(torch.set_num_threads, available)
        torch.set_num_threads(threads)
        yield device


@cache
def keep_freed_memory() -> None:
    """Stop glibc from returning each epoch's buffers to the system and faulting them in again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3  # from malloc.h
        libc = ctypes.CDLL(None)
        libc.mallopt(mmap_threshold, 2**28)  # larger buffers would fragment the heap
        libc.mallopt(trim_threshold, 2**31 - 1)
