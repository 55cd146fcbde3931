"""Statistics across games, after Agarwal et al. (2021).

`Scores` has one array for each game, with the seeds on its last axis. Games may have different
numbers of seeds, and always weigh the same. Leading axes are bootstrap resamples.
"""

from collections.abc import Callable, Sequence

import numpy as np

Scores = Sequence[np.ndarray]

RESAMPLES = 2000


def _game_means(scores: Scores) -> np.ndarray:
    return np.stack([game.mean(-1) for game in scores], -1)


def mean(scores: Scores) -> np.ndarray:
    return _game_means(scores).mean(-1)


def median(scores: Scores) -> np.ndarray:
    """The median over games of their means over seeds."""
    return np.median(_game_means(scores), -1)


def interquartile_mean(scores: Scores, seeds: int) -> np.ndarray:
    """The mean of all runs without the best and the worst quarter.

    The quarter is rounded down to whole runs, counting `seeds` in every game.
    """
    runs = np.concatenate(scores, -1)
    weights = np.concatenate([np.full(game.shape[-1], 1 / game.shape[-1]) for game in scores])
    order = runs.argsort(-1)
    weights = weights[order] / len(scores)
    planned = len(scores) * seeds
    trim = planned // 4 / planned
    above = weights.cumsum(-1)
    kept = above.clip(trim, 1 - trim) - (above - weights).clip(trim, 1 - trim)
    return (kept * np.take_along_axis(runs, order, -1)).sum(-1) / (1 - 2 * trim)


def profile(scores: Scores, thresholds: np.ndarray) -> np.ndarray:
    """The share of runs above each threshold."""
    return np.asarray(sum((game[..., None] > thresholds).mean(-2) for game in scores)) / len(scores)


def probability_of_improvement(first: Scores, second: Scores) -> np.ndarray:
    """The chance that a run of `first` beats one of `second` on a random game; ties count half."""
    margins = [x[..., :, None] - y[..., None, :] for x, y in zip(first, second, strict=True)]
    return np.mean([(np.sign(margin).mean((-2, -1)) + 1) / 2 for margin in margins], 0)


def bootstrap(statistic: Callable[..., np.ndarray], *samples: Scores) -> np.ndarray:
    """The statistic, and the ends of its 95% percentile interval from resampling each game's seeds.

    The ends are NaN if a game has one seed, whose variance nothing could show.
    """
    value = statistic(*samples)
    if any(len(game) < 2 for scores in samples for game in scores):
        return np.stack([value, value * np.nan, value * np.nan])
    random = np.random.default_rng(0)
    resampled = [[random.choice(game, (RESAMPLES, len(game))) for game in each] for each in samples]
    return np.stack([value, *np.percentile(statistic(*resampled), (2.5, 97.5), axis=0)])
