"""Advantage estimators. Every tensor has the shape (time, envs)."""

import torch
from torch import Tensor


def td_errors(
    rewards: Tensor, values: Tensor, next_values: Tensor, terminated: Tensor, gamma: float
) -> Tensor:
    """δₜ = rₜ + γ V(sₜ₊₁) − V(sₜ), with no future after a termination.

    After a truncation `next_values` holds the value of the episode's final observation.
    """
    return rewards + gamma * next_values.masked_fill(terminated, 0) - values


def generalized_advantages(
    errors: Tensor, ended: Tensor, gamma: float, lam: float, traces: Tensor | None = None
) -> Tensor:
    """Âₜ = δₜ + γλ cₜ₊₁ Âₜ₊₁, cut wherever an episode ended for any reason (Schulman et al. 2016).

    `traces` are c, which is 1 for the policy's own steps.
    """
    decay = (~ended).to(errors.dtype) * (gamma * lam)
    if traces is not None:
        decay[:-1] *= traces[1:]
    advantages = errors.clone()
    for time in reversed(range(len(errors) - 1)):
        advantages[time] = torch.addcmul(errors[time], decay[time], advantages[time + 1])
    return advantages
