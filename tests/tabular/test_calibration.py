from dataclasses import astuple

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
    runs = [astuple(calibrate(mdp, algo, True, updates=150, seed=seed)) for seed in range(seeds)]
    result = Calibration(*np.concatenate(runs, axis=1))
    error = result.holdout_error
    assert error.low < 0 < error.high
    # The agreement means something only if the interval could tell the gain from none.
    assert error.high - error.value < result.true_gain.mean() / 2
    assert result.coverage >= 0.9
    assert result.in_sample_gain.mean() > 2 * result.true_gain.mean()
    assert result.bound_held == 1
