"""Finite MDPs and the exact J, V, Q, A and d^π of a policy, in float64.

Tensors may have leading dimensions, which hold separate MDPs or policies of one size.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from atari_empi.bounds import expectation
from atari_empi.errors import UserError


def _numbers(name: str, values: ArrayLike | Tensor) -> Tensor:
    try:
        tensor = torch.tensor(np.asarray(values, dtype=float))
    except (TypeError, ValueError) as error:
        raise UserError(f"{name}: expected a rectangular array of numbers ({error})") from error
    if not tensor.isfinite().all():
        raise UserError(f"{name}{(~tensor.isfinite()).nonzero()[0].tolist()} is not finite")
    return tensor


def _distributions(name: str, values: ArrayLike | Tensor) -> Tensor:
    tensor = _numbers(name, values)
    if (tensor < 0).any():
        raise UserError(f"{name}{(tensor < 0).nonzero()[0].tolist()} is a negative probability")
    totals = tensor.sum(-1, keepdim=True)
    # Loose enough for float32 input; dividing then makes the sums exact.
    wrong = (totals - 1).abs() > 1e-6
    if wrong.any():
        index = wrong.nonzero()[0, :-1].tolist() or ""
        raise UserError(f"{name}{index} sums to {totals[wrong][0]:.7g}, not 1")
    return tensor / totals


def _require_shape(name: str, tensor: Tensor, meaning: str, *shapes: tuple[int, ...]) -> None:
    if tuple(tensor.shape) not in shapes:
        raise UserError(f"{name}: expected the shape {meaning}, got {tuple(tensor.shape)}")


class MDP:
    """P(s′|s,a), rewards R(s,a,s′) or R(s,a), the start distribution μ, and γ.

    An episodic task needs an explicit end state, which absorbs and pays nothing.
    """

    def __init__(
        self,
        transitions: ArrayLike | Tensor,
        rewards: ArrayLike | Tensor,
        start: ArrayLike | Tensor,
        gamma: float,
    ) -> None:
        if not 0 <= gamma < 1:
            raise UserError(f"gamma: must be in [0, 1), got {gamma}")
        self.gamma = gamma
        shape = tuple(_numbers("transitions", transitions).shape)
        if len(shape) < 3 or shape[-3] != shape[-1] or 0 in shape:
            raise UserError(
                f"transitions: expected the shape (states, actions, states), got {shape}"
            )
        self.states, self.actions = shape[-3:-1]
        self.transitions = _distributions("transitions", transitions)
        given = _numbers("rewards", rewards)
        _require_shape("rewards", given, f"{shape} or {shape[:-1]}", shape, shape[:-1])
        self.rewards = given if given.ndim == len(shape) else given.unsqueeze(-1).expand(shape)
        self.start = _distributions("start", start)
        _require_shape("start", self.start, str(shape[:-2]), shape[:-2])
        self.mean_rewards = expectation(self.rewards, self.transitions)

    def uniform_policy(self) -> Tensor:
        return torch.full_like(self.mean_rewards, 1 / self.actions)

    def evaluate(self, policy: ArrayLike | Tensor) -> "Evaluation":
        """`policy` holds probabilities, as (states, actions)."""
        probabilities = _distributions("policy", policy)
        if probabilities.shape[-2:] != (self.states, self.actions):
            raise UserError(
                f"policy: expected the shape {self.states, self.actions}, "
                f"got {tuple(probabilities.shape)}"
            )
        return Evaluation(self, probabilities)

    def next_mean(self, f: Tensor) -> Tensor:
        """E_P[f(s′)] for each state and action."""
        return expectation(f[..., None, None, :], self.transitions)

    def td_errors(self, f: Tensor) -> Tensor:
        """E_P[δ_f] = E_P[R + γ f(s′) − f(s)] for each state and action."""
        return self.mean_rewards + self.gamma * self.next_mean(f) - f.unsqueeze(-1)

    def end_states(self) -> Tensor:
        """True for the states that absorb and pay nothing."""
        stays = self.transitions.diagonal(dim1=-3, dim2=-1).eq(1).all(-2)
        return stays & self.mean_rewards.eq(0).all(-1)

    def optimum(self) -> "Evaluation":
        """An optimal policy, by policy iteration."""
        current = self.evaluate(self.uniform_policy())
        while True:
            following = self.evaluate(current.greedy_policy)
            if following.values.sum() <= current.values.sum():
                return current
            current = following


@dataclass(frozen=True)
class Evaluation:
    """Everything about one policy, each part computed when it is first asked for."""

    mdp: MDP
    policy: Tensor

    @cached_property
    def state_transitions(self) -> Tensor:
        """P_π(s′|s), as (s, s′)."""
        return (self.policy.unsqueeze(-1) * self.mdp.transitions).sum(-2)

    @cached_property
    def resolvent(self) -> Tensor:
        """(I − γP_π)⁻¹."""
        identity = torch.eye(self.mdp.states, dtype=torch.float64)
        return torch.linalg.inv(identity - self.mdp.gamma * self.state_transitions)

    @cached_property
    def values(self) -> Tensor:
        """V^π."""
        return expectation(self.mean(self.mdp.mean_rewards).unsqueeze(-2), self.resolvent)

    @cached_property
    def advantages(self) -> Tensor:
        """A^π."""
        return self.mdp.td_errors(self.values)

    @property
    def action_values(self) -> Tensor:
        """Q^π."""
        return self.advantages + self.values.unsqueeze(-1)

    @property
    def expected_return(self) -> Tensor:
        """J(π)."""
        return expectation(self.values, self.mdp.start)

    @cached_property
    def visits(self) -> Tensor:
        """d^π = (1−γ) Σₜ γᵗ P(sₜ = s)."""
        return (1 - self.mdp.gamma) * (self.mdp.start.unsqueeze(-1) * self.resolvent).sum(-2)

    @property
    def greedy_policy(self) -> Tensor:
        return torch.nn.functional.one_hot(self.advantages.argmax(-1), self.mdp.actions).double()

    def mean(self, by_action: Tensor) -> Tensor:
        """Σₐ π(a|s) x(s,a) for each state."""
        return expectation(by_action, self.policy)
