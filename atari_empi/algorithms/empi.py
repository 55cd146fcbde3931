"""Easy Monotonic Policy Iteration (Achiam 2016), from samples. docs/empi.md explains it."""

import torch
from torch import Tensor

from atari_empi import bounds
from atari_empi.algorithms.base import Update, standardize
from atari_empi.algorithms.first_order import ReusingAlgorithm
from atari_empi.algorithms.settings import EMPISettings
from atari_empi.training.batch import Batch


class EMPI(ReusingAlgorithm):
    Settings = EMPISettings
    settings: EMPISettings

    def update(self, batch: Batch, progress: float) -> Update:
        before = [parameter.detach().clone() for parameter in self.network.policy_parameters()]
        metrics = super().update(batch, progress).metrics
        outcome = self._acceptance_test(batch, before)
        return Update(metrics | outcome.metrics, outcome.log_probs)

    def samples(self, batch: Batch) -> tuple[Tensor, ...]:
        raw = batch.td_errors if self.settings.advantages == "td" else batch.advantages
        advantages, spread = standardize(raw)
        errors = (self.context.advantage_error / spread).expand_as(advantages)
        return (
            batch.log_probs,
            batch.actions,
            batch.importance * advantages,
            errors,
            batch.episode_steps,
        )

    def objective(self, new: Tensor, *columns: Tensor) -> Tensor:
        """mean(g) − (scale · 2γ/(1−γ) · ε̂ + 2c/σ) · mean(TV), which is 0 at π′ = π."""
        old, actions, advantages, errors, episode_steps = columns
        gamma = self.context.gamma
        discount = gamma if self.settings.state_weights == "discounted" else 1.0
        weights = bounds.discount_weights(episode_steps, discount)
        gains = bounds.sampled_gains(old, new, actions, advantages)
        match self.settings.penalty:
            case "worst-case":
                epsilon = advantages.abs().max()
            case "max":
                epsilon = gains.abs().max()
            case "rms":
                # Every update starts at g = 0, where a bare square root has no gradient.
                epsilon = (bounds.expectation(gains.square(), weights) + 1e-16).sqrt()
        assert self.settings.scale is not None
        tv = bounds.total_variation(old, new)
        return (1 - gamma) * bounds.lower_bound_with_error(
            gains, tv, weights, self.settings.scale * epsilon, errors, gamma
        )

    def _acceptance_test(self, batch: Batch, before: list[Tensor]) -> Update:
        """Halve the policy's step until the whole batch's objective is not negative, or undo it."""
        samples = self.samples(batch)
        parameters = self.network.policy_parameters()
        for halvings in range(self.settings.max_halvings + 1):
            log_probs = self.network.batch_log_probs(self.network.indexed(batch.observations))
            objective = self.objective(log_probs, *samples).item()
            if objective >= 0:
                return Update(_outcome(halvings, objective, accepted=True), log_probs)
            undo = halvings == self.settings.max_halvings
            with torch.no_grad():
                for parameter, start in zip(parameters, before, strict=True):
                    parameter.copy_(start if undo else parameter.lerp(start, 0.5))
        return Update(_outcome(halvings, 0.0, accepted=False), batch.log_probs)


def _outcome(halvings: int, objective: float, accepted: bool) -> dict[str, float]:
    return {"empi/halvings": halvings, "empi/accepted": int(accepted), "empi/objective": objective}
