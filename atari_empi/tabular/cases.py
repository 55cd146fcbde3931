"""Policy changes to hold the paper's results against: random ones, and ones built to be tight."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from atari_empi import bounds
from atari_empi.tabular.catalog import garnet
from atari_empi.tabular.mdp import MDP, Evaluation

GAMMAS = (0.1, 0.3, 0.5, 0.7, 0.9, 0.95, 0.99, 0.999)
_CASES_AT_ONCE = 250


@dataclass(frozen=True)
class Cases:
    """Changes from `old` to `new`, along a leading dimension, with the results' free choices."""

    old: Evaluation
    new: Evaluation
    f: Tensor
    """Any function of the state."""
    advantage_errors: Tensor
    """Â − A, for Corollary 2."""

    @property
    def mdp(self) -> MDP:
        return self.old.mdp

    @property
    def gamma(self) -> float:
        return self.mdp.gamma

    @property
    def change(self) -> Tensor:
        """J(π′) − J(π)."""
        return self.new.expected_return - self.old.expected_return

    @property
    def shift(self) -> Tensor:
        """‖d^π′ − d^π‖₁."""
        return (self.new.visits - self.old.visits).abs().sum(-1)

    @cached_property
    def state_tv(self) -> Tensor:
        return bounds.total_variation(self.old.policy.log(), self.new.policy.log())

    @property
    def tv(self) -> Tensor:
        return self.expect(self.state_tv)

    @property
    def kl(self) -> Tensor:
        return self.expect(bounds.kl_divergence(self.old.policy.log(), self.new.policy.log()))

    def expect(self, by_state: Tensor) -> Tensor:
        return bounds.expectation(by_state, self.old.visits)

    def gains(self, by_action: Tensor) -> Tensor:
        """Σₐ (π′ − π) x(s,a)."""
        return self.new.mean(by_action) - self.old.mean(by_action)

    def surrogate_and_epsilon(self, f: Tensor) -> tuple[Tensor, Tensor]:
        """L_f and ε_f of Eq. 6."""
        errors = self.mdp.td_errors(f)
        return self.expect(self.gains(errors)), self.new.mean(errors).abs().amax(-1)


def random_cases(count: int, seed: int) -> Iterator[Cases]:
    """Garnet MDPs, continuing and episodic, with policies and steps from timid to deterministic."""
    random = np.random.default_rng(seed)
    size = min(_CASES_AT_ONCE, -(-count // len(GAMMAS)))
    for index, first in enumerate(range(0, count, size)):
        yield _random_batch(min(size, count - first), GAMMAS[index % len(GAMMAS)], random)


def _random_batch(size: int, gamma: float, random: np.random.Generator) -> Cases:
    live, actions = int(random.integers(2, 13)), int(random.integers(2, 6))
    end_probability = float(random.choice([0, 0, 0.02, 0.3]))
    mdp = garnet(
        live + (end_probability > 0),
        actions,
        gamma,
        branching=int(random.integers(1, min(live, 4) + 1)),
        end_probability=end_probability,
        seed=random,
        batch=(size,),
    )

    def noise(smallest: float, largest: float) -> Tensor:
        scales = np.exp(random.uniform(np.log(smallest), np.log(largest), (size, 1, 1)))
        return torch.from_numpy(scales * random.normal(size=mdp.mean_rewards.shape))

    logits = noise(0.1, 5)
    old, new = (
        mdp.evaluate(logits.softmax(-1)),
        mdp.evaluate((logits + noise(0.01, 20)).softmax(-1)),
    )
    near_the_values = torch.from_numpy(random.integers(2, size=(size, 1)))
    return Cases(old, new, near_the_values * old.values + noise(0.01, 10)[..., 0], noise(0.01, 1))


def tight_cases() -> Iterator[Cases]:
    for gamma in GAMMAS:
        yield _trap(gamma)
        yield _fork(gamma)
        yield _leak(gamma)


def _trap(gamma: float) -> Cases:
    """The new policy gains a little where π lives, by entering a state where it loses as much.

    Lemma 3, Theorem 1, Corollaries 1 and 2, the span form and the max-divergence bound all become
    equalities as the step shrinks.
    """
    leads_to = [[0, 0, 1], [1, 1, 1]]
    mdp = MDP(np.eye(2)[leads_to], [[1, -1, 1], [1, -1, 0]], [1, 0], gamma)
    steps = (1 - gamma) * np.array([0.3, 0.1, 0.03, 0.01])
    new = [[[0.5, 0.5 - step, step], [0.5 - step, 0.5 + step, 0]] for step in steps]
    return _constructed(mdp, [[0.5, 0.5, 0]] * 2, new)


def _fork(gamma: float) -> Cases:
    """The new policy gains on one branch and loses on the other, then favours the second.

    Equal small moves make Eq. 14 tight. Smaller ones on the branches keep L near 0, and bring the
    loss to √(1−γ) of Corollary 3.
    """
    leads_to = [[1, 2], [1, 1], [2, 2]]
    mdp = MDP(np.eye(3)[leads_to], [[0, 0], [1, -1], [1, -1]], [1, 0, 0], gamma)
    moves = [(0.01, 0.01, -0.01), (0.1, -0.0010001, 0.001), (0.1, -0.010001, 0.01)]
    new = [[[0.5 - move, 0.5 + move] for move in by_state] for by_state in moves]
    return _constructed(mdp, [[0.5, 0.5]] * 3, new)


def _leak(gamma: float) -> Cases:
    """The new policy slips, at no cost, into a state that π never visits, and loses there.

    The Hellinger bound and both of its lemmas become equalities as the slip shrinks. The last slip
    is nearly certain, which parts the two policies' visits as far as they can be.
    """
    leads_to = [[0, 1], [1, 1]]
    mdp = MDP(np.eye(2)[leads_to], [[0, 0], [1, -1]], [1, 0], gamma)
    slips = [*(1 - gamma) * np.array([0.1, 0.001]), 0.999]
    return _constructed(mdp, [[1, 0], [0.5, 0.5]], [[[1 - s, s], [0.1, 0.9]] for s in slips])


def _constructed(mdp: MDP, policy: list, new_policies: list) -> Cases:
    old, new = mdp.evaluate([policy] * len(new_policies)), mdp.evaluate(new_policies)
    # The errors that flatter the step the most.
    return Cases(old, new, old.values, (new.policy - old.policy).sign() / 2)
