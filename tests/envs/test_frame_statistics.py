import numpy as np
import pytest

from atari_empi.envs import frame_statistics as module
from atari_empi.runs.assembly import make_envs
from atari_empi.runs.parsing import make_config


def test_the_running_sums_agree_with_the_stored_frames(monkeypatch):
    monkeypatch.setattr(module, "RANDOM_STEPS", 100)
    (env,) = make_envs(make_config({"game": "asterix", "envs": 1, "rollout_steps": 256}))
    mean, contrast = module.frame_statistics(env, seed=1)

    actions, frames = list(env.actions), []
    env.restart(seeds_used=0)
    for action in actions:
        env.send(action)
        env.receive()
        frames.append(env.observation[-1].copy())
    assert np.array_equal(mean, np.mean(frames, 0).round())
    assert contrast == pytest.approx(np.std(frames - np.mean(frames, 0)) / 255)
