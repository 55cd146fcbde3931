"""Convolutions for acting, which redo only the patches that changed since the step before.

They remember their last outputs, so each serves one group of envs under one set of weights. The
bookkeeping is in NumPy, whose calls cost less at these sizes.
"""

import functools
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from atari_empi.fast import search, tiles
from atari_empi.fast.kernels import Kernel, Sizes

# With a larger share of changed patches, the plain convolution is faster.
_MOST_CHANGED = 0.55


class Changing(NamedTuple):
    maps: Tensor
    """(samples, height, width, channels)."""
    changed: np.ndarray | None
    """Whether each place of each sample may have changed, or None if all must be redone."""


class Tiles:
    """Frames as centred tiles."""

    def __init__(self, mean: Tensor) -> None:
        self._mean = tiles.tiled_mean(mean)
        self._words: np.ndarray | None = None

    def __call__(self, frames: Tensor) -> Changing:
        pixels = tiles.tiled(frames)
        before, self._words = self._words, pixels.numpy().view(np.int64)
        # A tile has eight words, so its eight comparisons make one more.
        changed = None if before is None else (self._words != before).view(np.int64).ravel() != 0
        return Changing(tiles.centred(pixels, self._mean, torch.float32), changed)


class Convolution:
    """One without padding, which computes what `plain` does."""

    _outputs: Tensor

    def __init__(
        self, weight: Tensor, bias: Tensor, stride: Sizes, relu: bool, plain: Kernel
    ) -> None:
        self._matrix, self._bias = weight.permute(2, 3, 1, 0).flatten(0, 2), bias
        self._geometry, self._relu, self._plain = (weight.shape[2:], stride), relu, plain

    def __call__(self, inputs: Changing) -> Changing:
        maps, changed = inputs
        if changed is not None:
            reads = _reads(maps.shape[:3], *self._geometry)
            changed = np.logical_or.reduce(changed.take(reads))
            (stale,) = changed.nonzero()
            if len(stale) <= _MOST_CHANGED * len(changed):
                self._redo(stale, maps, torch.from_numpy(reads.T[stale].ravel()))
                return Changing(self._outputs, changed)
        self._outputs = self._plain(maps.movedim(-1, 1)).movedim(1, -1).contiguous()
        return Changing(self._outputs, None)

    def _redo(self, stale: np.ndarray, maps: Tensor, parts: Tensor) -> None:
        patches = maps.flatten(0, 2).index_select(0, parts).view(len(stale), len(self._matrix))
        rows = torch.addmm(self._bias, patches, self._matrix)
        self._outputs.flatten(0, 2).numpy()[stale] = (rows.relu_() if self._relu else rows).numpy()


def current(inputs: Changing) -> Tensor:
    """As ordinary feature maps."""
    return inputs.maps.movedim(-1, 1)


@functools.lru_cache(maxsize=32)
def _reads(shape: torch.Size, size: Sizes, stride: Sizes) -> np.ndarray:
    """(taps, patches): the place of the input that each tap reads in each patch."""
    places = torch.arange(shape.numel(), device="cpu").view(shape)
    return search.windows(places, size, stride).flatten(3).flatten(0, 2).T.contiguous().numpy()
