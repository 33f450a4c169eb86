"""Join a pair of hand-written kernels to autograd, with derivatives of any order.

A backward kernel gives plain numbers, of which no further derivative can be taken. So under
`create_graph=True` the operation is computed again from its definition in `portable`, and autograd
differentiates that.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

Gradients = Sequence[Tensor | None]
Needs = Sequence[bool]  # for each input, whether its gradient is wanted


def apply_kernel(
    definition: Callable[..., Any],
    forward: Callable[..., Any],
    backward: Callable[..., Gradients],
    *inputs: Tensor,
) -> Tensor:
    """Compute `definition(*inputs)` with the kernels `forward` and `backward`.

    Args:
        definition: The operation in plain PyTorch. It returns a tensor, or a tuple of them.
        forward: Takes the inputs. Returns the same result, and the tensors to save.
        backward: Takes `Needs`, the inputs, the saved tensors, and the gradient of each result,
            which is None for an unused one of several. Returns the gradient of each input.
        inputs: Every tensor that the result depends on.
    """
    out: Tensor = _Kernel.apply((definition, forward, backward), *inputs)  # type: ignore[no-untyped-call]
    return out


def differentiable_gradients(
    definition: Callable[..., Any], inputs: Sequence[Tensor | None], grads: Gradients
) -> Gradients:
    """The gradient of each input, as a tensor that can be differentiated again.

    Args:
        definition: An operation in plain PyTorch.
        inputs: Its arguments. One that is None, or requires no gradient, gets None.
        grads: The gradient of each of its results, or None for an unused one.
    """
    # An input may depend on another, as a state does on the weights. Autograd follows that path
    # itself, so only the partial derivatives are wanted: fresh views do not depend on each other.
    views = [x if x is None else x.view_as(x) for x in inputs]
    wanted = {k: x for k, x in enumerate(views) if x is not None and x.requires_grad}
    results = definition(*views)
    pairs = zip(results if isinstance(results, tuple) else [results], grads, strict=True)
    used = [(out, grad) for out, grad in pairs if grad is not None and out.requires_grad]
    outputs, cotangents = [out for out, _ in used], [grad for _, grad in used]
    found = torch.autograd.grad(
        outputs, list(wanted.values()), cotangents, create_graph=True, allow_unused=True
    )
    return list(map(dict(zip(wanted, found, strict=True)).get, range(len(inputs))))


class _Kernel(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, functions: tuple[Any, Any, Any], *inputs: Tensor) -> Any:
        ctx.definition, forward, ctx.backward_kernel = functions
        out, saved = forward(*inputs)
        ctx.set_materialize_grads(isinstance(out, Tensor))
        ctx.save_for_backward(*inputs, *saved)
        return out

    @staticmethod
    def backward(ctx: Any, *grads: Tensor | None) -> Gradients:
        needs, tensors = ctx.needs_input_grad[1:], ctx.saved_tensors
        if torch.is_grad_enabled():
            return None, *differentiable_gradients(ctx.definition, tensors[: len(needs)], grads)
        return None, *ctx.backward_kernel(needs, *tensors, *grads)
