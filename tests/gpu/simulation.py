"""A GPU that is simulated on the CPU, and is as strict as CUDA.

It is PyTorch's spare backend. Its tensors wrap real ones, so all values are right. It refuses to
mix devices, to give NumPy its memory, to draw from the host's generators, and to wait for the host
during a capture. Its `index_add` sums in any order, its products can round as TF32 does, and
its backward pass has another thread. A captured step is replayed from a tape, without its Python.
It has no streams and no speed, and Numba's kernels stand in for Triton's.

`install` cannot be undone and uses private parts of PyTorch, so it needs a process of its own.
"""

import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import fields, is_dataclass, replace
from functools import cache, partial
from types import ModuleType, SimpleNamespace
from unittest.mock import MagicMock

import numpy as np
import torch
from torch.utils import _python_dispatch as dispatching

from fgnn.foreign.isolation import matmul_precision

CPU, aten = torch.device("cpu"), torch.ops.aten
INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}
# The host needs their value, or the size of their result.
WAITING = {aten._local_scalar_dense, aten.is_nonzero, aten.equal, aten.allclose, aten.bincount}
WAITING |= {aten.nonzero, aten.masked_select, aten._unique2, aten.unique_dim, aten.isin}
WAITING |= {aten.unique_consecutive, aten._linalg_check_errors}
PLAIN = {type(None), bool, int, float, str, torch.dtype, torch.device, torch.layout}
PRODUCTS = {aten.mm, aten.addmm, aten.bmm}
BACKWARD = ThreadPoolExecutor(1, "backward")

card = SimpleNamespace(
    device=None,  # until it is installed
    largest_tensor=float("inf"),  # in bytes
    free_memory=80 * 10**9,
    reports_waits=False,
    races=np.random.default_rng(0),  # decides the order of sums
    recording=None,  # the `CapturedGraph` of a capture in progress
)


class DeviceTensor(torch.Tensor):
    """It claims to be on the card. `host` holds its values."""

    __torch_function__ = torch._C._disabled_torch_function_impl
    is_cuda = True

    def __new__(cls, host):
        is_dense = host.layout == torch.strided
        layout = (
            {"strides": host.stride(), "storage_offset": host.storage_offset()} if is_dense else {}
        )
        self = cls._make_wrapper_subclass(
            cls, host.shape, dtype=host.dtype, device=card.device, **layout
        )
        self.host = host
        return self

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        return execute(operation, args, kwargs or {})

    def __repr__(self):
        return f"DeviceTensor({self.host})"

    def __format__(self, spec):
        return format(self.cpu(), spec)

    def __deepcopy__(self, memo):
        memo[id(self)] = twin = self.detach().clone().requires_grad_(self.requires_grad)
        vars(twin).update({key: x for key, x in vars(self).items() if key != "host"})
        return twin

    @property
    def data(self):
        return DeviceTensor(self.host)  # unlike detach(), with a version counter of its own

    @data.setter
    def data(self, other):
        torch.Tensor.data.__set__(self, other)
        self.host = other.host

    def tolist(self):
        return self.cpu().tolist()

    def numpy(self, *, force=False):
        if not force:
            raise TypeError("can't convert cuda:0 device type tensor to numpy")
        return self.detach().cpu().numpy()


def each_tensor(function, value):
    """`value`, with `function` applied to each tensor in it."""
    if type(value) in PLAIN:
        return value
    if isinstance(value, torch.Tensor):
        return function(value)
    if isinstance(value, list | tuple) and not isinstance(value, torch.Size):
        return type(value)([each_tensor(function, x) for x in value])
    if isinstance(value, dict):
        return {key: each_tensor(function, x) for key, x in value.items()}
    if is_dataclass(value):
        parts = {x.name: getattr(value, x.name) for x in fields(value)}
        return replace(value, **each_tensor(function, parts))
    return value


def tensors_in(value):
    found = []
    each_tensor(found.append, value)
    return found


def wait_for_card(reason):
    if card.recording is not None:
        raise RuntimeError(f"operation not permitted when stream is capturing: {reason}")
    if card.reports_waits:
        warnings.warn(f"called a synchronizing CUDA operation: {reason}", stacklevel=1)


