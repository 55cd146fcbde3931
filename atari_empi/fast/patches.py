"""Finding the patches that a minibatch repeats, so that a convolution computes each one once.

Most of an Atari screen is the same from one sample to the next, and so is what each layer makes of
it. Patches in one place are told apart by a fingerprint, and never compared. Two that differ share
one by chance: about 2⁻⁶⁴, and 2⁻²⁷ for the worst pattern of differences.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple, cast

import torch
from torch import Tensor, nn

from atari_empi.fast.kernels import Kernel, Kernels, Sizes


class _Limits(NamedTuple):
    first: float
    """With a larger share of distinct patches, a plain first convolution is faster."""
    later: float
    """Likewise for later ones, which do more arithmetic for each number that they fetch."""
    size_step: int
    """Counts are rounded up to this, since oneDNN keeps a bf16 kernel for each size it meets."""


_LIMITS = {torch.float32: _Limits(0.3, 0.6, 64), torch.bfloat16: _Limits(0.25, 0.25, 1024)}
# Patches overlap, so a wide kernel would copy its input many times. This is about one observation.
_MOST_FETCHED_PER_SAMPLE = 30_000


class Patches(NamedTuple):
    parts: Tensor
    """(distinct patches and unused padding, parts in a patch): the input's rows in each one."""
    ids: Tensor
    """(samples, height, width): the row of `parts` that equals each patch."""


class Repeats(NamedTuple):
    """Feature maps, with the channels of equal patches held once."""

    rows: Tensor
    ids: Tensor


Maps = Tensor | Repeats


def distinct_patches(tiles: Tensor, dtype: torch.dtype) -> Patches | None:
    """The 2×2 patches of uint8 `tiles` (samples, height, width, bytes), or None if few repeat."""
    samples, height, width, _ = tiles.shape
    limits = _LIMITS[dtype]
    if samples * limits.first < 1:  # even equal frames would have too many
        return None
    words = tiles.view(torch.int32)
    numbers = torch.arange(samples * height * width, device="cpu").view(samples, height, width)
    windows = _windows(numbers, (2, 2), (1, 1))
    # One place in each row and column gives most busy screens away at a fifth of the cost.
    down = torch.arange(height - 1, device="cpu")
    across = 7 * down % (width - 1)  # 7 has no factor in common with the 20 columns
    scattered = windows[0, down, across].flatten()
    probe = words.flatten(1, 2).index_select(1, scattered).view(samples, len(down), -1)
    if _distinct(_fingerprints(probe), limits.first) is None:
        return None
    fingerprints = _fingerprints(_windows(_fingerprints(words), (2, 2), (1, 1)).flatten(3))
    return _patches(fingerprints, windows, limits.first, limits.size_step)


def later_layer(layer: nn.Conv2d, relu: bool, plain: Kernel) -> Callable[[Maps], Maps]:
    """A convolution without padding, which turns to `plain` once too few patches repeat."""

    def run(maps: Maps) -> Maps:
        if not isinstance(maps, Repeats):
            return plain(maps)
        windows = _windows(maps.ids, layer.kernel_size, layer.stride)
        limits, fetched = _LIMITS[maps.rows.dtype], windows[0].numel() * layer.in_channels
        most = min(limits.later, _MOST_FETCHED_PER_SAMPLE / fetched)
        patches = _patches(_fingerprints(windows.flatten(3)), windows, most, limits.size_step)
        if patches is None:
            return plain(spread(maps))
        inputs = _fetch(maps.rows, patches.parts).flatten(1)
        outputs = on_patches(inputs, layer.weight, cast(Tensor, layer.bias), relu)
        return Repeats(outputs, patches.ids)

    return run


def on_patches(inputs: Tensor, weight: Tensor, bias: Tensor, relu: bool) -> Tensor:
    """A convolution as a dense layer, on one channels-last patch in each row."""
    return Kernels(inputs.dtype).linear(weight.movedim(1, -1).flatten(1), bias, relu)(inputs)


def spread(maps: Maps) -> Tensor:
    """As ordinary feature maps."""
    return _fetch(*maps).movedim(-1, 1) if isinstance(maps, Repeats) else maps


def _fetch(rows: Tensor, ids: Tensor) -> Tensor:
    # The gradient of `gather` adds up in float32; those of indexing and `embedding` do not.
    return rows.gather(0, ids.reshape(-1, 1).expand(-1, rows.shape[1])).view(*ids.shape, -1)


def _windows(values: Tensor, size: Sizes, stride: Sizes) -> Tensor:
    return values.unfold(1, size[0], stride[0]).unfold(2, size[1], stride[1])


def _patches(fingerprints: Tensor, windows: Tensor, most: float, size_step: int) -> Patches | None:
    if (found := _distinct(fingerprints, most)) is None:
        return None
    samples, is_new = found
    ids_in_order = is_new.flatten().cumsum(0).view_as(samples) - 1
    ids = torch.empty_like(samples).scatter_(1, samples, ids_in_order)
    place, rank = is_new.nonzero(as_tuple=True)
    width = fingerprints.shape[2]
    parts = windows[samples[place, rank], place // width, place % width].flatten(1)
    padded = nn.functional.pad(parts, (0, 0, 0, -len(parts) % size_step))
    return Patches(padded, ids.T.reshape(fingerprints.shape))


def _distinct(fingerprints: Tensor, most: float) -> tuple[Tensor, Tensor] | None:
    """For each place, the samples in the order of their fingerprints, and which begin a new one."""
    ordered, samples = fingerprints.flatten(1).T.contiguous().sort()
    is_new = torch.ones_like(ordered, dtype=torch.bool)
    is_new[:, 1:] = ordered.diff() != 0
    return (samples, is_new) if is_new.sum() <= most * is_new.numel() else None


def _fingerprints(words: Tensor) -> Tensor:
    """Random linear combinations along the last dimension, modulo 2⁶⁴."""
    return words.long() @ _odd_numbers(words.shape[-1])


@functools.cache
def _odd_numbers(count: int) -> Tensor:
    generator = torch.Generator().manual_seed(count)
    return 1 + 2 * torch.randint(2**62, (count,), generator=generator, device="cpu")
