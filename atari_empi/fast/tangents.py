"""Convolutions whose backward pass is cheap to differentiate for a Jacobian-vector product.

PyTorch's own double backward also computes the derivatives by the input and by the weight. A
Fisher product uses neither, and they take a third of its time.
"""

from typing import Any

import torch
from torch import Tensor
from torch.autograd import Function

from atari_empi.fast.kernels import Kernels, Sizes


class TangentKernels(Kernels):
    """A graph built from these gives Jᵀu and Jv, but its second derivatives are wrong."""

    @staticmethod
    def convolve(maps: Tensor, weight: Tensor, bias: Tensor, stride: Sizes, padding: Sizes) -> Any:
        dilation, transposed, output_padding, groups = (1, 1), False, (0, 0), 1
        return _Convolution.apply(
            maps, weight, bias, stride, padding, dilation, transposed, output_padding, groups
        )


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
        if of_weight is None:  # a frozen layer
            of_weight = torch.zeros_like(weight)
        tangent = torch.convolution(inputs, of_weight, of_bias, *ctx.geometry)
        if of_inputs is not None:
            tangent += torch.convolution(of_inputs, weight, None, *ctx.geometry)
        return tangent, None, None, None, None