def check_rules(operation, args, kwargs, strangers, is_moved):
    """Raise or wait as CUDA would. `strangers` are the operation's tensors on the host."""
    kind = operation.overloadpacket
    if kind in (aten.copy_, aten._to_copy):
        if strangers or is_moved:
            wait_for_card(operation)
        return
    indices = tensors_in(args[1]) if kind in INDEXING else []
    needs_size = kind in WAITING or operation is aten.repeat_interleave.Tensor
    if needs_size or any(x.dtype == torch.bool or x.is_cpu for x in indices):
        wait_for_card(operation)
    # CUDA takes from the host a single number, and the indices into a tensor of its own.
    misplaced = [x for x in strangers if x.dim() and not any(x is index for index in indices)]
    is_written = operation._schema.is_mutable and any(x is args[0] for x in strangers)
    if is_written or (misplaced and "device" not in kwargs):
        raise RuntimeError(f"Expected all tensors to be on the same device, in {operation}")
    if kwargs.get("generator") is not None:
        raise RuntimeError("Expected a 'cuda' device type for generator but found 'cpu'")


@cache
def traits(operation):
    """`is_plain`: no rule concerns it while all its tensors are on the card.

    `is_aliasing`: it returns one of its inputs, or a view of one.
    `is_in_place`: it returns its first input, with new values in the same shape.
    """
    kind, is_aliasing = (
        operation.overloadpacket,
        any(x.alias_info for x in operation._schema.returns),
    )
    special = {aten.copy_, aten._to_copy, aten.repeat_interleave, aten.index_add, aten.index_add_}
    is_in_place = is_aliasing and kind.__name__.endswith("_")
    return SimpleNamespace(
        is_plain=kind not in special | INDEXING | WAITING,
        is_aliasing=is_aliasing,
        is_in_place=is_in_place and torch.Tag.inplace_view not in operation.tags,
    )


def execute(operation, args, kwargs):
    """Most operations can break no rule, and take a short way."""
    known, kinds = traits(operation), set(map(type, args)) - PLAIN
    if not known.is_plain or kwargs or kinds != {DeviceTensor}:
        return execute_by_the_rules(operation, args, kwargs)
    out = compute(operation, [x.host if type(x) is DeviceTensor else x for x in args], kwargs)
    return on_card(out, operation, known, args, kwargs)


def execute_by_the_rules(operation, args, kwargs):
    strangers, residents = [], []

    def unwrap(tensor):
        is_resident = isinstance(tensor, DeviceTensor)
        (residents if is_resident else strangers).append(tensor)
        return tensor.host if is_resident else tensor

    inputs = each_tensor(unwrap, args), each_tensor(unwrap, kwargs) if kwargs else {}
    is_from_card = bool(residents)
    is_to_card = is_from_card if kwargs.get("device") is None else kwargs["device"] != CPU
    if not is_from_card and not is_to_card:
        return operation(*args, **kwargs)
    if strangers or kwargs or not traits(operation).is_plain:
        check_rules(operation, args, kwargs, strangers, is_from_card != is_to_card)

    inputs[1].update({"device": CPU} if "device" in kwargs else {})
    if operation.overloadpacket in (aten.index_add, aten.index_add_):
        inputs = shuffled_sum(*inputs[0]), inputs[1]
    out = compute(operation, *inputs)
    if operation is aten.copy_.default:
        return args[0]
    if not is_to_card or out is None:
        return out
    return on_card(out, operation, traits(operation), args, kwargs)


def on_card(out, operation, known, args, kwargs):
    if known.is_in_place:
        return args[0]
    out = allocate(out) if type(out) is torch.Tensor else each_tensor(allocate, out)
    if not known.is_aliasing:
        return out
    return dispatching.return_and_correct_aliasing(operation, args, kwargs, out)


def shuffled_sum(total, dim, index, terms):
    """The arguments of `index_add`, with the terms in another order. A tape needs the originals."""
    if card.recording is not None or torch.are_deterministic_algorithms_enabled():
        return total, dim, index, terms
    order = torch.from_numpy(card.races.permutation(len(index)))
    return total, dim, index[order], terms.index_select(dim, order)


def allocate(host):
    if host.numel() * host.element_size() > card.largest_tensor:
        raise torch.OutOfMemoryError("CUDA out of memory.")
    return DeviceTensor(host)


def as_tf32(x):
    """With 10 bits after the point."""
    return (x.view(torch.int32) & -(2**13)).view(x.dtype) if x.dtype == torch.float32 else x


def compute(function, args, kwargs):
    if getattr(function, "overloadpacket", None) in PRODUCTS and matmul_precision() != "highest":
        args = each_tensor(as_tf32, args)
    if card.recording is None:
        return function(*args, **kwargs)
    return card.recording.record(function, args, kwargs)


