import numpy as np
import pytest
import torch
from scipy import optimize
from scipy.special import rel_entr

from atari_empi import tabular
from atari_empi.tabular import algorithm_1, garnet, iterate
from atari_empi.tabular.algorithm_1 import certificate


def share_closed(mdp, returns):
    assert np.diff(returns).min() >= -1e-10, "return was lost"
    return (returns[-1] - returns[0]) / (mdp.optimum().expected_return.item() - returns[0])


@pytest.mark.parametrize("gamma", [0.5, 0.9, 0.99])
def test_the_literal_algorithm_takes_no_step(gamma):
    for seed in range(5):
        mdp = garnet(20, 4, gamma, seed=seed)
        assert algorithm_1(mdp, "literal").policy.equal(mdp.uniform_policy())


def test_the_literal_algorithm_moves_below_one_half_and_then_stalls():
    mdp = garnet(20, 4, 0.3)
    assert 0.2 < share_closed(mdp, algorithm_1(mdp, "literal").returns) < 0.9


@pytest.mark.parametrize("form", ["corollary-1", "span"])
@pytest.mark.parametrize("gamma", [0.9, 0.99])
def test_the_other_forms_never_lose_and_close_the_gap(form, gamma):
    mdp = garnet(20, 4, gamma, seed=1)
    assert share_closed(mdp, algorithm_1(mdp, form, max_iterations=700).returns) > 0.9


@pytest.mark.parametrize("form", ["corollary-1", "span"])
def test_a_huge_gap_in_an_unvisited_state_does_not_stall_it(form):
    mdp = tabular.from_gymnasium("CliffWalking-v1", 0.9)
    assert algorithm_1(mdp, form).returns[-1] == pytest.approx(-(1 - 0.9**13) / 0.1)


def test_the_step_is_as_good_as_a_linear_programs():
    mdp = garnet(5, 3, 0.8, seed=2)
    old = mdp.evaluate(mdp.uniform_policy())
    visits, advantages = old.visits.numpy(), old.advantages.numpy()
    by_state = np.kron(np.eye(5), np.ones(3))

    def best_with_cap(cap):
        # The variables are the probability added to, and taken from, each action.
        gain, price = np.hstack([by_state * advantages.ravel()] * 2), 8 * cap / 2
        gain[:, 15:] *= -1
        solution = optimize.linprog(
            price * np.tile(visits.repeat(3), 2) - visits @ gain,
            A_ub=np.vstack([gain, -gain]),
            b_ub=np.full(10, cap),
            A_eq=np.hstack([by_state, -by_state]),
            b_eq=np.zeros(5),
            bounds=[(0, None)] * 15 + [(0, 1 / 3)] * 15,
        )
        return -solution.fun / 0.2

    best = max(map(best_with_cap, np.linspace(0.002, 0.2, 100)))
    step = algorithm_1(mdp, max_iterations=1).policy
    assert certificate(old, old.advantages, step, "corollary-1").item() == pytest.approx(
        best, rel=0.02
    )


@pytest.mark.parametrize("form", ["corollary-1", "span"])
def test_any_f_keeps_the_guarantee(form):
    mdp, noise = garnet(10, 3, 0.7), 0.05 * torch.randn(10, dtype=torch.float64)
    history = algorithm_1(mdp, form, f=lambda current: current.values + noise)
    assert share_closed(mdp, history.returns) > 0.2


def test_the_limits_stop_it():
    mdp = garnet(20, 4, 0.9)
    assert len(algorithm_1(mdp, max_iterations=3).returns) == 4
    gains = np.diff(algorithm_1(mdp, tolerance=0.1).returns)
    assert gains[-1] < 0.1 <= gains[:-1].min()


def test_a_restricted_policy_improves_without_leaving_its_class():
    mdp, features = garnet(20, 4, 0.9), torch.randn(20, 4, 6, dtype=torch.float64)
    history = algorithm_1(mdp, features=features, max_iterations=400)

    def loss(theta):
        return -mdp.evaluate((features @ torch.tensor(theta)).softmax(-1)).expected_return.item()

    best = optimize.minimize(loss, np.zeros(6), options={"maxiter": 30})
    best_in_class = share_closed(mdp, [history.returns[0], -best.fun])
    assert share_closed(mdp, history.returns) > 0.8 * best_in_class
    logits = history.policy.log().diff(dim=1).reshape(60, 1)
    basis = features.diff(dim=1).reshape(60, 6)
    torch.testing.assert_close(basis @ torch.linalg.lstsq(basis, logits).solution, logits)


@pytest.mark.parametrize(
    "step", [tabular.conservative_step, tabular.max_divergence_step, tabular.trust_region_step]
)
def test_the_baselines_never_lose_and_close_the_gap(step):
    mdp = garnet(8, 3, 0.7)
    assert share_closed(mdp, iterate(mdp, step, max_iterations=100, tolerance=1e-4).returns) > 0.9


def test_exact_trpo_matches_a_general_solver():
    mdp = garnet(4, 3, 0.9)
    old = mdp.evaluate(np.random.default_rng(0).dirichlet(np.ones(3), 4))
    visits, policy = old.visits.numpy(), old.policy.numpy()
    solution = optimize.minimize(
        lambda x: -visits @ (x.reshape(4, 3) * old.advantages.numpy()).sum(1),
        policy.ravel(),
        bounds=[(1e-9, 1)] * 12,
        constraints=[
            {"type": "eq", "fun": lambda x: x.reshape(4, 3).sum(1) - 1},
            {
                "type": "ineq",
                "fun": lambda x: 0.05 - visits @ rel_entr(policy, x.reshape(4, 3)).sum(1),
            },
        ],
        options={"ftol": 1e-13, "maxiter": 500},
    )
    np.testing.assert_allclose(tabular.trust_region_step(old, 0.05).ravel(), solution.x, atol=1e-4)
