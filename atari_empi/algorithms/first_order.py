"""The part that EMPI and PPO have in common: all but the policy's objective."""

from __future__ import annotations

from abc import abstractmethod
from typing import TYPE_CHECKING, Any

from atari_empi import bounds
from atari_empi.algorithms.base import Algorithm, AlgorithmSettings, Context, Update
from atari_empi.algorithms.descent import Descent, value_loss
from atari_empi.settings import Count, NonNegative, Positive

if TYPE_CHECKING:
    from torch import Tensor

    from atari_empi.networks.actor_critic import ActorCritic
    from atari_empi.training.batch import Batch


class FirstOrderSettings(AlgorithmSettings):
    epochs: Count = 4
    """Passes over each batch."""
    learning_rate: Positive = 2.5e-4
    """Adam's first step size; it falls linearly to zero at anneal-steps."""
    entropy_coef: NonNegative = 0.01
    """Weight of the entropy bonus."""
    value_coef: NonNegative = 0.5
    """Weight of the value loss, which is half the mean squared error."""
    max_grad_norm: Positive = 0.5
    """Gradients are clipped to this norm."""


class FirstOrderAlgorithm(Algorithm):
    """Ascends `objective` beside an entropy bonus and the value loss, in minibatches."""

    settings: FirstOrderSettings

    def __init__(
        self, network: ActorCritic, settings: FirstOrderSettings, context: Context
    ) -> None:
        super().__init__(network, settings, context)
        self.descent = Descent(
            self._loss,
            list(network.parameters()),
            context,
            epochs=settings.epochs,
            minibatch_size=settings.minibatch_size,
            learning_rate=settings.learning_rate,
            max_grad_norm=settings.max_grad_norm,
        )

    @abstractmethod
    def samples(self, batch: Batch) -> tuple[Tensor, ...]:
        """The columns, one row per step, that `objective` needs."""

    @abstractmethod
    def objective(self, new: Tensor, *columns: Tensor) -> Tensor:
        """The scalar to maximise, from the new log-probabilities and the same rows of `samples`."""

    def update(self, batch: Batch, progress: float) -> Update:
        columns = (batch.observations, batch.returns, *self.samples(batch))
        return Update(self.descent.run(columns, progress))

    def _loss(
        self, observations: Tensor, returns: Tensor, *columns: Tensor
    ) -> tuple[Tensor, dict[str, Tensor]]:
        log_probs, values = self.network(observations)
        policy = -self.objective(log_probs, *columns)
        value = value_loss(values, returns)
        bonus = self.settings.entropy_coef * bounds.entropy(log_probs).mean()
        total = policy + self.settings.value_coef * value - bonus
        return total, {"loss/policy": policy, "loss/value": value}

    def state_dict(self) -> dict[str, Any]:
        return self.descent.state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.descent.load_state_dict(state)