class CapturedGraph:
    """`torch.cuda.CUDAGraph`: the same operations again, on the same memory."""

    def __init__(self):
        self.tape, self.overwritten = [], []

    @contextmanager
    def capturing(self, stream):
        """The operations have to run, for their results' shapes. What they changed is put back."""
        card.recording = self
        try:
            with torch.random.fork_rng(devices=[]):
                yield
        finally:
            card.recording = None
            for tensor, before in reversed(self.overwritten):
                tensor.copy_(before)

    def record(self, function, args, kwargs):
        schema = getattr(function, "_schema", None)
        if schema and (function.is_view or torch.Tag.inplace_view in function.tags):
            return function(*args, **kwargs)
        given = dict(zip((x.name for x in schema.arguments), args, strict=False)) if schema else {}
        for argument in schema.arguments if schema else []:
            if argument.alias_info and argument.alias_info.is_write:
                written = tensors_in((given | kwargs).get(argument.name))
                self.overwritten += [(x.detach(), x.clone()) for x in written]
        out = function(*args, **kwargs)
        self.tape.append((function, *each_tensor(torch.Tensor.detach, (args, kwargs, out))))
        return out

    def replay(self):
        with torch.no_grad(), dispatching._disable_current_modes():
            for function, args, kwargs, out in self.tape:
                fresh = function(*each_tensor(torch.Tensor.detach, args), **kwargs)
                for old, new in zip(tensors_in(out), tensors_in(fresh), strict=True):
                    old.copy_(new)


def launch(kernel, *args):
    """Run one of Numba's kernels as if it were Triton's."""
    if not all(isinstance(x, DeviceTensor) for x in tensors_in(args)):
        raise ValueError("Pointer argument cannot be accessed from Triton (cpu tensor?)")
    with dispatching._disable_current_modes():
        return each_tensor(allocate, compute(kernel, each_tensor(lambda x: x.host, args), {}))


class Factories(dispatching.TorchDispatchMode):
    """Catches what makes a tensor on the card from none, as torch.zeros does."""

    _should_skip_dynamo = classmethod(lambda cls: False)  # nothing is compiled, and it costs time

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        return execute(operation, args, kwargs or {})


def in_own_thread(run_backward, *args, **kwargs):
    """As CUDA's backward pass: it has PyTorch's modes, but no `ContextVar` of the caller."""
    if threading.current_thread().name.startswith("backward"):
        return run_backward(*args, **kwargs)
    modes = dispatching._get_current_dispatch_mode_stack()

    def run():
        with torch.autograd.set_multithreading_enabled(False), ExitStack() as stack:
            for mode in modes:
                dispatching._push_mode(mode)
                stack.callback(dispatching._pop_mode)
            return run_backward(*args, **kwargs)

    return BACKWARD.submit(run).result()


def install():
    from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

    from fgnn import kernels
    from fgnn.evaluation import runtime
    from fgnn.kernels import cpu

    _setup_privateuseone_for_python_backend("simulated")
    torch.simulated.get_amp_supported_dtype = lambda: [torch.float16]  # a checkpoint asks
    card.device = torch.device("simulated", 0)
    torch._C._set_only_lift_cpu_tensors(True)  # so that torch.tensor(…, device=…) is a copy
    torch.autograd.set_multithreading_enabled(False)  # the engine has no thread for this backend
    torch.autograd._engine_run_backward = partial(
        in_own_thread, torch.autograd._engine_run_backward
    )
    torch.__future__.set_overwrite_module_params_on_conversion(True)
    Factories().__enter__()

    vars(torch.cuda).update(
        is_available=lambda: True,
        init=lambda: None,
        device_count=lambda: 1,
        current_device=lambda: 0,
        get_device_name=lambda device=None: "simulated GPU",
        mem_get_info=lambda device: (card.free_memory, card.free_memory),
        memory_reserved=lambda device: 0,
        memory_allocated=lambda device: 0,
        device=nullcontext,
        stream=nullcontext,
        Stream=MagicMock(side_effect=lambda device: MagicMock()),
        current_stream=MagicMock(),
        set_stream=MagicMock(),
        default_generators=[MagicMock()],
        get_sync_debug_mode=lambda: card.reports_waits,
        set_sync_debug_mode=partial(setattr, card, "reports_waits"),
        is_current_stream_capturing=lambda: card.recording is not None,
        CUDAGraph=CapturedGraph,
        graph=CapturedGraph.capturing,
    )
    runtime.choose_device = lambda setting: CPU if setting == "cpu" else card.device
    kernels.gpu = sys.modules["fgnn.kernels.gpu"] = ModuleType("fgnn.kernels.gpu")
    for name in ("aggregate", "entry_dots", "diffuse", "diffuse_backward"):
        setattr(kernels.gpu, name, partial(launch, getattr(cpu, name)))
