"""The algorithms' settings, apart from their code so that reading them needs no PyTorch."""

import math
from typing import ClassVar, Literal, Self

from pydantic import Field, model_validator

from atari_empi.settings import Count, NonNegative, Positive, Settings


class AlgorithmSettings(Settings):
    default_trunk: ClassVar[str] = "shared"

    minibatch_size: Count = 256
    """Samples in each gradient step; it must divide envs × rollout-steps."""

    def largest_pass(self, batch_size: int) -> int:
        """The most samples whose activations are held at once."""
        return self.minibatch_size

    @property
    def batches_held(self) -> int:
        """The most batches' observations that are in memory at once."""
        return 1


class FirstOrderSettings(AlgorithmSettings):
    epochs: Count = 4
    """Passes over a batch in each update."""
    learning_rate: Positive = 2.5e-4
    """Adam's first step size; it falls linearly to zero at anneal-steps."""
    entropy_coef: NonNegative = 0.01
    """Weight of the entropy bonus."""
    value_coef: NonNegative = 0.5
    """Weight of the value loss, which is half the mean squared error."""
    max_grad_norm: Positive = 0.5
    """Gradients are clipped to this norm."""


class ReusingSettings(FirstOrderSettings):
    reuse: Count = 1
    """The newest so many batches share each update's epochs; 1 is purely on-policy."""

    @model_validator(mode="after")
    def _check_reuse(self) -> Self:
        if self.reuse > self.epochs:
            raise ValueError(f"reuse: {self.reuse} batches need as many epochs, not {self.epochs}")
        return self

    @property
    def batches_held(self) -> int:
        return 1 if self.reuse == 1 else 2 * self.reuse


DEFAULT_SCALES = {"rms": 0.015, "max": 0.0025, "worst-case": 1.0}


class EMPISettings(ReusingSettings):
    """EMPI's settings."""

    penalty: Literal["rms", "max", "worst-case"] = "rms"
    """How ε is estimated: the gains' root mean square, their maximum (Corollary 1), or the
    largest advantage. worst-case is the paper's literal algorithm, which stands still."""
    scale: NonNegative | None = None
    """Multiplies the paper's penalty; below 1 it trades the guarantee for speed. By default 0.015
    for rms, 0.0025 for max and 1 for worst-case."""
    advantages: Literal["gae", "td"] = "gae"
    """Train the policy on GAE or on one-step TD errors."""
    state_weights: Literal["uniform", "discounted"] = "uniform"
    """Weigh steps equally, or by γ^t from the episode's start as Eq. 12 does."""
    max_halvings: int = Field(4, ge=0, le=50)
    """How often a step that fails the acceptance test is halved before it is undone."""

    @model_validator(mode="after")
    def _default_scale(self) -> Self:
        if self.scale is None:
            self.resolve(scale=DEFAULT_SCALES[self.penalty])
        return self


class TRPOSettings(AlgorithmSettings):
    """TRPO's settings."""

    # The critic may not move the policy, so under a shared trunk it could learn no features.
    default_trunk = "separate"

    max_kl: Positive = 0.01
    """δ: the largest mean KL divergence that a step may have."""
    cg_iterations: Count = 10
    """Conjugate-gradient iterations."""
    cg_damping: NonNegative = 0.01
    """Added to the Fisher matrix's diagonal."""
    fisher_fraction: float = Field(0.2, gt=0, le=1)
    """The share of the batch behind the Fisher-vector products."""
    line_search_steps: Count = 10
    """Step lengths to try before giving the step up."""
    entropy_coef: NonNegative = 0.01
    """Weight of the entropy bonus in the step's direction."""
    critic_passes: Count = 3
    """The critic's passes over each batch. With a shared trunk it trains the value head only."""
    critic_learning_rate: Positive = 2.5e-4
    """The critic's first Adam step size; it falls linearly to zero at anneal-steps."""
    max_grad_norm: Positive = 0.5
    """The critic's gradients are clipped to this norm."""

    def fisher_samples(self, batch_size: int) -> int:
        return math.ceil(self.fisher_fraction * batch_size)

    def largest_pass(self, batch_size: int) -> int:
        return max(self.minibatch_size, 2 * self.fisher_samples(batch_size))


class PPOSettings(ReusingSettings):
    """PPO's settings."""

    clip: Positive = 0.1
    """The likelihood ratio earns nothing beyond 1 ± clip."""


SETTINGS: dict[str, type[AlgorithmSettings]] = {
    "empi": EMPISettings,
    "trpo": TRPOSettings,
    "ppo": PPOSettings,
}
