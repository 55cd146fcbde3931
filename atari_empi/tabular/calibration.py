"""The sampled estimates of real EMPI and TRPO updates, beside the truth."""

from dataclasses import dataclass
from pkgutil import resolve_name

import numpy as np
import torch
from torch import Tensor

from atari_empi import bounds
from atari_empi.algorithms import ALGORITHMS
from atari_empi.algorithms.base import Context
from atari_empi.reports.intervals import Interval, mean_interval, t_factor
from atari_empi.tabular.catalog import cliff, garnet
from atari_empi.tabular.mdp import MDP, Evaluation
from atari_empi.tabular.sampling import LookupNetwork, TabularEnv
from atari_empi.training.loop import Trainer
from atari_empi.training.rollout import Collector

ENVS, ROLLOUT_STEPS, GAE_LAMBDA = 8, 128, 0.95

# A table shares nothing between states. It needs a larger learning rate than a network, and a
# state missing from the Fisher subsample would have no curvature at all.
SETTINGS = {
    "empi": {"learning_rate": 0.02, "minibatch_size": 1024},
    "trpo": {
        "critic_learning_rate": 0.02,
        "minibatch_size": 1024,
        "max_kl": 0.002,
        "fisher_fraction": 1,
    },
}


def standard_mdps() -> dict[str, MDP]:
    return {
        "continuing": garnet(200, 4, gamma=0.99),
        "episodic": garnet(60, 4, gamma=0.99, end_probability=0.03),
        # Here the policy soon sharpens, and a rare action's large ratio skews the hold-out gain.
        "cliff": cliff(3, 5, gamma=0.99),
    }


@dataclass(frozen=True)
class Calibration:
    """One entry for each update. Gains are for episodes that start where the old policy visits."""

    true_gain: np.ndarray
    true_epsilon: np.ndarray
    in_sample_gain: np.ndarray
    epsilon: np.ndarray
    lower: np.ndarray
    holdout_gain: np.ndarray
    holdout_se: np.ndarray

    @property
    def holdout_error(self) -> Interval:
        return mean_interval(self.holdout_gain - self.true_gain)

    @property
    def coverage(self) -> float:
        """How often an update's 95% interval held its true gain."""
        reach = t_factor(ENVS - 1) * self.holdout_se
        return float(np.mean(abs(self.holdout_gain - self.true_gain) <= reach + 1e-12))

    @property
    def bound_held(self) -> float:
        return float(np.mean(self.lower <= self.true_gain + 1e-12))


def occupancy(current: Evaluation) -> Tensor:
    """The long-run share of steps in each state, when an episode's end starts the next."""
    mdp, moves = current.mdp, current.state_transitions
    ends = mdp.end_states()
    chain = moves * ~ends + (moves * ends).sum(-1, keepdim=True) * mdp.start
    identity = torch.eye(mdp.states, dtype=chain.dtype)
    # The stationary ρ has ρ(I − P) = 0 and sums to 1.
    return torch.linalg.solve((identity - chain + mdp.start).T, mdp.start)


def calibrate(mdp: MDP, algo: str, exact_values: bool, updates: int, seed: int = 0) -> Calibration:
    table = LookupNetwork(mdp)
    generator = torch.Generator().manual_seed(seed)
    envs = [TabularEnv(mdp, seed * ENVS + index) for index in range(ENVS)]
    collector = Collector(
        envs, table, generator, length=ROLLOUT_STEPS, gamma=mdp.gamma, gae_lambda=GAE_LAMBDA
    )
    kind = resolve_name(ALGORITHMS[algo])
    algorithm = kind(table, kind.Settings(**SETTINGS[algo]), Context(mdp.gamma, generator))
    # One more batch than updates, to judge the last; and no annealing to speak of.
    records = Trainer(collector, algorithm, anneal_steps=10**12).run(10**12)

    old = mdp.evaluate(table.policy())
    truths, metrics = [], []
    for _ in range(updates + 1):
        if exact_values:
            table.set_values(old.values)
        metrics.append(next(records).metrics)
        new = mdp.evaluate(table.policy())
        gain = bounds.expectation(new.values - old.values, occupancy(old))
        truths.append((gain.item(), new.mean(old.advantages).abs().max().item()))
        old = new

    def logged(key: str, later: int = 0) -> np.ndarray:
        return np.array([row[f"bound/{key}"] for row in metrics[later : updates + later]])

    true_gain, true_epsilon = np.array(truths[:updates]).T
    return Calibration(
        true_gain,
        true_epsilon,
        in_sample_gain=logged("surrogate") / (1 - mdp.gamma),
        epsilon=logged("epsilon"),
        lower=logged("lower"),
        holdout_gain=logged("holdout_gain", later=1),
        holdout_se=logged("holdout_gain_se", later=1),
    )
