"""Layers with float32 weights that compute in their input's dtype.

A feature map is channels-last (samples, channels, height, width) or, after `Interleave`,
(groups, channels, height, width, samples in a group).
"""

import functools
import math
import platform
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

Kernel = Callable[[Tensor], Tensor]


def has_onednn(device: torch.device, dtype: torch.dtype) -> bool:
    """Whether oneDNN's kernels, the ones that torch.compile emits for CPUs, run here."""
    return (
        device.type == "cpu"
        and platform.machine() == "x86_64"
        and torch.backends.mkldnn.is_available()
        and (dtype == torch.float32 or torch.ops.mkldnn._is_mkldnn_bf16_supported())
    )


class Layer(nn.Module):
    """An orthogonally initialised weight and a zero bias.

    `input_scale` multiplies the weight, which is far cheaper than multiplying the input.
    """

    def __init__(self, shape: tuple[int, ...], input_scale: float = 1.0) -> None:
        super().__init__()
        self.weight = nn.Parameter(nn.init.orthogonal_(torch.empty(shape), math.sqrt(2)))
        self.bias = nn.Parameter(torch.zeros(shape[0]))
        self.input_scale = input_scale
        self.prepacked: Kernel | None = None

    def cast(self, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
        weight = self.weight if self.input_scale == 1 else self.weight * self.input_scale
        return weight.to(dtype), self.bias.to(dtype)

    def prepack(self, dtype: torch.dtype) -> Kernel:
        """This layer with today's weights, cast and reordered once instead of at every call."""
        raise NotImplementedError


class Dense(Layer):
    """A fully connected layer and ReLU over a channels-last feature map."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__((outputs, inputs))

    def forward(self, inputs: Tensor) -> Tensor:
        features = inputs.movedim(1, -1)
        if inputs.dim() == 5:
            # The reshape there and back makes autograd lay the gradient out as `inputs` is.
            features = features.flatten(-2).unflatten(-1, features.shape[-2:]).movedim(3, 1)
        flat = features.reshape(-1, self.weight.shape[1])
        if self.prepacked:
            return self.prepacked(flat)
        return functional.linear(flat, *self.cast(flat.dtype)).relu_()

    def prepack(self, dtype: torch.dtype) -> Kernel:
        weight, bias = self.cast(dtype)
        packed = torch.ops.mkldnn._reorder_linear_weight(weight)
        return lambda flat: torch.ops.mkldnn._linear_pointwise(flat, packed, bias, "relu", [], "")


class Conv(Layer):
    """A channels-last convolution, and ReLU unless that is turned off."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        kernel: tuple[int, int],
        stride: tuple[int, int] = (1, 1),
        padding: tuple[int, int] = (0, 0),
        relu: bool = True,
        input_scale: float = 1.0,
    ) -> None:
        super().__init__((outputs, inputs, *kernel), input_scale)
        self.weight.data = self.weight.data.contiguous(memory_format=torch.channels_last)
        self.stride = stride
        self.padding = padding
        self.relu = relu

    def forward(self, inputs: Tensor) -> Tensor:
        if self.prepacked:
            return self.prepacked(inputs)
        weight, bias = self.cast(inputs.dtype)
        stride, padding = [*self.stride], [*self.padding]
        if inputs.dim() == 5:
            weight, stride, padding = weight.unsqueeze(-1), [*stride, 1], [*padding, 0]
        dilation, transposed, output_padding, groups = [1], False, [0], 1
        # Not conv2d or conv3d: TRPO's `TangentsOnly` looks for this call.
        outputs = torch.convolution(
            inputs, weight, bias, stride, padding, dilation, transposed, output_padding, groups
        )
        return outputs.relu_() if self.relu else outputs

    def on_patches(self, patches: Tensor) -> Tensor:
        """One row of outputs for each flattened, channels-last patch of the kernel's size."""
        weight, bias = self.cast(patches.dtype)
        outputs = functional.linear(patches, weight.movedim(1, -1).flatten(1), bias)
        return outputs.relu_() if self.relu else outputs

    def prepack(self, dtype: torch.dtype) -> Kernel:
        weight, bias = self.cast(dtype)
        dilation, groups = (1, 1), 1
        geometry = (self.padding, self.stride, dilation, groups)
        activation = "relu" if self.relu else "none"

        # The best layout depends on the input's shape, and a wrong one is redone at every call.
        @functools.cache
        def packed(shape: torch.Size) -> Tensor:
            return torch.ops.mkldnn._reorder_convolution_weight(weight, *geometry, shape)

        return lambda inputs: torch.ops.mkldnn._convolution_pointwise(
            inputs, packed(inputs.shape), bias, *geometry, activation, [], ""
        )


class PairColumns(nn.Module):
    """Views each two neighbouring columns as one with twice the channels, copying nothing."""

    def forward(self, inputs: Tensor) -> Tensor:
        count, channels, height, width = inputs.shape
        pairs = inputs.permute(0, 2, 3, 1).reshape(count, height, width // 2, 2 * channels)
        return pairs.permute(0, 3, 1, 2)


class Interleave(nn.Module):
    """Lays groups of samples side by side along a third spatial axis, where that is faster.

    oneDNN's bf16 gradient kernels work along the last axis, and a row of 7 or 9 is too short.
    """

    # Shorter groups are slower than none, and longer ones fall out of the cache.
    GROUP_SIZES = range(64, 15, -1)

    def forward(self, inputs: Tensor, standing_for: Tensor | None = None) -> Tensor:
        """`inputs` may be indices that stand for features, which then decide the layout."""
        features = inputs if standing_for is None else standing_for
        training_in_bf16 = features.requires_grad and features.dtype == torch.bfloat16
        if not (training_in_bf16 and has_onednn(features.device, features.dtype)):
            return inputs
        group = next((size for size in self.GROUP_SIZES if len(inputs) % size == 0), None)
        if group is None:
            return inputs
        # Regrouping with the channels last keeps the gradient channels-last too.
        groups = inputs.movedim(1, -1).unflatten(0, (-1, group))
        return groups.movedim(1, 3).contiguous().movedim(-1, 1)
