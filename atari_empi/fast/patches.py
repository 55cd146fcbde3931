"""Convolutions that compute each distinct patch of a minibatch once.

Most of an Atari screen is the same from one sample to the next, and so is what each layer makes of
it.
"""

import itertools
import math
from collections.abc import Callable
from typing import NamedTuple, cast

import torch
from torch import Tensor, nn

from atari_empi.fast import search
from atari_empi.fast.catalogue import SIZE, STRIDE, Catalogue, Selection, as_tensor, catalogue
from atari_empi.fast.kernels import Kernel, Kernels, Sizes
from atari_empi.fast.row_sums import row_sums


class _Limits(NamedTuple):
    first: float
    """With a larger share of distinct patches, a plain first convolution is faster."""
    later: float
    """Likewise for a later one of 64 input channels, as a share of its plain arithmetic."""
    size_step: int
    """Counts are rounded up to this, since oneDNN keeps a bf16 kernel for each size it meets."""
    pay_without_gradients: bool


LIMITS = {
    torch.float32: _Limits(0.4, 0.8, 1, pay_without_gradients=True),
    torch.bfloat16: _Limits(0.25, 0.3, 1024, pay_without_gradients=False),
}
# A wide kernel makes many products of each row, and they would swamp the cache.
_MOST_NUMBERS_PER_SAMPLE = 40_000


class Repeats(NamedTuple):
    """Feature maps, with the channels of equal patches held once."""

    rows: Tensor
    ids: Tensor
    """(samples, height, width): the row that each patch has."""


Maps = Tensor | Repeats


def first_layer(
    weight: Tensor, bias: Tensor, relu: bool, mean: Tensor, dtype: torch.dtype, plain: Kernel
) -> Callable[[Tensor | Selection], Maps]:
    """The 8×8 convolution of centred frames, which is `plain` if too few patches repeat."""

    def run(frames: Tensor | Selection) -> Maps:
        if (found := _repeating(frames, LIMITS[dtype])) is None:
            return plain(as_tensor(frames))
        means = search.windows(mean[None].short(), (SIZE, SIZE), (STRIDE, STRIDE)).flatten(0, 2)
        centred = found.pixels.short().sub_(means.index_select(0, found.places).unsqueeze(1))
        inputs = centred.flatten(1).to(dtype)
        if missing := -len(inputs) % LIMITS[dtype].size_step:
            inputs = nn.functional.pad(inputs, (0, 0, 0, missing))
        return Repeats(Kernels(dtype).linear(weight.flatten(1), bias, relu)(inputs), found.ids)

    return run


def _repeating(frames: Tensor | Selection, limits: _Limits) -> Catalogue | None:
    if isinstance(frames, Tensor):
        # A search for a single pass pays only when a backward pass gains from it too.
        searches = frames.is_cpu and torch.is_grad_enabled()
        return catalogue(frames, limits.first) if searches else None
    if frames.catalogue is None or not (torch.is_grad_enabled() or limits.pay_without_gradients):
        return None
    found = frames.catalogue.of(frames.samples)
    return found if len(found.pixels) < limits.first * found.ids.numel() else None


def later_layer(layer: nn.Conv2d, relu: bool, plain: Kernel) -> Callable[[Maps], Maps]:
    """A convolution without padding, which turns to `plain` once too few of its inputs repeat."""

    def run(maps: Maps) -> Maps:
        if not (isinstance(maps, Repeats) and _pays(layer, maps)):
            return plain(spread(maps))
        windows, dtype = search.windows(maps.ids, layer.kernel_size, layer.stride), maps.rows.dtype
        found = search.distinct(windows)
        # Rounded as the plain kernel has them, and summed in float32 as it does.
        weight, bias = (each.to(dtype).float() for each in (layer.weight, cast(Tensor, layer.bias)))
        outputs = _convolved(maps.rows.float(), windows[found.examples], weight, bias, layer.stride)
        return Repeats((outputs.relu_() if relu else outputs).to(dtype), found.ids)

    return run


def _pays(layer: nn.Conv2d, maps: Repeats) -> bool:
    windows = search.windows(maps.ids, layer.kernel_size, layer.stride)
    products = len(maps.rows) * math.prod(layer.kernel_size) / math.prod(layer.stride)
    # The bookkeeping costs the same with fewer channels or no backward pass, and saves less.
    work = min(1, layer.in_channels / 64) * (1 if torch.is_grad_enabled() else 0.5)
    return (
        products <= LIMITS[maps.rows.dtype].later * work * windows.numel()
        and products * layer.out_channels <= _MOST_NUMBERS_PER_SAMPLE * len(windows)
        and not torch._C._are_functorch_transforms_active()  # torch.func cannot follow `row_sums`
    )


def _convolved(
    rows: Tensor, patches: Tensor, weight: Tensor, bias: Tensor, stride: Sizes
) -> Tensor:
    """Multiply each row once by every tap of the kernel that it can meet, and add the products up.

    `patches` (count, height, width) holds ids of `rows`. A row meets only taps a stride apart.
    """
    (_, height, width), (down, across) = patches.shape, stride
    total = bias
    for top, left in itertools.product(range(min(down, height)), range(min(across, width))):
        taps = weight[..., top::down, left::across].flatten(2).movedim(0, -1)
        used, ids = search.renumbered(patches[:, top::down, left::across].flatten(1), len(rows))
        products = (rows.index_select(0, used) @ taps.flatten(1)).view(-1, len(bias))
        tap = torch.arange(ids.shape[1], device="cpu")
        total = total + row_sums(products, ids * len(tap) + tap)
    return total


def spread(maps: Maps) -> Tensor:
    """As ordinary feature maps."""
    if not isinstance(maps, Repeats):
        return maps
    # The gradient of `gather` adds up in float32; those of indexing and `embedding` do not.
    chosen = maps.ids.reshape(-1, 1).expand(-1, maps.rows.shape[1])
    return maps.rows.gather(0, chosen).view(*maps.ids.shape, -1).movedim(-1, 1)
