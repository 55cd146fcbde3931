import math

import pytest
import torch
from scipy.special import rel_entr

from atari_empi import bounds


def test_divergences_match_their_definitions():
    old, new = torch.randn(2, 50, 6, dtype=torch.float64).log_softmax(-1)
    torch.testing.assert_close(
        bounds.kl_divergence(old, new).numpy(),
        rel_entr(old.exp().numpy(), new.exp().numpy()).sum(-1),
    )
    # TV is also the mass that must move.
    moved = (old.exp() - new.exp()).clamp(min=0).sum(-1)
    torch.testing.assert_close(bounds.total_variation(old, new), moved)
    torch.testing.assert_close(
        bounds.entropy(old), torch.distributions.Categorical(logits=old).entropy()
    )


def test_kl_is_finite_where_a_probability_underflows():
    old, new = torch.tensor([[0.0, 0.0], [0.0, -110.0]]).log_softmax(-1)
    assert bounds.kl_divergence(old, new).item() == pytest.approx(54.31, abs=0.005)
    assert bounds.total_variation(old, new).item() == pytest.approx(0.5)


def test_visit_weights_are_the_discounted_visits_from_every_start():
    gamma, length = 0.9, 7
    visits = torch.zeros(length, dtype=torch.float64)
    for start in range(length):
        for time in range(start, length):
            visits[time] += (1 - gamma) * gamma ** (time - start) / length
    steps = torch.arange(length, dtype=torch.float64)
    torch.testing.assert_close(bounds.visit_weights(steps, gamma), visits)


def test_discount_weights_survive_late_in_a_long_game():
    weights = bounds.discount_weights(torch.tensor([20_000.0, 20_001.0]), 0.5)
    assert weights.tolist() == pytest.approx([2 / 3, 1 / 3])


def test_corollary_3_is_the_papers_formula():
    loss = bounds.trust_region_degradation(torch.tensor(0.01), torch.tensor(2.0), 0.9)
    assert loss.item() == pytest.approx(math.sqrt(0.02) * 0.9 * 2 / 0.1**2)
