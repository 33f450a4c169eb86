"""What a result was computed with."""

import json
import platform
import subprocess
from datetime import UTC, datetime
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import torch

import fgnn
from fgnn import kernels
from fgnn.foreign.isolation import matmul_precision

LIBRARIES = ("torch", "torch-geometric", "numba", "numpy", "scipy", "torchdiffeq", "hydra-core")


def provenance(device: torch.device) -> dict[str, Any]:
    """`Job.description` has the other half: what it was computed from."""
    on_gpu = device.type != "cpu"
    return {
        "versions": _versions(),
        "commit": _commit(),
        "device": str(device),
        "hardware": torch.cuda.get_device_name(device) if on_gpu else platform.machine(),
        "threads": torch.get_num_threads(),
        "kernels": kernels.name(device),
        "matmul_precision": matmul_precision(),
        "deterministic": torch.are_deterministic_algorithms_enabled(),
        "finished": datetime.now(UTC).isoformat(),
    }


@cache
def _versions() -> dict[str, str]:
    own = {"fgnn": fgnn.__version__, "python": platform.python_version()}
    return own | {library: metadata.version(library) for library in LIBRARIES}


@cache
def _commit() -> str | None:
    """Of fgnn's own checkout, with `-dirty` after changes; or of the git URL it came from."""
    root = Path(fgnn.__file__).parents[1]
    try:
        if (root / ".git").exists():
            command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
            described = subprocess.run(command, cwd=root, capture_output=True, text=True)
            return described.stdout.strip() or None
        origin = json.loads(metadata.distribution("fgnn").read_text("direct_url.json") or "{}")
    except (OSError, metadata.PackageNotFoundError):
        return None
    commit: str | None = origin.get("vcs_info", {}).get("commit_id")
    return commit
