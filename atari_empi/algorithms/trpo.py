"""Trust Region Policy Optimization (Schulman et al. 2015)."""

import dataclasses
import math
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from atari_empi import bounds
from atari_empi.algorithms.base import (
    Algorithm,
    Context,
    Update,
    require_finite,
    standardize,
)
from atari_empi.algorithms.descent import Descent, value_loss
from atari_empi.algorithms.exploration import exploration_bonus
from atari_empi.algorithms.natural_gradient import (
    conjugate_gradient,
    fisher_product,
    flat_gradient,
    flatten,
    unflatten,
)
from atari_empi.algorithms.settings import TRPOSettings
from atari_empi.networks import ActorCritic
from atari_empi.training.batch import Batch


class TRPO(Algorithm):
    Settings = TRPOSettings
    settings: TRPOSettings

    def __init__(self, network: ActorCritic, settings: TRPOSettings, context: Context) -> None:
        super().__init__(network, settings, context)
        self.max_kl = settings.max_kl
        self._parameters = network.policy_parameters()
        self.descent = Descent(
            self._critic_loss,
            network.critic_parameters(),
            context,
            epochs=settings.critic_passes,
            minibatch_size=settings.minibatch_size,
            learning_rate=settings.critic_learning_rate,
            max_grad_norm=settings.max_grad_norm,
        )

    def update(self, batch: Batch, progress: float) -> Update:
        batch = dataclasses.replace(batch, observations=self.network.indexed(batch.observations))
        advantages, _ = standardize(batch.advantages)
        step = self._natural_step(batch, self._gradient(batch, advantages))
        if step is None:
            policy = Update(_outcome(backtracks=0, fraction=0.0, skipped=True), batch.log_probs)
        else:
            policy = self._line_search(batch, advantages, step)
        critic_metrics = self.descent.run((batch.observations, batch.returns), progress)
        return Update(critic_metrics | policy.metrics, policy.log_probs)

    def _gradient(self, batch: Batch, advantages: Tensor) -> Tensor:
        gradient = torch.zeros_like(flatten(self._parameters))
        columns = (batch.observations, batch.log_probs, batch.actions, advantages, batch.idle)
        pieces = (column.split(self.settings.minibatch_size) for column in columns)
        for observations, old, actions, piece_advantages, idle in zip(*pieces, strict=True):
            new = self.network.log_probs(observations)
            gains = bounds.sampled_gains(old, new, actions, piece_advantages)
            bonus = exploration_bonus(new, idle, self.settings.entropy_coef, self.context.idle_coef)
            gradient += flat_gradient((gains + bonus).sum() / len(batch), self._parameters)
        require_finite({"the policy gradient's norm": gradient.norm().item()})
        return gradient

    def _natural_step(self, batch: Batch, gradient: Tensor) -> Tensor | None:
        """The step along F⁻¹g whose quadratic KL is δ; None without gradient or curvature."""
        settings = self.settings
        rows = torch.randperm(len(batch), generator=self.context.generator)
        rows = rows[: settings.fisher_samples(len(batch))].to(gradient.device)
        # PyTorch cannot differentiate its fused attention twice.
        with self.network.linearized(), sdpa_kernel(SDPBackend.MATH):
            log_probs = self.network.log_probs(batch.observations.index_select(0, rows))
        fisher = fisher_product(log_probs, self._parameters)
        direction, curvature = conjugate_gradient(
            lambda vector: fisher(vector).add_(vector, alpha=settings.cg_damping),
            gradient,
            settings.cg_iterations,
        )
        # Damping steadies the direction only. Left in the length, it would keep KL far below δ.
        curvature -= settings.cg_damping * direction.dot(direction).item()
        return direction * math.sqrt(2 * settings.max_kl / curvature) if curvature > 0 else None

    def _line_search(self, batch: Batch, advantages: Tensor, step: Tensor) -> Update:
        """Shorten the step until the whole batch shows KL ≤ δ and a gain, or roll it back."""
        start = flatten(self._parameters).detach()
        fraction = 1.0
        for backtracks in range(self.settings.line_search_steps):
            self._assign(start + fraction * step)
            new = self.network.batch_log_probs(batch.observations)
            kl = bounds.kl_divergence(batch.log_probs, new).mean().item()
            gain = bounds.sampled_gains(batch.log_probs, new, batch.actions, advantages).mean()
            if kl <= self.settings.max_kl and gain > 0:
                return Update(_outcome(backtracks, fraction, kl), new)
            # KL is nearly quadratic in the step, so an overshoot says how far to come back.
            overshoot = kl / self.settings.max_kl
            fraction *= max(0.1, 0.95 / math.sqrt(overshoot)) if overshoot > 1 else 0.5
        self._assign(start)
        return Update(_outcome(self.settings.line_search_steps, fraction=0.0), batch.log_probs)

    def _assign(self, vector: Tensor) -> None:
        with torch.no_grad():
            pieces = unflatten(vector, self._parameters)
            for parameter, piece in zip(self._parameters, pieces, strict=True):
                parameter.copy_(piece)

    def _critic_loss(
        self, observations: Tensor, returns: Tensor
    ) -> tuple[Tensor, dict[str, Tensor]]:
        loss = value_loss(self.network.values(observations), returns)
        return loss, {"loss/value": loss}

    def state_dict(self) -> dict[str, Any]:
        return self.descent.state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.descent.load_state_dict(state)


def _outcome(
    backtracks: int, fraction: float, kl: float = 0.0, skipped: bool = False
) -> dict[str, float]:
    return {
        "trpo/kl": kl,
        "trpo/backtracks": backtracks,
        "trpo/step_fraction": fraction,
        "trpo/skipped": int(skipped),
    }
