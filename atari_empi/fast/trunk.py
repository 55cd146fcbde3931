"""A recognised trunk, translated into one function of uint8 frames."""

import functools
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise, starmap
from typing import Any

import torch
from torch import Tensor, nn

from atari_empi.fast import changes, patches, tiles
from atari_empi.fast.catalogue import as_tensor
from atari_empi.fast.kernels import Kernel, Kernels
from atari_empi.fast.recognition import in_order
from atari_empi.networks import Frames, Residual

Step = Callable[[Any], Any]
Fused = tuple[Any, bool]
"""A layer, and whether the ReLU after it has become part of it."""


def translate(trunk: nn.Sequential, kernels: Kernels) -> Step:
    (frames, _), (first, relu), *rest = _fused(trunk)
    weight, mean = _mixed(first, frames), frames.mean
    if _geometry(first) == (8, 4):
        parts = weight, first.bias, relu, mean
        steps: list[Step] = [
            patches.first_layer(*parts, kernels.dtype, tiles.first_layer(*parts, kernels)),
            *(patches.later_layer(*each) for each in _pop_convolutions(rest, kernels)),
            patches.spread,
        ]
    else:
        whole = functools.partial(_channels_last, mean=mean.short(), dtype=kernels.dtype)
        convolve = kernels.conv(weight, first.bias, first.stride, first.padding, relu)
        steps = [as_tensor, whole, convolve]
    return _chain([*steps, *(_kernel(*each, kernels) for each in rest), Tensor.float])


def followers(trunk: nn.Sequential, kernels: Kernels, groups: int) -> list[Kernel] | None:
    """For each group of envs, a float32 translation that follows the changes in its frames."""
    (frames, _), (first, relu), *rest = _fused(trunk)
    if _geometry(first) != (8, 4):
        return None
    on_tiles = tiles.tiled_weight(_mixed(first, frames)), first.bias, (1, 1)
    convolutions = [(*on_tiles, relu, kernels.conv(*on_tiles, (0, 0), relu))]
    for layer, relu, plain in _pop_convolutions(rest, kernels):
        convolutions.append((layer.weight, layer.bias, layer.stride, relu, plain))
    tail: list[Step] = [changes.current, *(_kernel(*each, kernels) for each in rest)]
    return [
        _chain([changes.Tiles(frames.mean), *starmap(changes.Convolution, convolutions), *tail])
        for _ in range(groups)
    ]


def _mixed(first: nn.Conv2d, frames: Frames) -> Tensor:
    """Mixing the first weights is far cheaper than mixing the frames."""
    return torch.einsum("oiyx,if->ofyx", first.weight, frames.mix)


def _pop_convolutions(rest: list[Fused], kernels: Kernels) -> list[tuple[Any, bool, Kernel]]:
    """The square convolutions without padding that follow the first, each with its plain kernel."""
    taken: list[tuple[Any, bool, Kernel]] = []
    while rest and _geometry(rest[0][0]):
        layer, relu = rest.pop(0)
        if not taken and _geometry(layer) == (4, 2):
            plain = tiles.second_layer(layer.weight, layer.bias, relu, kernels)
        else:
            plain = _kernel(layer, relu, kernels)
        taken.append((layer, relu, plain))
    return taken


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
    for layer, following in pairwise([*in_order(module), None]):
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
