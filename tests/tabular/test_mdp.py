import numpy as np
import pytest
import torch

from atari_empi import UserError
from atari_empi.tabular import MDP, chain, cliff, from_gymnasium, garnet


def test_exact_quantities_match_the_series_that_define_them():
    mdp = garnet(6, 3, gamma=0.8, end_probability=0.1)
    policy = np.random.default_rng(0).dirichlet(np.ones(3), 6)
    p, r = mdp.transitions.numpy(), mdp.rewards.numpy()
    where, visits, q = mdp.start.numpy(), np.zeros(6), np.zeros((6, 3))
    for time in range(200):
        visits += 0.2 * 0.8**time * where
        where = np.einsum("s,sa,sat->t", where, policy, p)
        q = (p * (r + 0.8 * (policy * q).sum(1))).sum(-1)
    values = (policy * q).sum(1)
    exact = mdp.evaluate(policy)
    np.testing.assert_allclose(exact.visits, visits, atol=1e-12)
    np.testing.assert_allclose(exact.action_values, q, atol=1e-12)
    np.testing.assert_allclose(exact.advantages, q - values[:, None], atol=1e-12)
    assert exact.expected_return.item() == pytest.approx(mdp.start.numpy() @ values)


@pytest.mark.parametrize(
    ("make", "best"),
    [
        (lambda: chain(4, 0.9, slip=0), 0.9**3 / 0.1),
        (lambda: cliff(3, 5, 0.9, wind=0), 0.9**6),
        (lambda: from_gymnasium("FrozenLake-v1", 0.9, is_slippery=False), 0.9**5),
        (lambda: from_gymnasium("CliffWalking-v1", 0.9), -(1 - 0.9**13) / 0.1),
    ],
)
def test_optima_are_the_shortest_paths(make, best):
    assert make().optimum().expected_return.item() == pytest.approx(best)


def test_taxi_loads_with_one_end_state():
    mdp = from_gymnasium("Taxi-v4", 0.9)
    assert mdp.end_states().nonzero().tolist() == [[500]]
    assert mdp.mean_rewards.max() == 20


GOOD = {"transitions": [[[1, 0]], [[0, 1]]], "rewards": [[0], [1]], "start": [1, 0], "gamma": 0.9}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"transitions": [[[1, 0]], [[0.5, 0.4]]]}, r"transitions\[1, 0\] sums to 0.9"),
        ({"transitions": [[[2, -1]], [[0, 1]]]}, r"transitions\[0, 0, 1\] is a negative"),
        ({"transitions": [[[1, 0]], [[1]]]}, "transitions: expected a rectangular"),
        ({"transitions": [[1, 0], [0, 1]]}, "transitions: expected the shape"),
        ({"rewards": [[0], [torch.nan]]}, r"rewards\[1, 0\] is not finite"),
        ({"rewards": [0, 1]}, "rewards: expected the shape"),
        ({"start": [1, 1]}, "start sums to 2"),
        ({"start": [1]}, "start: expected the shape"),
        ({"gamma": 1}, "gamma"),
    ],
)
def test_a_malformed_mdp_names_its_fault(change, message):
    with pytest.raises(UserError, match=message):
        MDP(**GOOD | change)


def test_an_env_without_a_table_is_refused():
    with pytest.raises(UserError, match="no transition table"):
        from_gymnasium("CartPole-v1", 0.9)
