"""A whole solve as one operation: a `Multistep` recurrence over the fused fields.

It works in two buffers, one for the states and one for their cotangents. The nodes are ordered by
their distance from those whose output is wanted, so that a late step, on which only the nearest
depend, computes just the first rows.
"""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from fgnn.graph import SparseMatrix
from fgnn.graph.neighbourhood import Neighbourhood, around
from fgnn.kernels import portable
from fgnn.kernels.autograd import differentiable_gradients
from fgnn.kernels.cpu.buffers import empty
from fgnn.kernels.cpu.fields import Beltrami, Diffusion
from fgnn.kernels.cpu.recurrence import sum_earlier
from fgnn.solvers.multistep import Multistep


def unroll(
    adjacency: SparseMatrix,
    x0: Tensor,
    attention: tuple[Tensor, Tensor, int],
    nodes: Tensor | None,
    *,
    scheme: Multistep,
    gate: Tensor,
    is_beltrami: bool = False,
    multiples: tuple[Tensor | None, Tensor | None] = (None, None),
) -> Tensor:
    """Run a recurrence from X₀, and return its last state, [len(nodes), width].

    Args:
        adjacency: The edge weights, [all nodes, all nodes].
        x0: The first state X₀, [all nodes, width].
        attention: The field's `weight`, `bias` and `heads`.
        nodes: The rows to return, or None for all.
        scheme: The recurrence.
        gate: The field's factor, of no dimensions.
        is_beltrami: Whether the field is `portable.beltrami`, or else `portable.diffuse`.
        multiples: Both [steps + 1]. They add to each state a multiple of X₀, and one of X₀
            detached.
    """
    if adjacency.shape != (len(x0), len(x0)):
        raise ValueError(f"An adjacency of shape {adjacency.shape} does not fit {len(x0)} nodes.")
    (weight, bias, heads), near = attention, around(adjacency.pattern, nodes)
    plan = _Plan(scheme, near, heads, Beltrami if is_beltrami else Diffusion)
    edge_weight = near.edge_values(adjacency).to(x0.dtype)
    gain = (scheme.gain * gate.to(x0.dtype)).to(x0.dtype)
    inputs = x0, edge_weight, weight, bias, gain, scheme.coupling, *multiples
    last: Tensor = _Unroll.apply(plan, *inputs)  # type: ignore[no-untyped-call]
    return near.wanted_rows(last)


@dataclass(frozen=True)
class _Plan:
    scheme: Multistep
    near: Neighbourhood
    heads: int
    field: type[Diffusion]

    def rows(self, k: int, extra_hops: int = 0) -> int:
        """How many rows of state k the output depends on."""
        evaluations = (len(self.scheme.coupling) - 1 - k) // self.scheme.delay
        return self.near.within(evaluations * self.field.hops + extra_hops)

    def portable_solve(
        self,
        x0: Tensor,
        edge_weight: Tensor,
        weight: Tensor,
        bias: Tensor,
        gate: Tensor,
        *rest: Any,
    ) -> Tensor:
        """What `_Unroll` computes from the same inputs, in plain PyTorch."""
        coupling, of_x0, of_detached = rest
        coupling, delay = _coupling(coupling, x0, of_x0), self.scheme.delay
        adjacency = SparseMatrix(self.near.pattern, edge_weight)
        states = [x0.index_select(0, self.near.order)]
        for k in range(1, len(coupling)):
            state: Any = sum(c * x for c, x in zip(coupling[k, :k], states, strict=True))
            if of_detached is not None:
                state = state + of_detached[k] * states[0].detach()
            if k >= delay:
                field = adjacency, states[k - delay], weight, bias, self.heads, gate
                is_beltrami = self.field is Beltrami
                state += portable.beltrami(*field) if is_beltrami else portable.diffuse(*field)[0]
            states.append(state)
        return states[-1][: self.rows(len(coupling) - 1)]


