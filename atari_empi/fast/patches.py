"""Finding the patches that a minibatch repeats, so that a convolution computes each one once.

Most of an Atari screen is the same from one sample to the next, and so is what each layer makes of
it. Patches in one place are told apart by a fingerprint, and never compared. Two that differ share
one by chance: about 2⁻⁶⁴, and 2⁻²⁷ for the worst pattern of differences.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from atari_empi.fast.kernels import Kernel, Kernels, Sizes

# With a larger share of distinct patches, a plain convolution is faster.
_MOST_DISTINCT = 0.25
# Later layers do more arithmetic for each number that they fetch, and float32's is dear.
_MOST_DISTINCT_LATER = {torch.float32: 0.6, torch.bfloat16: _MOST_DISTINCT}
# oneDNN builds and keeps a bf16 kernel for each size that it meets, so sizes are rounded up.
_SIZE_STEP = {torch.float32: 64, torch.bfloat16: 1024}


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


def distinct_patches(tiles: Tensor, dtype: torch.dtype = torch.float32) -> Patches | None:
    """The 2×2 patches of uint8 `tiles` (samples, height, width, bytes), or None if few repeat."""
    samples, height, width, _ = tiles.shape
    if not (tiles.is_cpu and _worth_a_search(samples, dtype)):
        return None
    # A strip down the middle gives most busy screens away at a seventh of the cost.
    strip = _of_tiles(tiles[:, :, width // 2 - 1 : width // 2 + 2])
    if _distinct(strip, _MOST_DISTINCT) is None:
        return None
    numbers = torch.arange(samples * height * width, device="cpu").view(samples, height, width)
    return _patches(_of_tiles(tiles), _windows(numbers, (2, 2), (1, 1)), _MOST_DISTINCT, dtype)


def later_layer(layer: nn.Conv2d, relu: bool, plain: Kernel) -> Callable[[Maps], Maps]:
    """A convolution without padding, which turns to `plain` once too few patches repeat."""

    def run(maps: Maps) -> Maps:
        if not isinstance(maps, Repeats):
            return plain(maps)
        windows = _windows(maps.ids, layer.kernel_size, layer.stride)
        fingerprints, dtype = _fingerprints(windows.flatten(3)), maps.rows.dtype
        patches = _patches(fingerprints, windows, _MOST_DISTINCT_LATER[dtype], dtype)
        if patches is None:
            return plain(spread(maps))
        inputs = _fetch(maps.rows, patches.parts).flatten(1)
        return Repeats(on_patches(inputs, layer.weight, layer.bias, relu), patches.ids)

    return run


def on_patches(inputs: Tensor, weight: Tensor, bias: Any, relu: bool) -> Tensor:
    """A convolution as a dense layer, on one channels-last patch in each row."""
    return Kernels(inputs.dtype).linear(weight.movedim(1, -1).flatten(1), bias, relu)(inputs)


def spread(maps: Maps) -> Tensor:
    """As ordinary feature maps."""
    return _fetch(*maps).movedim(-1, 1) if isinstance(maps, Repeats) else maps


def _worth_a_search(samples: int, dtype: torch.dtype) -> bool:
    if torch.is_grad_enabled():
        return samples * _MOST_DISTINCT >= 1  # or even equal frames would have too many
    # With no backward pass to gain too, it pays only for many samples in the slower arithmetic.
    return samples >= 64 and dtype == torch.float32


def _fetch(rows: Tensor, ids: Tensor) -> Tensor:
    # The gradient of `gather` adds up in float32; those of indexing and `embedding` do not.
    return rows.gather(0, ids.reshape(-1, 1).expand(-1, rows.shape[1])).view(*ids.shape, -1)


def _windows(values: Tensor, size: Sizes, stride: Sizes) -> Tensor:
    return values.unfold(1, size[0], stride[0]).unfold(2, size[1], stride[1])


def _patches(
    fingerprints: Tensor, windows: Tensor, most: float, dtype: torch.dtype
) -> Patches | None:
    if (found := _distinct(fingerprints, most)) is None:
        return None
    samples, is_new = found
    ids_in_order = is_new.flatten().cumsum(0).view_as(samples) - 1
    ids = torch.empty_like(samples).scatter_(1, samples, ids_in_order)
    place, rank = is_new.nonzero(as_tuple=True)
    width = fingerprints.shape[2]
    parts = windows[samples[place, rank], place // width, place % width].flatten(1)
    padded = nn.functional.pad(parts, (0, 0, 0, -len(parts) % _SIZE_STEP[dtype]))
    return Patches(padded, ids.T.reshape(fingerprints.shape))


def _distinct(fingerprints: Tensor, most: float) -> tuple[Tensor, Tensor] | None:
    """For each place, the samples in the order of their fingerprints, and which begin a new one."""
    ordered, samples = fingerprints.flatten(1).T.contiguous().sort()
    is_new = torch.ones_like(ordered, dtype=torch.bool)
    is_new[:, 1:] = ordered.diff() != 0
    return (samples, is_new) if is_new.sum() <= most * is_new.numel() else None


def _of_tiles(tiles: Tensor) -> Tensor:
    words = tiles.view(torch.int32).long()
    *_, of_lower, of_right = _odd_numbers(words.shape[-1] + 2).tolist()
    singles = _fingerprints(words)
    pairs = singles[:, :-1].add(singles[:, 1:], alpha=of_lower)
    return pairs[:, :, :-1].add(pairs[:, :, 1:], alpha=of_right)


def _fingerprints(words: Tensor) -> Tensor:
    """Random linear combinations along the last dimension, modulo 2⁶⁴."""
    return words @ _odd_numbers(words.shape[-1])


@functools.cache
def _odd_numbers(count: int) -> Tensor:
    generator = torch.Generator().manual_seed(count)
    return 1 + 2 * torch.randint(2**62, (count,), generator=generator, device="cpu")
