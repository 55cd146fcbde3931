"""One iteration's experience, as the algorithms and the estimators see it."""

from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True)
class Batch:
    """n = time × envs steps on the training device. Row `t * envs + i` is env i at time t."""

    observations: Tensor
    """As the envs gave them; frames stay uint8, (n, 4, 84, 84)."""
    actions: Tensor
    log_probs: Tensor
    """(n, actions): the whole distribution that acted, which exact TV needs."""
    values: Tensor
    td_errors: Tensor
    advantages: Tensor
    """GAE, not normalised."""
    episode_steps: Tensor
    """Steps since the learner's episode began, as floats."""
    envs: int

    def __len__(self) -> int:
        return len(self.actions)

    @property
    def returns(self) -> Tensor:
        """The critic's targets."""
        return self.values + self.advantages
