import math

import numpy as np
import pytest
import torch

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
            "bound/kl_worst_case": math.sqrt(2 * kl) * GAMMA * epsilon / 0.01,
            "bound/trpo_worst_case": math.sqrt(0.04) * GAMMA * epsilon / 0.01,
            "bound/max_tv_lower": older,
        }
    )


def test_holdout_gain_and_its_error_come_from_the_envs_means(step):
    batch, previous, weights = step
    ratios = taken(previous, batch) / taken(batch.log_probs, batch)
    terms = weights * (1 - ratios) * batch.advantages.numpy() / (1 - GAMMA)
    by_env = [terms[env::4].mean() for env in range(4)]
    assert estimate_holdout_gain(batch, previous, GAMMA) == pytest.approx(
        {
            "bound/holdout_gain": terms.mean(),
            "bound/holdout_gain_se": np.std(by_env, ddof=1) / 2,
            "bound/holdout_ratio": ratios.mean(),
        }
    )


def test_one_env_gives_no_standard_error():
    batch = batch_from(small_network(), envs=1)
    estimates = estimate_holdout_gain(batch, batch.log_probs, GAMMA)
    assert estimates["bound/holdout_gain_se"] is None


def test_a_policy_that_stands_still_has_no_worst_case(step):
    batch = step[0]
    estimates = estimate_bounds(batch, batch.log_probs, GAMMA)
    assert {value for key, value in estimates.items() if key != "policy/entropy"} == {0.0}
