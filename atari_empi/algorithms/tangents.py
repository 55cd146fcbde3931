"""Convolutions whose backward pass is cheap to differentiate for a Jacobian-vector product.

PyTorch's own double backward also computes the derivatives by the input and by the weight. A
Fisher product uses neither, and they take a third of its time.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.autograd import Function
from torch.overrides import TorchFunctionMode


class TangentsOnly(TorchFunctionMode):
    """A graph built in this block gives Jᵀu and Jv, but its second derivatives are wrong."""

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        replacement = _Convolution.apply if function is torch.convolution else function
        return replacement(*args, **(kwargs or {}))


class _Convolution(Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor, *geometry: Any) -> Tensor:
        ctx.save_for_backward(inputs, weight)
        ctx.geometry = geometry
        return torch.convolution(inputs, weight, bias, *geometry)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        inputs, weight = (tensor.detach() for tensor in ctx.saved_tensors)
        wanted = ctx.needs_input_grad[:3]
        pulled_back = _PullBack.apply(*gradients, inputs, weight, ctx.geometry, wanted)
        return *pulled_back, *(None for _ in ctx.geometry)


class _PullBack(Function):
    @staticmethod
    def forward(
        ctx: Any, gradient: Tensor, inputs: Tensor, weight: Tensor, geometry: Any, wanted: Any
    ) -> tuple[Tensor | None, ...]:
        ctx.save_for_backward(inputs, weight)
        ctx.geometry = geometry
        return torch.ops.aten.convolution_backward(
            gradient, inputs, weight, [len(weight)], *geometry, wanted
        )

    @staticmethod
    def backward(ctx: Any, *tangents: Any) -> tuple[Tensor | None, ...]:
        """The product rule: d(x ∗ w + b) = x ∗ dw + db + dx ∗ w."""
        inputs, weight = ctx.saved_tensors
        of_inputs, of_weight, of_bias = tangents
        tangent = torch.convolution(inputs, of_weight, of_bias, *ctx.geometry)
        if of_inputs is not None:
            tangent += torch.convolution(of_inputs, weight, None, *ctx.geometry)
        return tangent, None, None, None, None
