"""What a game's frames look like in random play, which sets up the networks' input."""

from typing import NamedTuple

import numpy as np

from atari_empi.envs.atari import AtariEnv

RANDOM_STEPS = 2_000


class FrameStatistics(NamedTuple):
    mean: np.ndarray
    """For each pixel, rounded to whole grey levels."""
    contrast: float
    """The root mean square of the frames less their mean, where black to white is 1."""


def frame_statistics(env: AtariEnv, seed: int) -> FrameStatistics:
    total, squares = np.zeros((2, *env.observation.shape[1:]))
    for action in np.random.default_rng(seed).integers(env.action_count, size=RANDOM_STEPS):
        env.send(int(action))
        env.receive()
        frame = env.observation[-1].astype(float)
        total += frame
        squares += frame**2
    mean = total / RANDOM_STEPS
    variance = squares / RANDOM_STEPS - mean**2
    return FrameStatistics(mean.round().astype(np.uint8), float(variance.mean() ** 0.5 / 255))
