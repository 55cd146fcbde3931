"""A value with its 95% confidence interval."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats


class Interval(NamedTuple):
    """`low` and `high` are NaN where there is too little data for an interval."""

    value: float
    low: float = np.nan
    high: float = np.nan


def t_factor(freedom: ArrayLike) -> np.ndarray:
    """How many standard errors a 95% interval reaches to each side."""
    return stats.t.ppf(0.975, freedom)


def t_half_width(samples: np.ndarray) -> np.ndarray:
    """Half the width of Student's 95% interval for the mean over the first axis."""
    if len(samples) < 2:
        return np.full(samples.shape[1:], np.nan)
    return t_factor(len(samples) - 1) * samples.std(0, ddof=1) / np.sqrt(len(samples))


def mean_interval(samples: ArrayLike) -> Interval:
    values = np.asarray(samples, dtype=float)
    mean, reach = float(values.mean()), float(t_half_width(values))
    return Interval(mean, mean - reach, mean + reach)


def share_interval(hits: int, count: int) -> Interval:
    """Clopper and Pearson's."""
    low = stats.beta.ppf(0.025, hits, count - hits + 1) if hits else 0.0
    high = stats.beta.isf(0.025, hits + 1, count - hits) if hits < count else 1.0
    return Interval(hits / count, low, high)
