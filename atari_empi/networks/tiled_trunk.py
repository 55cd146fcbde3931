"""The first two layers of Mnih et al.'s networks, arranged for speed."""

import functools
from typing import cast

import torch
from torch import Tensor, nn

from atari_empi.envs.protocols import OBSERVATION_SHAPE
from atari_empi.networks.layers import Conv, Interleave, PairColumns
from atari_empi.networks.patches import Patches, distinct_patches
from atari_empi.networks.pixel_trunk import PixelTrunk

_STACK, _SIZE, _ = OBSERVATION_SHAPE
_TILES = _SIZE // 4


@functools.cache
def _tile_order(device: torch.device) -> Tensor:
    rows = torch.arange(_STACK * _SIZE * _TILES, device=device)
    return rows.view(_STACK, _TILES, 4, _TILES).permute(1, 3, 0, 2).flatten()


class TiledTrunk(PixelTrunk):
    """Starts with an 8×8 convolution of stride 4 and a 4×4 one of stride 2, rearranged for speed.

    Frames are stored as 4×4 tiles of 64 channels, which turns the first into a 2×2 convolution of
    stride 1, and the second reads pairs of columns. The function computed is the same, but the
    kernels for the weight gradients are much faster on wide inputs.
    """

    @staticmethod
    def first_layers(first: int, second: int) -> list[nn.Module]:
        return [
            Conv(_STACK * 4 * 4, first, (2, 2), input_scale=1 / 255),
            # One entry, as checkpoints name the layers by their positions.
            nn.Sequential(PairColumns(), Interleave()),
            Conv(2 * first, second, (4, 2), stride=(2, 1)),
        ]

    def forward(self, frames: Tensor) -> Tensor:
        # The search for repeats pays only when a backward pass gains from it too.
        if frames.is_cpu and torch.is_grad_enabled() and (patches := distinct_patches(frames)):
            return self.layers[2:](self._from_patches(frames, patches)).float()
        return super().forward(frames)

    def _from_patches(self, frames: Tensor, patches: Patches) -> Tensor:
        """What the first two entries of `layers` would give, from each distinct patch once."""
        first, (pair_columns, interleave) = cast(Conv, self.layers[0]), self.layers[1].children()
        tiles = patches.tiles.flatten()
        pixels = frames.flatten(0, 2).index_select(0, tiles).short()
        mean = self.mean_frame.flatten(0, 2).short().index_select(0, tiles % _TILES**2)
        outputs = first.on_patches(pixels.sub_(mean).to(self.dtype).view(len(patches.tiles), -1))
        # Rearranging the ids costs far less than rearranging the features.
        ids = interleave(pair_columns(patches.ids), standing_for=outputs).movedim(1, -1)
        # The gradient of `gather` adds up in float32; those of indexing and `embedding` do not.
        features = outputs.gather(0, ids.reshape(-1, 1).expand(-1, outputs.shape[1]))
        return features.view(*ids.shape[:-1], -1).movedim(-1, 1)

    def pack(self, observations: Tensor) -> Tensor:
        # A tile's row of four pixels moves as one 32-bit word.
        rows = observations.view(torch.int32).flatten(1)
        tiled = rows.gather(1, _tile_order(rows.device).expand_as(rows))
        return tiled.view(torch.uint8).view(-1, _TILES, _TILES, _STACK * 4 * 4)
