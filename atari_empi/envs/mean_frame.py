"""The frame that networks subtract from their input."""

import numpy as np

from atari_empi.envs.atari import AtariEnv

RANDOM_STEPS = 2_000


def mean_frame(env: AtariEnv, seed: int) -> np.ndarray:
    """The per-pixel mean of a little random play, rounded to whole grey levels."""
    total = np.zeros(env.observation.shape[1:])
    for action in np.random.default_rng(seed).integers(env.action_count, size=RANDOM_STEPS):
        env.send(int(action))
        env.receive()
        total += env.observation[-1]
    return (total / RANDOM_STEPS).round().astype(np.uint8)
