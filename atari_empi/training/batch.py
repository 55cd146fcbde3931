"""One iteration's experience, and what a network makes of it."""

from dataclasses import dataclass

import torch
from torch import Tensor

from atari_empi.advantages import generalized_advantages, td_errors
from atari_empi.bounds import taken
from atari_empi.networks import CHUNK, ActorCritic

# Old steps that today's policy likes more than twice as much weigh no more for that.
MAX_IMPORTANCE = 2.0
# Half a minute of play, and five horizons at γ = 0.99.
IDLE_AFTER = 500
# Until a game pays, the policy must be free to drift: that is how it finds Enduro's first reward.
NO_REWARD_YET = -1


@dataclass(frozen=True)
class Trajectories:
    """n = time × envs steps on the training device. Row `t * envs + i` is env i at time t."""

    observations: Tensor
    """As the envs gave them; frames stay uint8, (n, 4, 84, 84)."""
    actions: Tensor
    rewards: Tensor
    terminated: Tensor
    ended: Tensor
    """Terminated or truncated."""
    episode_steps: Tensor
    """Steps since the learner's episode began, as floats."""
    idle_steps: Tensor
    """Steps since then or since a later reward; −1 until the game's first reward."""
    cut_rows: Tensor
    """The steps whose next observation is in no row: the last ones, and the truncated."""
    cut_observations: Tensor
    envs: int

    def __len__(self) -> int:
        return len(self.actions)

    @property
    def idle(self) -> Tensor:
        """The steps that follow a long wait for a reward, as those of a policy in a loop do."""
        return self.idle_steps >= IDLE_AFTER


@dataclass(frozen=True)
class Batch(Trajectories):
    """Trajectories as the algorithms and the estimators see them, under today's policy π."""

    log_probs: Tensor
    """(n, actions): the whole distribution, which exact TV needs."""
    values: Tensor
    td_errors: Tensor
    advantages: Tensor
    """GAE, not normalised."""
    importance: Tensor
    """min(2, π/μ) for the policy μ that acted; 1 in a fresh batch."""

    @property
    def returns(self) -> Tensor:
        """The critic's targets."""
        return self.values + self.importance.clamp(max=1) * self.advantages


@torch.no_grad()
def assess(
    steps: Trajectories,
    network: ActorCritic,
    gamma: float,
    gae_lambda: float,
    *,
    features: Tensor | None = None,
    acted: Tensor | None = None,
) -> Batch:
    """Give `steps` the network's policy, values and advantages.

    `features` are its trunk's, if known. `acted` is log μ(a|s), if another policy played; the
    advantages are then V-trace's (Espeholt et al. 2018), with traces cut by min(1, π/μ).
    """
    pieces = [
        column.split(CHUNK) for column in (steps.observations, features) if column is not None
    ]
    with network.frozen():
        outputs = [*map(network.read_heads, *pieces)]
        cut_values = network.batch_values(steps.cut_observations)
    log_probs, values = (torch.cat([each[key] for each in outputs]) for key in ("policy", "value"))
    next_values = values.roll(-steps.envs).index_copy_(0, steps.cut_rows, cut_values)
    errors = td_errors(steps.rewards, values, next_values, steps.terminated, gamma)

    importance = torch.ones_like(values)
    if acted is not None:
        importance = (taken(log_probs, steps.actions) - acted).exp().clamp(max=MAX_IMPORTANCE)
    by_time = (each.view(-1, steps.envs) for each in (errors, steps.ended, importance.clamp(max=1)))
    errors_by_time, ended, traces = by_time
    advantages = generalized_advantages(errors_by_time, ended, gamma, gae_lambda, traces)
    return Batch(
        **vars(steps),
        log_probs=log_probs,
        values=values,
        td_errors=errors,
        advantages=advantages.flatten(),
        importance=importance,
    )
