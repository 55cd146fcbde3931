"""The bound estimates that every algorithm logs. docs/metrics.md defines each key.

They use raw advantages and the paper's coefficient, whatever trained the policy. They are
estimates, never guarantees: Â is not A, and a batch is not every state.
"""

import torch
from scipy import special
from torch import Tensor

from atari_empi import bounds
from atari_empi.algorithms.base import require_finite
from atari_empi.training.batch import Batch
from atari_empi.training.estimator import Estimates, Estimator, Iteration


def _floats(estimates: dict[str, Tensor]) -> dict[str, float]:
    # Adding zero turns −0.0 into 0.0.
    return dict(zip(estimates, (torch.stack([*estimates.values()]) + 0.0).tolist(), strict=True))


def estimate_bounds(
    batch: Batch,
    new_log_probs: Tensor,
    gamma: float,
    advantage_error: float = 0.0,
    max_kl: float | None = None,
) -> dict[str, float]:
    """How far the update moved the policy on its own batch, and what that could have cost."""
    old, new = batch.log_probs.double(), new_log_probs.double()
    advantages = batch.advantages.double()
    weights = bounds.visit_weights(batch.episode_steps.double(), gamma)
    gains = bounds.sampled_gains(old, new, batch.actions, advantages)
    tv = bounds.total_variation(old, new)

    kl = bounds.expectation(bounds.kl_divergence(old, new), weights)
    surrogate = bounds.expectation(gains, weights)
    epsilon = gains.abs().max()
    lower = bounds.lower_bound_with_error(gains, tv, weights, epsilon, advantage_error, gamma)
    # E[g²] stands in for E[Ā²] under both policies' visits.
    rms = bounds.root_mean_square(gains, weights)
    hellinger_lower = bounds.hellinger_lower_bound(surrogate, rms, rms, kl, gamma)
    estimates = {
        "policy/tv": bounds.expectation(tv, weights),
        "policy/kl": kl,
        "policy/tv_max": tv.max(),
        "policy/entropy": bounds.entropy(new).mean(),
        "bound/surrogate": surrogate,
        "bound/epsilon": epsilon,
        "bound/lower": lower,
        "bound/worst_case_degradation": (-lower).clamp(min=0),
        "bound/hellinger_worst_case": (-hellinger_lower).clamp(min=0),
        "bound/kl_worst_case": bounds.trust_region_degradation(kl, epsilon, gamma),
        "bound/max_tv_lower": bounds.max_tv_lower_bound(
            surrogate, advantages.abs().max(), tv.max(), gamma
        ),
    }
    if max_kl is not None:
        radius = torch.full_like(kl, max_kl)
        estimates["bound/trpo_worst_case"] = bounds.trust_region_degradation(radius, epsilon, gamma)
    return _floats(estimates)


def estimate_holdout_gain(
    batch: Batch, previous_log_probs: Tensor, gamma: float
) -> dict[str, float | None]:
    """The previous update's gain, E[(1 − π/π′) Â′]/(1−γ), on a batch that it never saw."""
    acted, previous = batch.log_probs.double(), previous_log_probs.double()
    weights = bounds.visit_weights(batch.episode_steps.double(), gamma)
    gains_of_going_back = bounds.sampled_gains(acted, previous, batch.actions, batch.advantages)
    # Steps within an env are correlated; the envs are independent.
    by_env = -(weights * gains_of_going_back).view(-1, batch.envs).sum(0) * batch.envs / (1 - gamma)
    estimates = {
        "bound/holdout_gain": by_env.mean(),
        "bound/holdout_ratio": bounds.likelihood_ratio(acted, previous, batch.actions).mean(),
    }
    if batch.envs > 1:
        least = _least_standard_error(batch, previous, weights / (1 - gamma))
        error = torch.maximum(by_env.std() / batch.envs**0.5, least)
        reach = special.stdtrit(batch.envs - 1, 0.95) * error
        estimates["bound/holdout_gain_se"] = error
        estimates["bound/degradation_95"] = (reach - by_env.mean()).clamp(min=0)
    return {"bound/holdout_gain_se": None, "bound/degradation_95": None, **_floats(estimates)}


def _least_standard_error(batch: Batch, previous: Tensor, weights: Tensor) -> Tensor:
    """A floor for Σ w (1 − π/π′) Â, whose spread a batch understates when it lacks rare actions.

    The variance of π/π′ is known without sampling them. An action too rare to appear once in the
    batch can move the sum no more than one that does.
    """
    ratio_variance = bounds.chi_square(previous, batch.log_probs.double(), rarest=1 / len(batch))
    squares = batch.advantages.double().square()
    # The rule of three: what n samples never showed may still happen three times in n.
    mean_square = squares.mean() + 3 * squares.max() / len(batch)
    return (bounds.expectation(ratio_variance, weights.square()) * mean_square).sqrt()


def explained_variance(batch: Batch) -> float | None:
    """How much of the returns' variance the critic predicted: 1 is all, 0 is none."""
    variance = batch.returns.var(correction=0).item()
    return 1 - batch.advantages.var(correction=0).item() / variance if variance > 0 else None


class Bounds(Estimator):
    def estimate(self, iteration: Iteration) -> Estimates:
        batch, algorithm = iteration.batch, iteration.algorithm
        gamma, error = algorithm.context.gamma, algorithm.context.advantage_error
        estimates = estimate_bounds(batch, iteration.new_log_probs, gamma, error, algorithm.max_kl)
        require_finite(estimates)
        return {
            **estimates,
            "critic/explained_variance": explained_variance(batch),
            "policy/idle_share": batch.idle.double().mean().item(),
        }


class HoldOut(Estimator):
    def estimate(self, iteration: Iteration) -> Estimates:
        network, batch = iteration.previous_network, iteration.batch
        if network is None:
            return {}
        previous = network.batch_log_probs(network.indexed(batch.observations))
        return estimate_holdout_gain(batch, previous, iteration.algorithm.context.gamma)


def standard_estimators() -> dict[str, Estimator]:
    return {"holdout": HoldOut(), "bounds": Bounds()}
