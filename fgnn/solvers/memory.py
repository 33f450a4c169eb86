"""The history sum that gives a fractional equation its memory."""

from typing import Any

import torch
from torch import Tensor


def history_sum(
    history: Tensor, k: int, term: Tensor, weights: Tensor, base: Tensor | None
) -> Tensor:
    """Store `term` as row k, and return base + Σ_{j≤k} weights[k − j]·history[j].

    Args:
        history: [steps, size], written in place.
        k: The step.
        term: It has `size` elements, and the result has its shape.
        weights: [steps].
        base: Of the shape of `term`, or None for 0.
    """
    history[k] = term.reshape(-1)
    total = (weights[: k + 1].flip(0) @ history[: k + 1]).view(term.shape)
    return total if base is None else total.add_(base)


class Memory:
    """The running convolution Σ_{j≤k} w_{k−j} f_j, fed one term f_k at a time.

    Autograd sees one node a step, not one for each pair of steps.
    """

    def __init__(self, weights: Tensor, like: Tensor) -> None:
        self._weights = weights.to(like)
        self._history = like.new_empty(len(weights), like.numel())
        self._link: Tensor | None = None
        self._step = 0

    def add(self, term: Tensor, *, to: Tensor) -> Tensor:
        """Append `term`, and return `to` plus the weighted sum of all terms so far."""
        total: Tensor
        total, self._link = _Add.apply(  # type: ignore[no-untyped-call]
            term, to, self._weights, self._link, self._history, self._step
        )
        self._step += 1
        return total


class _Add(torch.autograd.Function):
    """One step of the convolution.

    With λ_k the cotangent of step k's sum, that of f_j is Σ_{k≥j} w_{k−j} λ_k: the same
    convolution, backwards in time. Each step hands the next a `link` that holds no data. It makes
    autograd visit the steps in reverse, and its cotangent carries the history of the λ_k.
    """

    @staticmethod
    def forward(
        ctx: Any,
        term: Tensor,
        base: Tensor,
        weights: Tensor,
        link: Tensor | None,
        history: Tensor,
        k: int,
    ) -> tuple[Tensor, Tensor]:
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(weights, term if ctx.needs_input_grad[2] else None)
        ctx.k, ctx.shape = k, term.shape
        # Only the gradient of the order needs the history to outlive the solve.
        ctx.history = history if ctx.needs_input_grad[2] else None
        link = term.new_zeros(()).expand(history.shape)
        return history_sum(history, k, term, weights, base), link

    @staticmethod
    def backward(ctx: Any, grad: Tensor | None, later: Tensor | None) -> tuple[Tensor | None, ...]:
        weights, term = ctx.saved_tensors
        k, steps_after = ctx.k, len(weights) - 1 - ctx.k
        if grad is None:
            grad = weights.new_zeros(ctx.shape)
        if later is None:  # the last step that the loss depends on
            later = grad.new_empty(len(weights), grad.numel())
            # Steps that the loss does not reach count as zero. And anomaly detection would take
            # the rows not yet written for NaNs.
            if steps_after or torch.is_anomaly_enabled():
                later.zero_()
        grad_weights = None
        if torch.is_grad_enabled():  # create_graph=True: nothing may be written in place
            later = later.select_scatter(grad.reshape(-1), 0, steps_after)
            ahead = later[: steps_after + 1].flip(0)  # λ_k, λ_{k+1}, …
            grad_term = (weights[: steps_after + 1] @ ahead).view(ctx.shape)
            if term is not None:  # unlike the history, the term knows what it depends on
                grad_weights = torch.cat([ahead @ term.reshape(-1), weights.new_zeros(k)])
        else:
            grad_term = history_sum(later, steps_after, grad, weights, None)
            if ctx.history is not None:
                grad_weights = torch.zeros_like(weights)
                grad_weights[: k + 1] = (ctx.history[: k + 1] @ grad.reshape(-1)).flip(0)
        grad_link = later if ctx.needs_input_grad[3] else None
        return grad_term, grad, grad_weights, grad_link, None, None
