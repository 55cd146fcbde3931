"""The sampled estimates of real EMPI, TRPO and PPO updates, beside the truth."""

from collections.abc import Iterable
from dataclasses import astuple, dataclass
from pkgutil import resolve_name
from typing import Self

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
from atari_empi.training.audit import Audit
from atari_empi.training.loop import Trainer
from atari_empi.training.rollout import Collector

ENVS, ROLLOUT_STEPS, GAE_LAMBDA = 8, 128, 0.95
UPDATES_BETWEEN_AUDITS, AUDIT_STEPS = 4, 4096
# The wrong critic is minus the true values.
CRITICS = ("exact", "learned", "wrong")
_ROUNDING = 1e-12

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
    "ppo": {"learning_rate": 0.02, "minibatch_size": 1024},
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
    hellinger_worst_case: np.ndarray
    holdout_gain: np.ndarray
    holdout_se: np.ndarray
    degradation_95: np.ndarray
    # One entry for each audit, whose episodes start where the new policy visits.
    audited_true_gain: np.ndarray
    audit_gain: np.ndarray
    audit_se: np.ndarray

    @classmethod
    def pooled(cls, parts: Iterable[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*map(astuple, parts), strict=True)))

    @property
    def holdout_error(self) -> Interval:
        return mean_interval(self.holdout_gain - self.true_gain)

    @property
    def holdout_coverage(self) -> float:
        return _coverage(self.holdout_gain - self.true_gain, self.holdout_se)

    @property
    def audit_error(self) -> Interval:
        return mean_interval(self.audit_gain - self.audited_true_gain)

    @property
    def audit_coverage(self) -> float:
        return _coverage(self.audit_gain - self.audited_true_gain, self.audit_se)

    def held(self, degradation: np.ndarray) -> float:
        """The share of updates that lost no more than this."""
        return float(np.mean(-self.true_gain <= degradation + _ROUNDING))


def _coverage(errors: np.ndarray, standard_errors: np.ndarray) -> float:
    """How often an estimate's two-sided 95% interval held the truth."""
    return float(np.mean(abs(errors) <= t_factor(ENVS - 1) * standard_errors + _ROUNDING))


def occupancy(current: Evaluation) -> Tensor:
    """The long-run share of steps in each state, when an episode's end starts the next."""
    mdp, moves = current.mdp, current.state_transitions
    ends = mdp.end_states()
    chain = moves * ~ends + (moves * ends).sum(-1, keepdim=True) * mdp.start
    identity = torch.eye(mdp.states, dtype=chain.dtype)
    # The stationary ρ has ρ(I − P) = 0 and sums to 1.
    return torch.linalg.solve((identity - chain + mdp.start).T, mdp.start)


def _trainer(mdp: MDP, table: LookupNetwork, algo: str, seed: int, audit_every: int) -> Trainer:
    generator = torch.Generator().manual_seed(seed)
    envs = [TabularEnv(mdp, seed * ENVS + index) for index in range(ENVS)]
    collector = Collector(
        envs, table, generator, length=ROLLOUT_STEPS, gamma=mdp.gamma, gae_lambda=GAE_LAMBDA
    )
    kind = resolve_name(ALGORITHMS[algo])
    algorithm = kind(table, kind.Settings(**SETTINGS[algo]), Context(mdp.gamma, generator))
    # The algorithms' audits are pooled, so they must not share their luck.
    audit_seed = seed * len(SETTINGS) + list(SETTINGS).index(algo)
    audit = Audit(
        make_env=lambda index, number: TabularEnv(mdp, f"{audit_seed} {number} {index}"),
        head_starts=lambda: [0] * ENVS,
        interval=audit_every * ENVS * ROLLOUT_STEPS,
        length=AUDIT_STEPS,
        batch_size=ENVS * ROLLOUT_STEPS,
        gamma=mdp.gamma,
        seed=audit_seed,
    )
    # No annealing to speak of.
    return Trainer(collector, algorithm, 10**12, {"audit": audit} if audit_every else {})


def calibrate(
    mdp: MDP, algo: str, critic: str, updates: int, seed: int = 0, audited: bool = True
) -> Calibration:
    table = LookupNetwork(mdp)
    audit_every = min(updates, UPDATES_BETWEEN_AUDITS) if audited else 0
    records = _trainer(mdp, table, algo, seed, audit_every).run(10**12)

    old = mdp.evaluate(table.policy())
    truths, metrics = [], []
    # One more batch than updates, to judge the last.
    for _ in range(updates + 1):
        if critic != "learned":
            table.set_values({"exact": old.values, "wrong": -old.values}[critic])
        metrics.append(next(records).metrics)
        new = mdp.evaluate(table.policy())
        gains = [bounds.expectation(new.values - old.values, occupancy(p)) for p in (old, new)]
        truths.append(torch.stack([*gains, new.mean(old.advantages).abs().max()]))
        old = new

    def logged(key: str, later: int = 0) -> np.ndarray:
        return np.array([row.get(key) for row in metrics[later : updates + later]], dtype=float)

    true_gain, gain_from_new_visits, true_epsilon = torch.stack(truths[:updates]).numpy().T
    audits = ~np.isnan(logged("audit/steps", later=1))
    return Calibration(
        true_gain,
        true_epsilon,
        in_sample_gain=logged("bound/surrogate") / (1 - mdp.gamma),
        epsilon=logged("bound/epsilon"),
        lower=logged("bound/lower"),
        hellinger_worst_case=logged("bound/hellinger_worst_case"),
        holdout_gain=logged("bound/holdout_gain", later=1),
        holdout_se=logged("bound/holdout_gain_se", later=1),
        degradation_95=logged("bound/degradation_95", later=1),
        audited_true_gain=gain_from_new_visits[audits],
        audit_gain=logged("audit/gain", later=1)[audits],
        audit_se=logged("audit/gain_se", later=1)[audits],
    )
