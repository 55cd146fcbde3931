"""The loop that every exact method shares, and the move that most of them make."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from atari_empi.tabular.mdp import MDP, Evaluation


class History(NamedTuple):
    returns: list[float]
    """J of the first policy, and after each iteration."""
    policy: Tensor


def iterate(
    mdp: MDP,
    step: Callable[[Evaluation], Tensor],
    policy: Tensor | None = None,
    *,
    max_iterations: int = 1000,
    tolerance: float = 1e-9,
) -> History:
    """Apply `step` from `policy` (uniform by default) until J gains less than `tolerance`."""
    current = mdp.evaluate(mdp.uniform_policy() if policy is None else policy)
    returns = [current.expected_return.item()]
    for _ in range(max_iterations):
        current = Evaluation(mdp, step(current))
        returns.append(current.expected_return.item())
        if returns[-1] - returns[-2] < tolerance:
            break
    return History(returns, current.policy)


def gaps_to_best(scores: Tensor) -> Tensor:
    return scores.amax(-1, keepdim=True) - scores


def move_to_best(policy: Tensor, scores: Tensor, budgets: Tensor, prices: Tensor) -> Tensor:
    """Move each state's probability to its best action, from its worst actions first.

    A unit taken from an action costs its `prices` entry, and `budgets`, of shape (candidates,
    states), is what each state may spend. Returns one policy for each candidate.
    """
    order = scores.argsort(-1)
    costs = (policy * prices).gather(-1, order)
    spent_before = torch.empty_like(costs).scatter_(-1, order, costs.cumsum(-1) - costs)
    affordable = (budgets.unsqueeze(-1) - spent_before).clamp(min=0) / prices
    moved = affordable.minimum(policy).where(gaps_to_best(scores) > 0, 0)
    best = torch.zeros_like(policy).scatter_(-1, order[..., -1:], 1)
    return policy - moved + best * moved.sum(-1, keepdim=True)
