"""What really happened to the score, to set beside the worst-case estimates."""

from typing import NamedTuple

import numpy as np
from scipy import stats

from atari_empi.reports.history import WINDOW

BLOCK = 25
FALSE_ALARM_RATE = 0.025


class Falls(NamedTuple):
    comparisons: int
    sizes: np.ndarray
    """How far the mean score fell, each time that it fell beyond its noise."""


def falls(scores: np.ndarray) -> Falls:
    """Welch's one-sided test between each block of games and the next, which share none."""
    blocks = scores[: len(scores) // BLOCK * BLOCK].reshape(-1, BLOCK)
    drops = -np.diff(blocks.mean(-1))
    variances = blocks.var(-1, ddof=1).clip(min=1e-30) / BLOCK
    before, after = variances[:-1], variances[1:]
    freedom = (BLOCK - 1) * (before + after) ** 2 / (before**2 + after**2)
    noise = stats.t.isf(FALSE_ALARM_RATE, freedom) * np.sqrt(before + after)
    return Falls(len(drops), drops[drops > noise])


def largest_drawdown(scores: np.ndarray) -> float:
    """The furthest that the mean of 100 games got below its best so far; NaN with fewer games."""
    if len(scores) < WINDOW:
        return np.nan
    means = np.convolve(scores, np.ones(WINDOW), "valid") / WINDOW
    return float((np.maximum.accumulate(means) - means).max())
