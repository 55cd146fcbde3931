"""What an estimator is: something that watches training and adds keys to its record."""

from dataclasses import dataclass
from typing import Any

from torch import Tensor

from atari_empi.algorithms.base import Algorithm
from atari_empi.networks import ActorCritic
from atari_empi.training.batch import Batch

Estimates = dict[str, Any]
"""Numbers, or tensors of one number, by key. None and NaN are logged as null."""


@dataclass(frozen=True)
class Iteration:
    """A batch, and the update that was made from it. Estimators must change none of this."""

    batch: Batch
    algorithm: Algorithm
    new_log_probs: Tensor
    """The updated policy on the batch; `batch.log_probs` is the policy that acted."""
    network: ActorCritic
    """The updated network."""
    old_network: ActorCritic
    """The network that played the batch."""
    previous_network: ActorCritic | None
    """The one before that; None in the first iteration."""


class Estimator:
    every = 1
    """`estimate` is called in each iteration whose number this divides."""

    def before_batch(self, previous: ActorCritic, network: ActorCritic, steps: int) -> Estimates:
        """Look back at the update from `previous` to `network`, which ended at `steps`.

        The run is whole here, so slow work may raise Interrupted, and is done again on resuming.
        """
        return {}

    def estimate(self, iteration: Iteration) -> Estimates:
        return {}

    def state_dict(self) -> dict[str, Any]:
        """Tensors and plain Python values only."""
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        pass
