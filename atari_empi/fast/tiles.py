"""The first two convolutions of Mnih et al.'s networks, on wider inputs.

Frames become 4×4 tiles of 64 channels, which turns the 8×8 convolution of stride 4 into a 2×2 one
of stride 1, and the 4×4 one of stride 2 reads pairs of columns. The function computed is the same,
but the kernels for the weight gradients are much faster.
"""

import functools

import torch
from torch import Tensor

from atari_empi.envs.protocols import OBSERVATION_SHAPE
from atari_empi.fast.kernels import Kernel, Kernels

_STACK, _SIZE, _ = OBSERVATION_SHAPE
_TILES = _SIZE // 4
# So many stacks of 16-bit frames stay in a CPU's cache from one operation to the next.
_CACHED_STACKS = 16


@functools.cache
def _tile_order(device: torch.device) -> Tensor:
    rows = torch.arange(_STACK * _SIZE * _TILES, device=device)
    return rows.view(_STACK, _TILES, 4, _TILES).permute(1, 3, 0, 2).flatten()


def tiled(frames: Tensor) -> Tensor:
    """(n, 4, 84, 84) as (n, 21, 21, 64). A tile's row of four pixels moves as one 32-bit word."""
    rows = frames.contiguous().view(torch.int32).flatten(1)
    tiles = rows.gather(1, _tile_order(rows.device).expand_as(rows))
    return tiles.view(torch.uint8).view(-1, _TILES, _TILES, _STACK * 4 * 4)


def centred(pixels: Tensor, mean: Tensor, dtype: torch.dtype) -> Tensor:
    """Whole numbers up to 256 are exact in bf16, and a CPU subtracts integers faster."""
    if not pixels.is_cpu or len(pixels) <= _CACHED_STACKS:
        return pixels.short().sub_(mean).to(dtype)
    result = torch.empty_like(pixels, dtype=dtype)
    pieces = pixels.split(_CACHED_STACKS), result.split(_CACHED_STACKS)
    for source, target in zip(*pieces, strict=True):
        target.copy_(source.short().sub_(mean))
    return result


def tiled_mean(mean: Tensor) -> Tensor:
    return tiled(mean.expand(1, *OBSERVATION_SHAPE)).short()


def tiled_weight(weight: Tensor) -> Tensor:
    return weight.reshape(-1, _STACK, 2, 4, 2, 4).permute(0, 1, 3, 5, 2, 4).flatten(1, 3)


def first_layer(weight: Tensor, bias: Tensor, relu: bool, mean: Tensor, kernels: Kernels) -> Kernel:
    convolve, mean = (
        kernels.conv(tiled_weight(weight), bias, (1, 1), (0, 0), relu),
        tiled_mean(mean),
    )
    return lambda frames: convolve(centred(tiled(frames), mean, kernels.dtype).permute(0, 3, 1, 2))


def second_layer(weight: Tensor, bias: Tensor, relu: bool, kernels: Kernels) -> Kernel:
    convolve = kernels.conv(_pair_columns(weight), bias, (2, 1), (0, 0), relu)
    return lambda maps: convolve(_pair_columns(maps))


def _pair_columns(maps: Tensor) -> Tensor:
    """Each two neighbouring columns as one with twice the channels; a view, if channels-last."""
    count, channels, height, width = maps.shape
    pairs = maps.permute(0, 2, 3, 1).reshape(count, height, width // 2, 2 * channels)
    return pairs.permute(0, 3, 1, 2)
