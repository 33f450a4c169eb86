"""Refuse work that cannot fit in memory before it starts, or explain why it has not fitted."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import torch

from fgnn.errors import DeviceMemoryError, SettingError

CGROUPS, OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
ALWAYS_FITS = 10**7  # bytes, for which asking the system is not worth its time
# By controller, for cgroup v2 and v1: the file with the limit, and the memory that cannot be freed.
_CGROUP_NAMES = {"": ("memory.max", "anon"), "memory": ("memory.limit_in_bytes", "total_rss")}


def require_memory(
    size: float, what: str, alternative: str, device: torch.device | None = None
) -> None:
    """Raise a `SettingError` if some work cannot fit in the memory that this process may take.

    Args:
        size: An estimate in bytes.
        what: The work, as the subject of the message.
        alternative: What to use in its place, besides a smaller graph.
        device: Where the work is done, by default on the host.
    """
    if size <= ALWAYS_FITS:
        return
    is_on_host = device is None or device.type == "cpu"
    if size > (available := available_memory() if is_on_host else _free_on_card(device)):
        raise SettingError(
            f"{what} needs about {size / 1e9:,.1f} GB, and {available / 1e9:,.1f} GB are free. "
            f"Use a smaller graph, or {alternative}."
        )


def _free_on_card(device: torch.device | None) -> int:
    """With what PyTorch holds for later use."""
    spare = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + spare


def available_memory() -> int:
    """The machine's free bytes, or fewer within the limit of a container or a Slurm job."""
    rooms = [psutil.virtual_memory().available]
    for line in OWN_CGROUPS.read_text().splitlines() if OWN_CGROUPS.exists() else []:
        _, controller, path = line.split(":", 2)
        own = Path(path.lstrip("/"))
        for group in (own, *own.parents) if controller in _CGROUP_NAMES else ():
            folder, (limit, held) = CGROUPS / controller / group, _CGROUP_NAMES[controller]
            with suppress(OSError, ValueError, KeyError):  # it has no limit, or is not visible
                usage = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                rooms.append(int((folder / limit).read_text()) - int(usage[held]))
    return max(0, int(min(rooms)))


@contextmanager
def explaining_device_memory(what: str, remedy: str) -> Iterator[None]:
    """If the GPU runs out of memory in the block, say so of `what`, with the `remedy`."""
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise DeviceMemoryError(
            f"{what} ran out of GPU memory. {remedy}, or use device=cpu."
        ) from error


def raise_if_device_fault(error: BaseException) -> None:
    """For code that goes on after a model's error: one of the GPU says nothing about the model."""
    if isinstance(error, torch.OutOfMemoryError | DeviceMemoryError) or "CUDA error" in str(error):
        raise error
