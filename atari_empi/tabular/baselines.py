"""The older methods, exactly. Each maps the current policy's Evaluation to the next policy."""

import torch
from torch import Tensor

from atari_empi import bounds
from atari_empi.tabular.iteration import gaps_to_best, move_to_best
from atari_empi.tabular.mdp import Evaluation

_RADII = torch.logspace(-7, 0, 141, dtype=torch.float64)


def conservative_step(current: Evaluation) -> Tensor:
    """Mix in the greedy policy by the α that maximises the bound of Kakade and Langford (2002)."""
    best = current.advantages.amax(-1).clamp(min=0)
    curvature = bounds.penalty_coefficient(current.mdp.gamma) * best.max()
    share = (bounds.expectation(best, current.visits) / (2 * curvature)).nan_to_num(0).clamp(0, 1)
    return current.policy.lerp(current.greedy_policy, share)


def max_divergence_step(current: Evaluation) -> Tensor:
    """Maximise the bound behind TRPO, whose penalty is on the largest TV of any state."""
    advantages = current.advantages
    budgets = _RADII[:, None].expand(-1, current.mdp.states)
    proposals = move_to_best(current.policy, advantages, budgets, torch.ones_like(advantages))
    surrogate = bounds.expectation(bounds.expectation(advantages, proposals), current.visits)
    scores = bounds.max_tv_lower_bound(surrogate, advantages.abs().max(), _RADII, current.mdp.gamma)
    return proposals[scores.argmax()] if scores.max() > 0 else current.policy


def trust_region_step(
    current: Evaluation, max_kl: float | Tensor = 0.01, tied: bool = False
) -> Tensor:
    """Exact TRPO: the largest surrogate with a mean KL of at most δ, by bisection on its price.

    With `tied`, the policy is the same in every state, before and after.
    """
    advantages = current.advantages
    if tied:
        advantages = (current.visits.unsqueeze(-1) * advantages).sum(-2, keepdim=True)
    gaps, old = gaps_to_best(advantages), current.policy.log()
    gaps = gaps / gaps.amax((-2, -1), keepdim=True).clamp(min=1e-300)
    policy = current.policy
    log_price, stride = torch.zeros_like(current.expected_return), 12.0
    for _ in range(28):
        proposal = _best_at_price(current.policy, gaps / log_price.exp()[..., None, None])
        kl = bounds.expectation(bounds.kl_divergence(old, proposal.log()), current.visits)
        inside = kl <= max_kl
        policy = proposal.where(inside[..., None, None], policy)
        log_price += torch.where(inside, -stride, stride)
        stride /= 2
    return policy


def _best_at_price(policy: Tensor, gaps: Tensor) -> Tensor:
    """The maximiser of −Σ π′ · gaps − KL(π ‖ π′), which is π/(u + gaps) for some offset u."""
    policy = policy.clamp(min=1e-100)
    offset = (policy - gaps).amax(-1, keepdim=True)
    while True:
        proposal = policy / (offset + gaps)
        total = proposal.sum(-1, keepdim=True)
        if not total.max() > 1 + 1e-10:
            return proposal / total
        # Newton's method on 1/total, which is concave, so it rises to the root without overshoot.
        offset = offset + total * (total - 1) / (proposal / (offset + gaps)).sum(-1, keepdim=True)
