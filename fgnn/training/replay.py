"""Replay an epoch as a CUDA graph. On small graphs, launching kernels takes most of the time."""

import warnings
from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor

from fgnn import kernels

# Ordinary epochs before the capture. They compile the kernels and create Adam's state.
WARM_UP = 3


class Replay:
    """Calls `step` a few times, captures it, and from then on replays it. Each call is one step.

    Attributes:
        capture: `captured`, `failed`, or `not tried`: too few calls, or a step that waits.
    """

    def __init__(self, step: Callable[[], Tensor]) -> None:
        self._step = step
        self._calls, self.capture = 0, "not tried"
        self._next = self._warm_up

    def __call__(self) -> Tensor:
        self._calls += 1
        return self._next()

    def _warm_up(self) -> Tensor:
        cuda: Any = torch.cuda
        stream = _side_stream(cuda.current_device())
        stream.wait_stream(cuda.current_stream())
        with cuda.stream(stream):
            out = self._step() if self._calls < WARM_UP else self._rehearse()
        cuda.current_stream().wait_stream(stream)
        return out

    def _rehearse(self) -> Tensor:
        """A step that waits for the device, as torchdiffeq's solvers do, cannot be captured."""
        mode = torch.cuda.get_sync_debug_mode()
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            torch.cuda.set_sync_debug_mode("warn")
            try:
                out = self._step()
            finally:
                torch.cuda.set_sync_debug_mode(mode)
        waits = any("called a synchronizing" in str(warning.message) for warning in caught)
        self._next = self._step if waits else self._capture
        return out

    def _capture(self) -> Tensor:
        graph, index = torch.cuda.CUDAGraph(), torch.cuda.current_device()
        stream, generator = torch.cuda.current_stream(), torch.cuda.default_generators[index]
        state = generator.clone_state()
        try:
            # This records the step without running it. PyTorch's own stream is on the first card.
            with torch.cuda.graph(graph, stream=_side_stream(index)):
                out = self._step()
        except RuntimeError as error:
            warnings.warn(
                f"The epoch cannot be captured as a CUDA graph, so it runs slower: {error}",
                stacklevel=1,
            )
            # A capture that fails can leave both of these in their capturing state.
            torch.cuda.set_stream(stream)
            generator.graphsafe_set_state(state)
            if not isinstance(error, torch.OutOfMemoryError):  # the portable path needs even more
                kernels.distrust(torch.device("cuda", index))
            self._next, self.capture = self._step, "failed"
            return self._step()

        def replay() -> Tensor:
            graph.replay()
            return out

        self._next, self.capture = replay, "captured"
        return replay()


@cache
def _side_stream(device: int) -> Any:
    """CUDA cannot capture work that was set up on its default stream.

    One serves the whole process, as cuBLAS keeps a workspace for every stream that it has seen.
    """
    return torch.cuda.Stream(device)
