"""Finding the patches that samples have in common.

Patches in one place are told apart by a fingerprint, and never compared. Two that differ share one
by chance: about 2⁻⁶⁴, and 2⁻²⁷ for the worst pattern of differences.
"""

import functools
import itertools
from typing import NamedTuple

import torch
from torch import Tensor

from atari_empi.fast.kernels import Sizes


class Distinct(NamedTuple):
    examples: tuple[Tensor, Tensor, Tensor]
    """The sample, row and column where each distinct patch can be found."""
    ids: Tensor
    """(samples, height, width): which of those each patch equals."""


def windows(values: Tensor, size: Sizes, stride: Sizes) -> Tensor:
    """A view of (samples, height, width) as the patches that a convolution reads."""
    return values.unfold(1, size[0], stride[0]).unfold(2, size[1], stride[1])


def distinct(patches: Tensor) -> Distinct:
    """Number the `windows` of some integers."""
    count, height, width = patches.shape[:3]
    ordered, samples = fingerprints(patches).flatten(1).T.contiguous().sort()
    is_new = torch.ones_like(ordered, dtype=torch.bool)
    is_new[:, 1:] = ordered.diff() != 0
    ids_in_order = is_new.flatten().cumsum(0).view_as(samples) - 1
    ids = torch.empty_like(samples).scatter_(1, samples, ids_in_order)
    place, rank = is_new.nonzero(as_tuple=True)
    examples = samples[place, rank], place // width, place % width
    return Distinct(examples, ids.T.reshape(count, height, width))


def renumbered(ids: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Which of `count` ids occur, and `ids` as indices into those; a `unique` with no sort."""
    occurs = ids.new_zeros(count).index_fill_(0, ids.flatten(), 1)
    return occurs.nonzero().flatten(), (occurs.cumsum(0) - 1).take(ids)


def fingerprints(patches: Tensor) -> Tensor:
    """A random linear combination of the last two dimensions, modulo 2⁶⁴."""
    *shape, height, width = patches.shape
    total = patches.new_zeros(shape, dtype=torch.int64)
    positions = itertools.product(range(height), range(width))
    for (row, column), factor in zip(positions, _odd_numbers(height * width), strict=True):
        total.add_(patches[..., row, column], alpha=factor)
    return total


@functools.cache
def _odd_numbers(count: int) -> list[int]:
    generator = torch.Generator().manual_seed(count)
    return (1 + 2 * torch.randint(2**62, (count,), generator=generator, device="cpu")).tolist()
