"""A run's saved policy, ready to play."""

import dataclasses
from pathlib import Path

import numpy as np
import torch

from atari_empi.envs.protocols import PROTOCOLS, Rules
from atari_empi.errors import UserError
from atari_empi.networks.actor_critic import ActorCritic
from atari_empi.runs import assembly, checkpoint
from atari_empi.runs.folder import RunFolder


class SavedPolicy:
    """Plays on the CPU in float32, so a run trained anywhere gives the same games here."""

    def __init__(self, run: Path | str, greedy: bool = False) -> None:
        folder = RunFolder(run)
        self.config = folder.manifest().config
        state = checkpoint.load_newest(folder)["trainer"]
        self.steps: int = state["steps"]
        actions = len(state["network"]["policy_head.bias"])
        placement = assembly.Placement(torch.device("cpu"), torch.float32, torch.get_num_threads())
        self.network: ActorCritic = assembly.make_network(self.config, actions, placement)
        self.network.load_state_dict(state["network"])
        self._greedy = greedy
        self._generator = torch.Generator().manual_seed(self.config.seed)

    def rules(self, protocol: str | None, max_frames: int) -> Rules:
        """The training rules with `protocol`'s randomness. The actions must stay as trained."""
        if protocol is not None and protocol not in PROTOCOLS:
            raise UserError(f"protocol: expected {' or '.join(PROTOCOLS)}, got {protocol!r}")
        if not 100 <= max_frames <= 10**9:
            raise UserError(f"max-frames: expected 100 to 1,000,000,000, got {max_frames:,}")
        randomness = PROTOCOLS[protocol or self.config.protocol]
        return dataclasses.replace(
            PROTOCOLS[self.config.protocol],
            sticky_probability=randomness.sticky_probability,
            max_noops=randomness.max_noops,
            max_frames=max_frames,
        )

    def act(self, observations: np.ndarray) -> list[int]:
        with torch.no_grad():
            packed = self.network.trunk.pack(torch.from_numpy(observations))
            log_probs = self.network.log_probs(packed)
        if self._greedy:
            return log_probs.argmax(-1).tolist()
        return log_probs.exp().multinomial(1, generator=self._generator).flatten().tolist()
