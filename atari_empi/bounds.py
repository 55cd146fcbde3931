"""Divergences and policy-improvement bounds, as pure functions of tensors.

Numbering follows Achiam (2016), arXiv 1602.09118. π is the old policy and π′ the new one; both are
given as log-probabilities of shape (states, actions). `weights` is a measure over the states: d^π
on an exact MDP, and one of the weightings at the end of this file on a sampled batch.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import Tensor


def expectation(values: Tensor, weights: Tensor) -> Tensor:
    """Σₛ weights(s) · values(s) over the last axis."""
    return (weights * values).sum(-1)


def root_mean_square(values: Tensor, weights: Tensor) -> Tensor:
    """√E[x²] over the last axis."""
    return expectation(values.square(), weights).sqrt()


def total_variation(old: Tensor, new: Tensor) -> Tensor:
    """TV(s) = ½ Σₐ |π′(a|s) − π(a|s)|."""
    return (new.exp() - old.exp()).abs().sum(-1) / 2


def kl_divergence(old: Tensor, new: Tensor) -> Tensor:
    """KL(s) = Σₐ π(a|s) log(π(a|s) / π′(a|s)); finite even where π′ underflows."""
    probabilities = old.exp()
    terms = (probabilities * (old - new)).where(probabilities != 0, 0)
    return terms.sum(-1).clamp(min=0)


def chi_square(old: Tensor, new: Tensor, rarest: float) -> Tensor:
    """χ²(s) = Σₐ (π − π′)²/π′, the variance of π/π′ under π′, with π′ no smaller than `rarest`."""
    return ((old.exp() - new.exp()).square() / new.exp().clamp(min=rarest)).sum(-1)


def entropy(log_probs: Tensor) -> Tensor:
    """H(s) = −Σₐ π(a|s) log π(a|s)."""
    return -(log_probs.exp() * log_probs).sum(-1)


def taken(by_action: Tensor, actions: Tensor) -> Tensor:
    """x(s, a) for the action taken in each state."""
    return by_action.gather(-1, actions.unsqueeze(-1)).squeeze(-1)


def likelihood_ratio(old: Tensor, new: Tensor, actions: Tensor) -> Tensor:
    """r = π′(a|s) / π(a|s) for the action taken in each state."""
    return taken(new - old, actions).exp()


def sampled_gains(old: Tensor, new: Tensor, actions: Tensor, advantages: Tensor) -> Tensor:
    """g = (r − 1) Â, whose expectation is the surrogate L of Eq. 6."""
    return (likelihood_ratio(old, new, actions) - 1) * advantages


def penalty_coefficient(gamma: float) -> float:
    """2γ/(1−γ), the constant of Lemma 3. Times ε, it is Algorithm 1's price of a unit of TV."""
    return 2 * gamma / (1 - gamma)


def shift_bound(tv: Tensor, gamma: float) -> Tensor:
    """Lemma 3: ‖d^π′ − d^π‖₁ ≤ 2γ/(1−γ) · TV."""
    return penalty_coefficient(gamma) * tv


def lower_bound_from_shift(
    surrogate: Tensor, epsilon: Tensor, shift: Tensor, gamma: float
) -> Tensor:
    """Lemma 2: J(π′) − J(π) ≥ (L − ε ‖d^π′ − d^π‖₁) / (1−γ)."""
    return (surrogate - epsilon * shift) / (1 - gamma)


def lower_bound(surrogate: Tensor, epsilon: Tensor, tv: Tensor, gamma: float) -> Tensor:
    """Theorem 1 and Corollary 1: J(π′) − J(π) ≥ L/(1−γ) − 2γ ε TV/(1−γ)²."""
    return lower_bound_from_shift(surrogate, epsilon, shift_bound(tv, gamma), gamma)


def lower_bound_with_error(
    gains: Tensor,
    tv: Tensor,
    weights: Tensor,
    epsilon: Tensor,
    advantage_error: Tensor | float,
    gamma: float,
) -> Tensor:
    """Corollary 2: J(π′) − J(π) ≥ E[g − 2 (c + γε/(1−γ)) TV(s)] / (1−γ).

    `gains` and `tv` are per state, and the advantages behind the gains are wrong by at most
    c = `advantage_error`. With c = 0 this is Corollary 1.
    """
    surrogate = expectation(gains - 2 * advantage_error * tv, weights)
    return lower_bound(surrogate, epsilon, expectation(tv, weights), gamma)


def span_lower_bound(surrogate: Tensor, span: Tensor, tv: Tensor, gamma: float) -> Tensor:
    """Corollary 1 with 2ε replaced by max Ā − min Ā, since d^π′ − d^π sums to zero."""
    return lower_bound(surrogate, span / 2, tv, gamma)


def max_tv_lower_bound(
    surrogate: Tensor, max_advantage: Tensor, max_tv: Tensor, gamma: float
) -> Tensor:
    """The bound behind TRPO: J(π′) − J(π) ≥ L/(1−γ) − 4γ max|A| (max TV(s))²/(1−γ)²."""
    return lower_bound(surrogate, 2 * max_tv * max_advantage, max_tv, gamma)


def visit_kl_bound(kl: Tensor, gamma: float) -> Tensor:
    """KL(d^π ‖ d^π′) ≤ γ/(1−γ) · KL, by the chain rule along a trajectory. Not in the paper."""
    return gamma / (1 - gamma) * kl


def hellinger_shift_bound(kl: Tensor, gamma: float) -> Tensor:
    """‖√d^π′ − √d^π‖₂ ≤ √min(2, γ/(1−γ) · KL)."""
    return visit_kl_bound(kl, gamma).clamp(max=2).sqrt()


def hellinger_lower_bound(
    surrogate: Tensor, old_rms: Tensor, new_rms: Tensor, kl: Tensor, gamma: float
) -> Tensor:
    """J(π′) − J(π) ≥ (L − ‖√d^π′ − √d^π‖₂ · (√E_{d^π}[Ā²] + √E_{d^π′}[Ā²])) / (1−γ).

    This is Lemma 2 with Cauchy–Schwarz in place of Hölder's inequality, so it has no maximum over
    states, and only the root of the horizon.
    """
    shift = hellinger_shift_bound(kl, gamma)
    return lower_bound_from_shift(surrogate, old_rms + new_rms, shift, gamma)


def tv_bound_from_kl(kl: Tensor) -> Tensor:
    """Eq. 14: TV ≤ √(KL/2)."""
    return (kl / 2).sqrt()


def trust_region_degradation(kl: Tensor, epsilon: Tensor, gamma: float) -> Tensor:
    """Corollary 3: a step with L ≥ 0 and KL ≤ δ loses at most √(2δ) γ ε/(1−γ)²."""
    return -lower_bound(epsilon.new_zeros(()), epsilon, tv_bound_from_kl(kl), gamma)


def visit_weights(episode_steps: Tensor, gamma: float) -> Tensor:
    """wₜ = (1 − γ^(t+1))/n, which is d^π for episodes that start from the states π visits.

    The weights sum to less than 1. The rest of the mass is on the absorbing end state, where
    advantages and divergences are zero.
    """
    return (1 - gamma ** (episode_steps + 1)) / len(episode_steps)


def discount_weights(episode_steps: Tensor, gamma: float) -> Tensor:
    """wₜ ∝ γᵗ as in Eq. 12, counted from the earliest step so that they cannot all underflow."""
    weights = gamma ** (episode_steps - episode_steps.min())
    return weights / weights.sum()
