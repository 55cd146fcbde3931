import dataclasses
import math

import numpy as np
import pytest
import torch
from scipy import stats

from atari_empi.training.estimates import estimate_bounds, estimate_holdout_gain
from tests.helpers import batch_from, small_network

GAMMA = 0.9


@pytest.fixture
def step():
    batch = batch_from(small_network())
    other = (batch.log_probs + 0.3 * torch.randn_like(batch.log_probs)).log_softmax(-1)
    weights = 1 - GAMMA ** (batch.episode_steps.numpy() + 1)
    return batch, other, weights


def taken(log_probs, batch):
    return log_probs.exp().numpy()[np.arange(len(batch)), batch.actions]


def test_every_estimate_matches_its_formula(step):
    batch, new, weights = step
    p, q, advantages = batch.log_probs.exp().numpy(), new.exp().numpy(), batch.advantages.numpy()
    gains = (taken(new, batch) / taken(batch.log_probs, batch) - 1) * advantages
    by_state = abs(p - q).sum(1) / 2
    tv, kl = np.mean(weights * by_state), np.mean(weights * (p * np.log(p / q)).sum(1))
    surrogate, epsilon = np.mean(weights * gains), abs(gains).max()
    lower = surrogate / 0.1 - 2 * GAMMA * epsilon * tv / 0.01 - 2 * 0.5 * tv / 0.1
    older = surrogate / 0.1 - 4 * GAMMA * abs(advantages).max() * by_state.max() ** 2 / 0.01
    hellinger = 2 * math.sqrt(min(2, 9 * kl) * np.mean(weights * gains**2))
    estimates = estimate_bounds(batch, new, GAMMA, advantage_error=0.5, max_kl=0.02)
    assert estimates == pytest.approx(
        {
            "policy/tv": tv,
            "policy/kl": kl,
            "policy/tv_max": by_state.max(),
            "policy/entropy": -(q * np.log(q)).sum(1).mean(),
            "bound/surrogate": surrogate,
            "bound/epsilon": epsilon,
            "bound/lower": lower,
            "bound/worst_case_degradation": -lower,
            "bound/hellinger_worst_case": (hellinger - surrogate) / 0.1,
            "bound/kl_worst_case": math.sqrt(2 * kl) * GAMMA * epsilon / 0.01,
            "bound/trpo_worst_case": math.sqrt(0.04) * GAMMA * epsilon / 0.01,
            "bound/max_tv_lower": older,
        }
    )


def test_holdout_gain_and_its_error_come_from_the_envs_means(step):
    batch, previous, weights = step
    # One env disagrees with the rest, so their spread is far above the floor.
    ratios = taken(previous, batch) / taken(batch.log_probs, batch)
    signs = np.sign(1 - ratios) * np.tile([1, -1, -1, -1], 16)
    batch = dataclasses.replace(batch, advantages=torch.from_numpy(signs))
    terms = weights * (1 - ratios) * batch.advantages.numpy() / (1 - GAMMA)
    by_env = [terms[env::4].mean() for env in range(4)]
    assert estimate_holdout_gain(batch, previous, GAMMA) == pytest.approx(
        {
            "bound/holdout_gain": terms.mean(),
            "bound/holdout_gain_se": np.std(by_env, ddof=1) / 2,
            "bound/holdout_ratio": ratios.mean(),
            "bound/degradation_95": -stats.ttest_1samp(by_env, 0, alternative="greater")
            .confidence_interval()
            .low,
        }
    )


@pytest.mark.parametrize("rare", [1e-3, 1e-300])
def test_a_good_action_that_the_batch_lacks_still_counts(rare):
    """Every step took action 0 and agrees on a gain, though the update dropped action 1."""
    previous, acted = (
        torch.tensor([[1 - p, p]], dtype=torch.float64).log().expand(64, 2) for p in (0.01, rare)
    )
    columns = {"advantages": torch.ones(64).double(), "episode_steps": torch.full((64,), 10**4)}
    batch = batch_from(small_network(), actions=torch.zeros(64).long(), log_probs=acted, **columns)
    estimates = estimate_holdout_gain(batch, previous, GAMMA)
    at_stake = (0.01 - rare) / (1 - GAMMA)
    assert at_stake < estimates["bound/holdout_gain_se"] < 1.1 * at_stake
    assert estimates["bound/degradation_95"] > 0


def test_one_env_gives_no_standard_error():
    batch = batch_from(small_network(), envs=1)
    estimates = estimate_holdout_gain(batch, batch.log_probs, GAMMA)
    assert estimates["bound/holdout_gain_se"] is estimates["bound/degradation_95"] is None


def test_a_policy_that_stands_still_has_no_worst_case(step):
    batch = step[0]
    estimates = estimate_bounds(batch, batch.log_probs, GAMMA)
    assert {value for key, value in estimates.items() if key != "policy/entropy"} == {0.0}
