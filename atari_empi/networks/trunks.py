"""The convolutional trunks that `--network` chooses from."""

import torch
from torch import Tensor, nn

from atari_empi.envs.protocols import OBSERVATION_SHAPE
from atari_empi.networks.layers import Conv, Dense
from atari_empi.networks.pixel_trunk import PixelTrunk
from atari_empi.networks.tiled_trunk import TiledTrunk


class NatureTrunk(TiledTrunk):
    """Mnih et al. (2015)."""

    training_bytes = 300_000

    def __init__(self, dtype: torch.dtype) -> None:
        layers = [*self.first_layers(32, 64), Conv(64, 64, (3, 3)), Dense(7 * 7 * 64, 512)]
        super().__init__(layers, 512, dtype)


class SmallTrunk(TiledTrunk):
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
        stack = OBSERVATION_SHAPE[0]
        for inputs, outputs, scale in [(stack, 16, 1 / 255), (16, 32, 1), (32, 32, 1)]:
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
