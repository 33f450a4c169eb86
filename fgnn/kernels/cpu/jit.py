"""Compile a loop with Numba, cache it on disk, and call it on tensors."""

import hashlib
import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import cache, cached_property
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar, cast

import numba
import torch
from filelock import FileLock
from numba import types
from numba.extending import NativeValue, models, register_model, unbox
from torch import Tensor

from fgnn.kernels.cpu.simd import Lanes

Array = Any  # inside a kernel, a pointer to a tensor's elements in row-major order
Arrays = tuple[Array, ...]
Sizes = tuple[Lanes, ...]
Loop = TypeVar("Loop", bound=Callable[..., Any])

HERE = Path(__file__).parent

lanes = cache(Lanes)

_ELEMENTS = {
    torch.float32: types.float32,
    torch.float64: types.float64,
    torch.int64: types.int64,
    torch.uint8: types.uint8,
}


class _Pointer(types.CPointer):
    """Passed as an address. Unlike a NumPy array, it costs nothing to pass or to index."""

    def __init__(self, dtype: Any) -> None:
        super().__init__(dtype)
        self.name = f"Elements{dtype}"


register_model(_Pointer)(models.PointerModel)


@unbox(_Pointer)
def _from_address(pointer: _Pointer, address: Any, context: Any) -> Any:
    raw = context.pyapi.long_as_voidptr(address)
    return NativeValue(context.builder.bitcast(raw, context.context.get_value_type(pointer)))


class Kernel:
    """A loop over `prange`, run on as many threads as PyTorch has.

    Each iteration writes only its own rows, so the result does not depend on the threads.
    """

    def __init__(self, loop: Callable[..., None]) -> None:
        self._serial, self._parallel = _Compiled(loop, False), _Compiled(loop, True)

    def __call__(self, *args: Tensor | Lanes | int | tuple[Tensor | Lanes, ...] | None) -> None:
        """Run the loop. Tensors that it writes must be contiguous.

        A tuple may hold only what the loop reads: with several threads, Numba can drop a write to
        an array that is no argument of its own. None stands for an absent array, and must be an
        argument of its own too, or Numba keeps the branch that reads it.
        """
        threads = min(torch.get_num_threads(), numba.config.NUMBA_NUM_THREADS)
        if threads == 1:
            self._serial(args)
            return
        _start_threads()
        numba.set_num_threads(threads)
        self._parallel(args)


class _Compiled:
    def __init__(self, loop: Callable[..., None], parallel: bool) -> None:
        self._loop, self._parallel = loop, parallel
        self._entries: dict[tuple[object, ...], Callable[..., None]] = {}

    @cached_property
    def _dispatcher(self) -> Any:
        # Numba files its cache under the function's name, and notices neither `parallel` nor a
        # change to another module, such as simd.py. So the name carries both.
        loop = FunctionType(self._loop.__code__, self._loop.__globals__)
        loop.__qualname__ += f"_{'parallel' if self._parallel else 'serial'}_{_source_digest(HERE)}"
        options = {"error_model": "numpy", "fastmath": {"contract"}, "no_cfunc_wrapper": True}
        return _cached(numba.njit(loop, parallel=self._parallel, **options))

    def __call__(self, args: tuple[Any, ...]) -> None:
        kinds: list[object] = []
        alive: list[Tensor] = []
        values = _native_values(args, kinds, alive)
        key = tuple(kinds)
        if key not in self._entries:
            with self._lock():
                self._entries[key] = self._dispatcher.compile(tuple(map(_type_of, args)))
        self._entries[key](*values)

    def _lock(self) -> AbstractContextManager[object]:
        """Two processes that save at once can file one's code under the other's signature."""
        folder = self._dispatcher.stats.cache_path
        if folder is None:
            return nullcontext()
        return FileLock(Path(folder) / f"{self._loop.__name__}.lock")


def compiled(loop: Loop, **options: bool) -> Loop:
    """A plain loop on NumPy arrays, which may call others of its own folder."""
    loop.__qualname__ += f"_{_source_digest(Path(loop.__code__.co_filename).parent)}"
    return cast(Loop, _cached(numba.njit(loop, error_model="numpy", forceinline=True, **options)))


def borrowing(loop: Loop) -> Loop:
    """`compiled`, for a loop that makes no array and returns none.

    It then counts no references to its arguments, which would take longer than a short loop does.
    """
    return compiled(loop, _nrt=False)


def _cached(dispatcher: Any) -> Any:
    try:
        dispatcher.enable_caching()  # beside the source, or else in the user's cache folder
    except RuntimeError:
        warnings.warn(
            "No folder can hold the compiled kernels, so each process compiles its own. "
            "Point NUMBA_CACHE_DIR at a folder that you can write to.",
            stacklevel=1,
        )
    return dispatcher


def _native_values(args: tuple[Any, ...], kinds: list[object], alive: list[Tensor]) -> Any:
    """Replace tensors by addresses. Adds the types to `kinds`, and the tensors to `alive`."""
    values = []
    for arg in args:
        if type(arg) is tuple:
            arg = _native_values(arg, kinds, alive)
        elif type(arg) is Lanes:
            kinds.append(arg.name)
        elif isinstance(arg, Tensor):
            if not arg.is_cpu:
                raise RuntimeError(f"A tensor is on {arg.device}, but the state is on the CPU.")
            kinds.append(arg.dtype)
            alive.append(arg := arg.contiguous())
            arg = arg.data_ptr()
        else:
            kinds.append(type(arg))
        values.append(arg)
    return tuple(values)


def _type_of(arg: object) -> Any:
    if isinstance(arg, tuple):
        return types.Tuple(tuple(map(_type_of, arg)))
    if isinstance(arg, Tensor):
        return _Pointer(_ELEMENTS[arg.dtype])
    return arg if isinstance(arg, Lanes) else numba.typeof(arg)


@cache
def _start_threads() -> None:
    """Numba shares PyTorch's OpenMP pool, and resets its size when it starts."""
    threads = torch.get_num_threads()
    numba.get_num_threads()
    torch.set_num_threads(threads)


@cache
def _source_digest(folder: Path) -> str:
    sources = [*sorted(folder.glob("*.py")), HERE.parent / "portable.py"]
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:12]