class _Unroll(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        plan: _Plan,
        x0: Tensor,
        edge_weight: Tensor,
        weight: Tensor,
        bias: Tensor,
        gate: Tensor,
        plain_coupling: Tensor,
        *multiples: Tensor | None,
    ) -> Tensor:
        delay, coupling = plan.scheme.delay, _coupling(plain_coupling, x0, *multiples)
        rows = [plan.rows(k) for k in range(len(coupling))]
        field = plan.field(SparseMatrix(plan.near.pattern, edge_weight), plan.heads, gate)
        states = empty(x0, len(rows), rows[0], x0.shape[1])
        torch.index_select(x0, 0, plan.near.order[: rows[0]], out=states[0])
        transposed, saved, keep = weight.t().contiguous(), [], any(ctx.needs_input_grad)
        for k in range(1, len(rows)):
            sum_earlier(states, coupling, k, rows)
            if k < delay:
                continue
            x, new = states[k - delay, : rows[k - delay]], states[k, : rows[k]]
            qk = torch.addmm(bias, x, transposed, out=empty(x, len(x), len(bias)))
            for_backward = field.add(x, qk, new, plan.rows(k, 1))
            saved += [qk, *for_backward] if keep else []
        if ctx.needs_input_grad[6]:  # that gradient reads whole states
            _clear_unused_rows(states, rows)
        ctx.plan, ctx.rows = plan, rows
        inputs = x0, edge_weight, weight, bias, gate, plain_coupling, *multiples
        ctx.save_for_backward(*inputs, states, *saved)
        return states[-1, : rows[-1]].clone()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        """λ_j = Σ_{k>j} C_kj λ_k + J_jᵀ λ_{j+delay}: the same recurrence, backwards in time."""
        plan, rows, last, tensors = ctx.plan, ctx.rows, len(ctx.rows) - 1, ctx.saved_tensors
        if torch.is_grad_enabled():
            return None, *differentiable_gradients(plan.portable_solve, tensors[:8], [grad])
        x0, edge_weight, weight, _, gate, plain_coupling, of_x0, _, states, *saved = tensors
        field = plan.field(SparseMatrix(plan.near.pattern, edge_weight), plan.heads, gate)
        field.grad_gate = torch.zeros_like(gate)
        field.grad_edges = torch.zeros_like(edge_weight) if ctx.needs_input_grad[2] else None
        coupling = _coupling(plain_coupling, states, of_x0).flip(0, 1).t().contiguous()
        cotangents = empty(states, *states.shape)  # of the states last to first
        _clear_unused_rows(cotangents, rows[::-1])
        cotangents[0, : rows[-1]] = grad

        grad_weight, grad_bias = torch.zeros_like(weight), weight.new_zeros(len(weight))
        for j in reversed(range(last)):
            sum_earlier(cotangents, coupling, last - j, rows[::-1])
            if (k := j + plan.scheme.delay) > last:
                continue
            x, grad_x = states[j, : rows[j]], cotangents[last - j, : rows[j]]
            qk, *kept = saved[j * (1 + field.saves) : (j + 1) * (1 + field.saves)]
            grad_qk = field.add_gradient(x, qk, kept, cotangents[last - k, : rows[k]], grad_x)
            grad_x.addmm_(grad_qk, weight)
            if ctx.needs_input_grad[3]:
                grad_weight.addmm_(grad_qk.t(), x)
            grad_bias += grad_qk.sum(0)

        grad_x0 = grad.new_zeros(x0.shape)
        grad_x0.index_copy_(0, plan.near.order[: rows[0]], cotangents[last])
        gradients = grad_x0, field.grad_edges, grad_weight, grad_bias, field.grad_gate
        return None, *gradients, *_coupling_gradients(states, cotangents, *ctx.needs_input_grad[6:])


def _coupling_gradients(
    states: Tensor, cotangents: Tensor, for_coupling: bool, *for_multiples: bool
) -> list[Tensor | None]:
    """That of C_kj is ⟨λ_k, X_j⟩, through which β is learned. The multiples' is its column 0."""
    of_coupling = of_multiple = None
    if for_coupling:
        of_coupling = (cotangents.flatten(1) @ states.flatten(1).t()).flip(0).tril(-1)
        of_multiple = of_coupling[:, 0]
    elif any(for_multiples):
        # One product a state: unlike a matrix-vector product, these use all threads.
        dots = [states[0].flatten() @ each.flatten() for each in cotangents[:-1]]
        of_multiple = torch.stack([states.new_zeros(()), *reversed(dots)])
    return [of_coupling, *(of_multiple if wanted else None for wanted in for_multiples)]


def _clear_unused_rows(buffer: Tensor, rows: list[int]) -> None:
    for k, used in enumerate(rows):
        if used < buffer.shape[1]:
            buffer[k, used:].zero_()


def _coupling(plain: Tensor, like: Tensor, *multiples_of_x0: Tensor | None) -> Tensor:
    coupling = plain.clone()
    for multiple in multiples_of_x0:
        if multiple is not None:
            coupling[:, 0] += multiple
    return coupling.to(like.dtype)
