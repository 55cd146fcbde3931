"""Algorithm 1 with exact quantities: propose policies, and take the one with the best bound.

The current policy's bound is 0, so whatever is taken is certified to be no worse.
"""

from collections.abc import Callable
from typing import Literal, get_args

import torch
from torch import Tensor

from atari_empi import bounds
from atari_empi.errors import UserError
from atari_empi.tabular.iteration import History, gaps_to_best, iterate, move_to_best
from atari_empi.tabular.mdp import MDP, Evaluation

Form = Literal["literal", "corollary-1", "span"]

# Fine where the best window usually is, and far enough down for gaps of very different sizes.
_CAPS = torch.cat([torch.logspace(-9, -2.2, 35), torch.logspace(-2, 0, 48)]).double()
_FLOORS = torch.linspace(0, 1, 4, dtype=torch.float64)
_STEP_LENGTHS = torch.logspace(-5, 1, 60, dtype=torch.float64)


def algorithm_1(
    mdp: MDP,
    form: Form = "corollary-1",
    *,
    f: Callable[[Evaluation], Tensor] = lambda current: current.values,
    features: Tensor | None = None,
    policy: Tensor | None = None,
    max_iterations: int = 1000,
    tolerance: float = 1e-9,
) -> History:
    """`f` chooses Theorem 1's function of the state from the current policy; V^π by default.

    With `features` φ of shape (states, actions, k), every policy is ∝ `policy` · exp(φθ).
    """
    if form not in get_args(Form):
        raise UserError(f"form: expected one of {', '.join(get_args(Form))}, got {form!r}")
    if features is not None and features.shape[:-1] != (mdp.states, mdp.actions):
        raise UserError(f"features: expected the shape ({mdp.states}, {mdp.actions}, k)")

    def step(current: Evaluation) -> Tensor:
        errors = mdp.td_errors(f(current))
        if features is None:
            proposals = _tabular_proposals(current, errors, form)
        else:
            proposals = _softmax_proposals(current, errors, features.double())
        scores = certificate(current, errors, proposals, form)
        return proposals[scores.argmax()] if scores.max() > 0 else current.policy

    return iterate(mdp, step, policy, max_iterations=max_iterations, tolerance=tolerance)


def certificate(current: Evaluation, errors: Tensor, proposals: Tensor, form: Form) -> Tensor:
    """A lower bound on each proposal's J(π′) − J(π), from `errors` = E_P[δ_f]."""
    gamma = current.mdp.gamma
    means = bounds.expectation(errors, proposals)
    surrogate = bounds.expectation(means - current.mean(errors), current.visits)
    by_state = bounds.total_variation(current.policy.log(), proposals.log())
    tv = bounds.expectation(by_state, current.visits)
    if form == "span":
        return bounds.span_lower_bound(surrogate, means.amax(-1) - means.amin(-1), tv, gamma)
    epsilon = errors.abs().max() if form == "literal" else means.abs().amax(-1)
    return bounds.lower_bound(surrogate, epsilon, tv, gamma)


def _tabular_proposals(current: Evaluation, errors: Tensor, form: Form) -> Tensor:
    """The best policy for each of a grid of windows that E_π′[δ_f] must stay in.

    A window fixes ε and so the price of TV. Each state then gives up the actions whose gap to its
    best is above that price, as far as the window lets it.
    """
    gaps, means = gaps_to_best(errors), current.mean(errors)
    coefficient = bounds.penalty_coefficient(current.mdp.gamma)
    room = current.mean(gaps)
    # No window is worth trying whose price is above every gap, or that no state can fill.
    widths = _CAPS * (2 * gaps.where(current.policy > 0, 0).max() / coefficient).fmin(room.max())
    if form == "literal":
        epsilon = errors.abs().max().unsqueeze(0)
        low, high = -epsilon, epsilon
    elif form == "corollary-1":
        epsilon = means.abs().max() + widths
        low, high = -epsilon, epsilon
    else:
        lifts, widths = torch.cartesian_prod(_FLOORS * room.min(), widths).T
        low, high = means.min() + lifts, means.max() + lifts + widths
        epsilon = (high - low) / 2
    worthwhile = current.mean(gaps * (gaps > coefficient * epsilon[:, None, None]))
    gains = worthwhile.clamp(low[:, None] - means, high[:, None] - means)
    return move_to_best(current.policy, errors, gains, prices=gaps)


def _softmax_proposals(current: Evaluation, errors: Tensor, features: Tensor) -> Tensor:
    """Steps of many lengths along the surrogate's gradient and its natural gradient."""
    scores = features - (current.policy.unsqueeze(-1) * features).sum(-2, keepdim=True)
    weights = current.visits.unsqueeze(-1) * current.policy
    gradient = torch.einsum("sa,sak->k", weights * errors, scores)
    fisher = torch.einsum("sa,sak,sal->kl", weights, scores, scores)
    natural = torch.linalg.pinv(fisher, hermitian=True) @ gradient
    directions = torch.stack([scores @ gradient, scores @ natural])
    directions /= directions.abs().amax((-2, -1), keepdim=True).clamp(min=1e-300)
    changes = (_STEP_LENGTHS[:, None, None, None] * directions).flatten(0, 1)
    return (current.policy.log() + changes).softmax(-1)
