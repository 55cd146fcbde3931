"""Convolutions and dense layers as functions, with their weights bound and ReLU included."""

import functools
import platform
from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn import functional

Kernel = Callable[[Tensor], Tensor]
Sizes = Sequence[int]

_PRIVATE_OPERATIONS = (
    "_is_mkldnn_bf16_supported",
    "_reorder_linear_weight",
    "_linear_pointwise",
    "_reorder_convolution_weight",
    "_convolution_pointwise",
)


class Kernels:
    """Differentiable kernels over channels-last feature maps in `dtype`."""

    def __init__(self, dtype: torch.dtype) -> None:
        self.dtype = dtype

    @staticmethod
    def convolve(
        maps: Tensor, weight: Tensor, bias: Tensor, stride: Sizes, padding: Sizes
    ) -> Tensor:
        return functional.conv2d(maps, weight, bias, stride, padding)

    def conv(
        self, weight: Tensor, bias: Tensor, stride: Sizes, padding: Sizes, relu: bool
    ) -> Kernel:
        weight, bias = weight.to(self.dtype, memory_format=torch.channels_last), bias.to(self.dtype)
        return _activated(lambda maps: self.convolve(maps, weight, bias, stride, padding), relu)

    def linear(self, weight: Tensor, bias: Tensor, relu: bool) -> Kernel:
        weight, bias = weight.to(self.dtype), bias.to(self.dtype)
        return _activated(lambda rows: functional.linear(rows, weight, bias), relu)


def _activated(kernel: Kernel, relu: bool) -> Kernel:
    return (lambda inputs: kernel(inputs).relu_()) if relu else kernel


def can_pack(device: torch.device, bf16: bool) -> bool:
    """Whether oneDNN's kernels, the ones that torch.compile emits for CPUs, run here."""
    return (
        device.type == "cpu"
        and platform.machine() == "x86_64"
        and torch.backends.mkldnn.is_available()
        and all(hasattr(torch.ops.mkldnn, name) for name in _PRIVATE_OPERATIONS)
        and (not bf16 or torch.ops.mkldnn._is_mkldnn_bf16_supported())
    )


class PackedKernels(Kernels):
    """For inference: today's weights, reordered once instead of at every call."""

    def conv(
        self, weight: Tensor, bias: Tensor, stride: Sizes, padding: Sizes, relu: bool
    ) -> Kernel:
        weight, bias = weight.to(self.dtype, memory_format=torch.channels_last), bias.to(self.dtype)
        dilation, groups = (1, 1), 1
        geometry, activation = (padding, stride, dilation, groups), "relu" if relu else "none"

        # The best layout depends on the input's shape, and a wrong one is redone at every call.
        @functools.cache
        def packed(shape: torch.Size) -> Tensor:
            return torch.ops.mkldnn._reorder_convolution_weight(weight, *geometry, shape)

        return lambda maps: torch.ops.mkldnn._convolution_pointwise(
            maps, packed(maps.shape), bias, *geometry, activation, [], ""
        )

    def linear(self, weight: Tensor, bias: Tensor, relu: bool) -> Kernel:
        packed = torch.ops.mkldnn._reorder_linear_weight(weight.to(self.dtype))
        bias, activation = bias.to(self.dtype), "relu" if relu else "none"
        return lambda rows: torch.ops.mkldnn._linear_pointwise(
            rows, packed, bias, activation, [], ""
        )
