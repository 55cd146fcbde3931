"""The part that EMPI and PPO have in common: all but the policy's objective."""

from abc import abstractmethod
from typing import Any

import torch
from torch import Tensor

from atari_empi.algorithms.base import Algorithm, Context, Update
from atari_empi.algorithms.descent import Descent, value_loss
from atari_empi.algorithms.exploration import exploration_bonus
from atari_empi.algorithms.reuse import Window
from atari_empi.algorithms.settings import FirstOrderSettings, ReusingSettings
from atari_empi.networks import ActorCritic
from atari_empi.training.batch import Batch


class FirstOrderAlgorithm(Algorithm):
    """Ascends `objective` beside the exploration bonus and the value loss, in minibatches."""

    Settings = FirstOrderSettings
    settings: FirstOrderSettings

    def __init__(
        self, network: ActorCritic, settings: FirstOrderSettings, context: Context
    ) -> None:
        super().__init__(network, settings, context)
        self.progress = torch.zeros((), device=network.device)
        """From 0 to 1 over the annealing horizon; a tensor, so that a CUDA graph follows it."""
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

    def extra_losses(self, outputs: dict[str, Tensor], *columns: Tensor) -> dict[str, Tensor]:
        """Further scalars to minimise and log, by name, from every head's output."""
        return {}

    def update(self, batch: Batch, progress: float) -> Update:
        self.progress.fill_(progress)
        steps = self.training_steps(batch)
        observations = self.network.indexed(steps.observations)
        columns = (observations, steps.returns, steps.idle, *self.samples(steps))
        return Update(self.descent.run(columns, progress, epoch=len(batch)))

    def training_steps(self, batch: Batch) -> Batch:
        return batch

    def _loss(
        self, observations: Tensor, returns: Tensor, idle: Tensor, *columns: Tensor
    ) -> tuple[Tensor, dict[str, Tensor]]:
        outputs = self.network.read_heads(observations)
        policy = -self.objective(outputs["policy"], *columns)
        value = value_loss(outputs["value"], returns)
        bonus = exploration_bonus(
            outputs["policy"], idle, self.settings.entropy_coef, self.context.idle_coef
        ).mean()
        extra = self.extra_losses(outputs, *columns)
        total = sum(extra.values(), policy + self.settings.value_coef * value - bonus)
        terms = {"policy": policy, "value": value, **extra}
        return total, {f"loss/{name}": term for name, term in terms.items()}

    def state_dict(self) -> dict[str, Any]:
        return self.descent.state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.descent.load_state_dict(state)


class ReusingAlgorithm(FirstOrderAlgorithm):
    """Trains on the newest `reuse` batches, so its objective must weigh by `batch.importance`."""

    Settings = ReusingSettings

    def __init__(self, network: ActorCritic, settings: ReusingSettings, context: Context) -> None:
        super().__init__(network, settings, context)
        self._window = Window(settings.reuse, network, context)

    def training_steps(self, batch: Batch) -> Batch:
        return self._window.advance(batch)

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"window": self._window.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self._window.load_state_dict(state["window"])
