"""A recognised trunk, translated into one function of uint8 frames."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from atari_empi.fast import patches, tiles
from atari_empi.fast.catalogue import as_tensor
from atari_empi.fast.kernels import Kernel, Kernels
from atari_empi.fast.recognition import in_order
from atari_empi.networks import Residual

Step = Callable[[Any], Any]
Fused = tuple[Any, bool]
"""A layer, and whether the ReLU after it has become part of it."""


def translate(trunk: nn.Sequential, kernels: Kernels) -> Step:
    (frames, _), (first, relu), *rest = _fused(trunk)
    # Mixing the first weights is far cheaper than mixing the frames.
    weight, mean = torch.einsum("oiyx,if->ofyx", first.weight, frames.mix), frames.mean
    if _geometry(first) == (8, 4):
        parts = weight, first.bias, relu, mean
        plain = tiles.first_layer(*parts, kernels)
        steps: list[Step] = [patches.first_layer(*parts, kernels.dtype, plain)]
        while rest and _geometry(rest[0][0]):
            layer, relu = rest.pop(0)
            if len(steps) == 1 and _geometry(layer) == (4, 2):
                plain = tiles.second_layer(layer.weight, layer.bias, relu, kernels)
            else:
                plain = _kernel(layer, relu, kernels)
            steps.append(patches.later_layer(layer, relu, plain))
        steps.append(patches.spread)
    else:
        whole = functools.partial(_channels_last, mean=mean.short(), dtype=kernels.dtype)
        convolve = kernels.conv(weight, first.bias, first.stride, first.padding, relu)
        steps = [as_tensor, whole, convolve]
    return _chain([*steps, *(_kernel(*each, kernels) for each in rest), Tensor.float])


def _channels_last(frames: Tensor, mean: Tensor, dtype: torch.dtype) -> Tensor:
    pixels = frames.permute(0, 2, 3, 1).contiguous()
    return tiles.centred(pixels, mean.unsqueeze(-1), dtype).permute(0, 3, 1, 2)


def _geometry(layer: nn.Module) -> tuple[int, int] | None:
    """The kernel's size and the stride of a square convolution without padding."""
    if not isinstance(layer, nn.Conv2d) or layer.padding != (0, 0):
        return None
    (height, width), (down, across) = layer.kernel_size, layer.stride
    return (height, down) if (height, down) == (width, across) else None


def _fused(module: nn.Module) -> Iterator[Fused]:
    absorbed = False
    for layer, following in itertools.pairwise([*in_order(module), None]):
        if absorbed:
            absorbed = False
            continue
        absorbed = isinstance(layer, nn.Conv2d | nn.Linear) and isinstance(following, nn.ReLU)
        yield layer, absorbed


def _kernel(layer: Any, relu: bool, kernels: Kernels) -> Kernel:
    kind = type(layer)
    if kind is Residual:
        body = _chain([_kernel(*each, kernels) for each in _fused(layer.body)])
        return lambda maps: maps + body(maps)
    if kind is nn.Conv2d:
        return kernels.conv(layer.weight, layer.bias, layer.stride, layer.padding, relu)
    if kind is nn.Linear:
        return kernels.linear(layer.weight, layer.bias, relu)
    return layer.forward


def _chain(steps: Sequence[Step]) -> Kernel:
    def run(values: Tensor) -> Tensor:
        for step in steps:
            values = step(values)
        return values

    return run
