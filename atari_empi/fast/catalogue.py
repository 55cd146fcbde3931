"""The distinct 8×8 patches of a batch's frames, found once for all the passes over it."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.utils.weak import WeakTensorKeyDictionary

from atari_empi.fast import search

SIZE, STRIDE = 8, 4
# A catalogue can outweigh its frames, so a larger batch is searched a minibatch at a time.
_MOST_SAMPLES = 2048
# The newest batch's catalogue, which serves every network and is dropped with the batch.
_newest = WeakTensorKeyDictionary()


class Catalogue(NamedTuple):
    pixels: Tensor
    """(distinct patches, frames in a stack, 8, 8)."""
    places: Tensor
    """Where on the screen each lies, counted row by row."""
    ids: Tensor
    """(samples, height, width): which of them each patch equals."""

    def of(self, samples: Tensor) -> "Catalogue":
        """The catalogue that those samples have on their own."""
        used, ids = search.renumbered(self.ids.index_select(0, samples), len(self.pixels))
        return Catalogue(self.pixels.index_select(0, used), self.places.take(used), ids)


def catalogue(frames: Tensor, most: float) -> Catalogue | None:
    """None if more than a share of `most` of the patches are distinct."""
    # Four pixels move as one 32-bit word, and a patch is 2×2 tiles of four such rows.
    words = frames.contiguous().view(torch.int32)
    tiles = search.fingerprints(words.unflatten(2, (-1, STRIDE)).permute(0, 2, 4, 1, 3))
    found = search.distinct(search.windows(tiles, (2, 2), (1, 1)))
    sample, row, column = found.examples
    if len(sample) >= most * found.ids.numel():
        return None
    patches = words.unfold(2, SIZE, STRIDE).unfold(3, 2, 1)[sample, :, row, column]
    places = row * found.ids.shape[2] + column
    return Catalogue(patches.contiguous().view(torch.uint8), places, found.ids)


@dataclass(frozen=True)
class Selection:
    """Some of a batch's frames. It is cut up as a tensor is, and keeps the batch's catalogue."""

    batch: Tensor
    catalogue: Catalogue | None
    samples: Tensor

    def __len__(self) -> int:
        return len(self.samples)

    def index_select(self, dim: int, index: Tensor) -> Self:
        return replace(self, samples=self.samples.index_select(dim, index))

    def split(self, size: int) -> list[Self]:
        return [replace(self, samples=piece) for piece in self.samples.split(size)]


def indexed(frames: Tensor, most: float) -> Tensor | Selection:
    """All of `frames` as a selection, unless they are too many."""
    if len(frames) > _MOST_SAMPLES:
        return frames
    # The version counts edits in place.
    if (key := (frames._version, most)) not in _newest.get(frames, {}):
        _newest.clear()
        _newest[frames] = {key: catalogue(frames, most)}
    return Selection(frames, _newest[frames][key], torch.arange(len(frames), device="cpu"))


def as_tensor(frames: Tensor | Selection) -> Tensor:
    return frames.batch.index_select(0, frames.samples) if isinstance(frames, Selection) else frames
