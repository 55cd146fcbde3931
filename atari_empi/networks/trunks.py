"""Convolutional trunks over stacks of four 84×84 frames."""

import functools

import torch
from torch import Tensor, nn

from atari_empi.envs.protocols import OBSERVATION_SHAPE
from atari_empi.networks.actor_critic import Trunk
from atari_empi.networks.layers import Conv, Dense, Interleave, PairColumns

_STACK, _SIZE, _ = OBSERVATION_SHAPE
_TILES = _SIZE // 4
# So many stacks of 16-bit frames stay in a CPU's cache from one operation to the next.
_CACHED_STACKS = 16


class PixelTrunk(Trunk):
    """Subtracts the frozen mean frame from uint8 frames and runs `layers` in `dtype`."""

    mean_frame: Tensor
    training_bytes: int
    """Roughly what one sample's forward and backward pass holds in float32."""

    def __init__(self, layers: list[nn.Module], features: int, dtype: torch.dtype) -> None:
        super().__init__(features, dtype)
        self.layers = nn.Sequential(*layers)
        self.register_buffer("mean_frame", self.pack(torch.zeros(1, *OBSERVATION_SHAPE).byte()))

    def center_on(self, frame: Tensor) -> None:
        self.mean_frame.copy_(self.pack(frame.repeat(1, _STACK, 1, 1)))

    def pack(self, observations: Tensor) -> Tensor:
        return observations.permute(0, 2, 3, 1).contiguous()

    def forward(self, frames: Tensor) -> Tensor:
        return self.layers(self._centred(frames).permute(0, 3, 1, 2)).float()

    def _centred(self, frames: Tensor) -> Tensor:
        """Whole numbers up to 256 are exact in bf16, so this loses nothing."""
        if not frames.is_cpu:
            return frames.to(self.dtype).sub_(self.mean_frame)
        # A CPU subtracts integers faster than bf16.
        mean = self.mean_frame.short()
        if len(frames) <= _CACHED_STACKS:
            return frames.short().sub_(mean).to(self.dtype)
        centred = torch.empty_like(frames, dtype=self.dtype)
        pieces = frames.split(_CACHED_STACKS), centred.split(_CACHED_STACKS)
        for source, target in zip(*pieces, strict=True):
            target.copy_(source.short().sub_(mean))
        return centred


@functools.cache
def _tile_order(device: torch.device) -> Tensor:
    rows = torch.arange(_STACK * _SIZE * _TILES, device=device)
    return rows.view(_STACK, _TILES, 4, _TILES).permute(1, 3, 0, 2).flatten()


class _TiledTrunk(PixelTrunk):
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

    def pack(self, observations: Tensor) -> Tensor:
        # A tile's row of four pixels moves as one 32-bit word.
        rows = observations.view(torch.int32).flatten(1)
        tiled = rows.gather(1, _tile_order(rows.device).expand_as(rows))
        return tiled.view(torch.uint8).view(-1, _TILES, _TILES, _STACK * 4 * 4)


class NatureTrunk(_TiledTrunk):
    """Mnih et al. (2015)."""

    training_bytes = 300_000

    def __init__(self, dtype: torch.dtype) -> None:
        layers = [*self.first_layers(32, 64), Conv(64, 64, (3, 3)), Dense(7 * 7 * 64, 512)]
        super().__init__(layers, 512, dtype)


class SmallTrunk(_TiledTrunk):
    """Mnih et al. (2013): a third of the Nature CNN's arithmetic."""

    training_bytes = 200_000

    def __init__(self, dtype: torch.dtype) -> None:
        super().__init__([*self.first_layers(16, 32), Dense(9 * 9 * 32, 256)], 256, dtype)


class _Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.first = Conv(channels, channels, (3, 3), padding=(1, 1))
        self.second = Conv(channels, channels, (3, 3), padding=(1, 1), relu=False)
        # Each block starts as the identity, or six of them would blow the features up.
        nn.init.zeros_(self.second.weight)

    def forward(self, inputs: Tensor) -> Tensor:
        return inputs + self.second(self.first(inputs.relu()))


class ImpalaTrunk(PixelTrunk):
    """The ResNet of Espeholt et al. (2018), without its LSTM."""

    training_bytes = 3_000_000

    def __init__(self, dtype: torch.dtype) -> None:
        layers: list[nn.Module] = []
        for inputs, outputs, scale in [(_STACK, 16, 1 / 255), (16, 32, 1), (32, 32, 1)]:
            layers += [
                Conv(inputs, outputs, (3, 3), padding=(1, 1), relu=False, input_scale=scale),
                nn.MaxPool2d(3, stride=2, padding=1),
                _Residual(outputs),
                _Residual(outputs),
            ]
        super().__init__([*layers, nn.ReLU(), Dense(11 * 11 * 32, 256)], 256, dtype)


TRUNKS: dict[str, type[NatureTrunk | SmallTrunk | ImpalaTrunk]] = {
    "nature": NatureTrunk,
    "small": SmallTrunk,
    "impala": ImpalaTrunk,
}
