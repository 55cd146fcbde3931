"""Proximal Policy Optimization (Schulman et al. 2017), with its usual Atari settings."""

from torch import Tensor

from atari_empi import bounds
from atari_empi.algorithms.base import standardize
from atari_empi.algorithms.first_order import ReusingAlgorithm
from atari_empi.algorithms.settings import PPOSettings
from atari_empi.training.batch import Batch


class PPO(ReusingAlgorithm):
    Settings = PPOSettings
    settings: PPOSettings

    def samples(self, batch: Batch) -> tuple[Tensor, ...]:
        return batch.log_probs, batch.actions, batch.advantages, batch.importance

    def objective(self, new: Tensor, *columns: Tensor) -> Tensor:
        """mean(min(r Â, clip(r) Â)), with Â standardised within the minibatch."""
        old, actions, raw_advantages, importance = columns
        advantages = importance * standardize(raw_advantages)[0]
        ratio = bounds.likelihood_ratio(old, new, actions)
        clipped = ratio.clamp(1 - self.settings.clip, 1 + self.settings.clip)
        return (ratio * advantages).minimum(clipped * advantages).mean()
