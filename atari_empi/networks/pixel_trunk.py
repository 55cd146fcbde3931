"""What every trunk over stacks of four 84×84 frames does first: subtract the mean frame."""

import torch
from torch import Tensor, nn

from atari_empi.envs.protocols import OBSERVATION_SHAPE
from atari_empi.networks.actor_critic import Trunk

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
        self.mean_frame.copy_(self.pack(frame.repeat(1, OBSERVATION_SHAPE[0], 1, 1)))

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
