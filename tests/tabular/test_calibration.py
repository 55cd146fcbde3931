import numpy as np
import pytest

from atari_empi.tabular import garnet
from atari_empi.tabular.calibration import Calibration, calibrate, occupancy, standard_mdps
from atari_empi.tabular.sampling import TabularEnv


def test_the_env_visits_states_as_often_as_it_should():
    mdp = garnet(6, 2, 0.9, end_probability=0.2)
    env, counts = TabularEnv(mdp, seed=0), np.zeros(6)
    for action in np.random.default_rng(0).integers(2, size=40_000):
        counts[env.observation] += 1
        env.send(action)
        env.receive()
    expected = occupancy(mdp.evaluate(mdp.uniform_policy()))
    np.testing.assert_allclose(counts / 40_000, expected, atol=0.01)


# TRPO's steps on a table make the estimate noisier, so it takes more updates to pin down.
@pytest.mark.parametrize(("algo", "seeds"), [("empi", 1), ("trpo", 2)])
@pytest.mark.parametrize("task", ["continuing", "episodic"])
def test_with_exact_values_the_holdout_gain_is_calibrated(task, algo, seeds):
    mdp = standard_mdps()[task]
    result = Calibration.pooled(
        calibrate(mdp, algo, "exact", 150, seed, audited=False) for seed in range(seeds)
    )
    error = result.holdout_error
    assert error.low < 0 < error.high
    # The agreement means something only if the interval could tell the gain from none.
    assert error.high - error.value < result.true_gain.mean() / 2
    assert result.holdout_coverage >= 0.9
    assert result.in_sample_gain.mean() > 2 * result.true_gain.mean()
    assert result.held(-result.lower) == result.held(result.hellinger_worst_case) == 1
    assert result.held(result.degradation_95) >= 0.93


def test_the_95_percent_figure_holds_where_the_policy_is_sharp():
    """TRPO on the cliff is the hardest case: it keeps moving, and a third of its updates hurt."""
    result = calibrate(standard_mdps()["cliff"], "trpo", "exact", updates=500, audited=False)
    assert np.mean(result.true_gain < 0) > 0.25
    assert result.held(result.degradation_95) >= 0.93
    assert np.median(result.degradation_95) < 10 * np.median(abs(result.true_gain))
