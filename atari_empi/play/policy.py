"""A run's saved policy."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from atari_empi.envs.protocols import OBSERVATION_SHAPE
from atari_empi.errors import UserError
from atari_empi.networks import ActorCritic
from atari_empi.runs import assembly
from atari_empi.runs.architecture import saved_network
from atari_empi.runs.weights import load_weights


class Policy(nn.Module):
    """Frames valued 0–255, (4, 84, 84) or (n, 4, 84, 84), to log-probabilities."""

    def __init__(self, network: ActorCritic) -> None:
        super().__init__()
        self.trunk, self.head = network.trunk, network.heads["policy"]

    def forward(self, frames: Tensor | np.ndarray) -> Tensor:
        stacks = torch.as_tensor(frames, device=next(self.head.parameters()).device)
        if stacks.shape[-3:] != OBSERVATION_SHAPE or stacks.dim() > 4:
            raise UserError(f"expected (4, 84, 84) or (n, 4, 84, 84), got {tuple(stacks.shape)}")
        log_probs = self.head(self.trunk(stacks.reshape(-1, *OBSERVATION_SHAPE))).log_softmax(-1)
        return log_probs if stacks.dim() == 4 else log_probs[0]


def load_policy(run: Path | str) -> nn.Module:
    """The policy of `RUN` or `RUN@STEPS`, as a plain float32 module on the CPU."""
    return Policy(saved_network(load_weights(run))).eval()


class SavedPolicy:
    """The same policy made fast, for playing many games. It computes in float32."""

    def __init__(self, run: Path | str, device: str = "cpu") -> None:
        weights = load_weights(run)
        self.folder, self.steps = weights.folder, weights.steps
        self.config = self.folder.manifest().config
        self.network = assembly.for_playing(saved_network(weights), device)

    def log_probs(self, observations: np.ndarray) -> np.ndarray:
        frames = torch.from_numpy(observations).to(self.network.device)
        with torch.no_grad(), assembly.strict_arithmetic():
            return self.network.log_probs(frames).cpu().numpy()
