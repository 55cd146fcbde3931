"""Finding the patches that a minibatch repeats, so that the first layer computes each one once.

Frames are uint8 (samples, rows, columns, bytes in a tile), and a patch is 2×2 tiles. Patches are
told apart by a fingerprint of their place and pixels, and never compared. Two that differ share
one by chance: about 2⁻⁶⁴, and 2⁻²⁷ for the worst pattern of differences.
"""

from typing import NamedTuple

import torch
from torch import Tensor

# With a larger share of distinct patches, a plain convolution is faster.
MOST_DISTINCT = 0.25
# oneDNN builds and keeps a kernel for each size that it meets, so sizes are rounded up.
_SIZE_STEP = 1024

_GENERATOR = torch.Generator().manual_seed(0)
_ODD_NUMBERS = 1 + 2 * torch.randint(2**62, (19,), generator=_GENERATOR, device="cpu")
_OF_WORDS, (_OF_LOWER, _OF_RIGHT, _OF_PLACE) = _ODD_NUMBERS[:16], _ODD_NUMBERS[16:].tolist()


class Patches(NamedTuple):
    tiles: Tensor
    """(distinct patches and unused padding, 4): each one's tiles, among all those of the frames."""
    ids: Tensor
    """(samples, rows − 1, columns − 1): the row of `tiles` that equals each patch."""


def distinct_patches(frames: Tensor) -> Patches | None:
    """None if too few patches repeat."""
    samples, rows, columns, _ = frames.shape
    if samples * MOST_DISTINCT < 1:  # even equal frames would have too many
        return None
    # A strip down the middle gives most busy screens away at a seventh of the cost.
    strip = _fingerprints(frames[:, :, columns // 2 - 1 : columns // 2 + 2])
    if len(strip.unique()) > MOST_DISTINCT * strip.numel():
        return None
    distinct, ids = _fingerprints(frames).unique(return_inverse=True)
    if len(distinct) > MOST_DISTINCT * ids.numel():
        return None
    corners = torch.arange(samples * rows * columns, device="cpu").view(samples, rows, columns)
    examples = ids.new_zeros(len(distinct) + -len(distinct) % _SIZE_STEP)
    # Whichever copy of a patch is written last, the pixels are the same.
    examples.scatter_(0, ids.flatten(), corners[:, :-1, :-1].flatten())
    return Patches(examples[:, None] + ids.new_tensor([0, 1, columns, columns + 1]), ids)


def _fingerprints(frames: Tensor) -> Tensor:
    """Random linear combinations of each patch's 32-bit words and its place, modulo 2⁶⁴."""
    tiles = frames.view(torch.int32).long() @ _OF_WORDS
    pairs = tiles[:, :-1].add(tiles[:, 1:], alpha=_OF_LOWER)
    patches = pairs[:, :, :-1].add(pairs[:, :, 1:], alpha=_OF_RIGHT)
    places = torch.arange(patches[0].numel(), device="cpu").view_as(patches[0])
    return patches.add_(places, alpha=_OF_PLACE)
