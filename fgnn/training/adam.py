"""PyTorch's fused Adam, through its functional form.

Building a `torch.optim.Adam` imports PyTorch's compiler, which is a third of a short run. This one
takes the same steps, and also takes sparse gradients and weights that are slices.
"""

from collections.abc import Iterable

import torch
from torch import Tensor
from torch.optim.adam import adam

from fgnn.errors import SettingError


class Adam:
    """Adam with PyTorch's defaults. A step never waits for the device, so it can be captured.

    Args:
        weights: The tensors to optimise. One without a gradient sits out a step.
        lr: The learning rate.
        weight_decay: The L2 penalty.
    """

    def __init__(self, weights: Iterable[Tensor], lr: float, weight_decay: float = 0) -> None:
        self.weights, self.lr, self.weight_decay = list(weights), lr, weight_decay
        self._states: dict[Tensor, tuple[Tensor, Tensor, Tensor]] = {}
        if not self.weights:
            raise SettingError(
                "The model has no parameters, so it cannot be trained. Keep its weights in "
                "nn.Parameter and its layers in nn.ModuleList, or give it to fgnn.attack as it is."
            )

    def zero_grad(self) -> None:
        """Forget the gradients."""
        for weight in self.weights:
            weight.grad = None

    @torch.no_grad()
    def step(self) -> None:
        """Move each weight against its gradient."""
        gradients = {x: x.grad.to_dense() for x in self.weights if x.grad is not None}
        states = [self._state(weight) for weight in gradients]
        moments = [first for first, _, _ in states]
        stepped = list(map(_laid_out_like, gradients, moments))
        adam(
            params=stepped,
            grads=list(map(_laid_out_like, gradients.values(), moments)),
            exp_avgs=moments,
            exp_avg_sqs=[second for _, second, _ in states],
            max_exp_avg_sqs=[],
            state_steps=[count for _, _, count in states],
            lr=self.lr,
            weight_decay=self.weight_decay,
            beta1=0.9,
            beta2=0.999,
            eps=1e-8,
            fused=True,
            amsgrad=False,
            maximize=False,
        )
        for weight, new in zip(gradients, stepped, strict=True):
            if new is not weight:
                weight.copy_(new)

    def _state(self, weight: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Its two moments and its count of steps. A lazy weight has no shape before its first."""
        if weight not in self._states:
            count = torch.zeros((), dtype=torch.float32, device=weight.device)
            self._states[weight] = torch.zeros_like(weight), torch.zeros_like(weight), count
        return self._states[weight]


def _laid_out_like(x: Tensor, moment: Tensor) -> Tensor:
    """`x`, or a copy with the strides of `moment`. The fused kernel ignores strides, silently."""
    return x if x.stride() == moment.stride() else torch.empty_like(moment).copy_(x)
