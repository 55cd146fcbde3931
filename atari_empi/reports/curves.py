"""An agent's runs on one game, reduced to curves over its seeds."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from atari_empi.reports.history import NEAR, WINDOW, Run
from atari_empi.reports.intervals import t_factor

MAX_POINTS = 200


class Curve(NamedTuple):
    x: np.ndarray
    y: np.ndarray
    reach: np.ndarray | None = None
    """Half the width of the 95% interval."""


def steps_to_draw(runs: Sequence[Run], end: int, most: int = MAX_POINTS) -> np.ndarray:
    """Evenly up to `end`, or else those at which the most sparsely measured run has a score."""
    measured = [np.unique(run.game_steps) for run in runs if run.at_points]
    points = min((each[each <= (1 + NEAR) * end] for each in measured), key=len, default=None)
    return np.linspace(0, end, most + 1)[1:] if points is None or len(points) > most else points


def seed_curves(
    runs: Sequence[Run], end: int | None, window: int, wall_clock: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Steps or seconds, and each seed's score there, as far as `end` or as every seed got."""
    steps = steps_to_draw(runs, min(min(run.steps, end or run.steps) for run in runs))
    scores = np.array([run.scores_at(steps, window) for run in runs])
    if not wall_clock or not len(steps):
        return steps, scores
    clocks = np.array([run.seconds_at(steps) for run in runs])
    fastest = clocks[clocks[:, -1].argmin()]
    on_its_clock = [
        np.interp(fastest, *seed, left=np.nan) for seed in zip(clocks, scores, strict=True)
    ]
    return fastest, np.array(on_its_clock)


def binned(
    runs: Sequence[Run], key: str, end: int, most: int = MAX_POINTS
) -> tuple[np.ndarray, np.ndarray]:
    """Steps, and each seed's mean of `key` around them. A key need not be in every row."""
    bins = min(most, *(int(np.isfinite(run.until(key, end)).sum()) for run in runs)) or 1
    edges = np.linspace(0, end, bins + 1)

    def means(run: Run, of: str) -> np.ndarray:
        logged = np.isfinite(run.until(key, end))
        places = edges[1:].searchsorted(run.until("steps", end)[logged])
        counts = np.bincount(places, minlength=bins)
        sums = np.bincount(places, run.until(of, end)[logged], bins)
        return sums / np.where(counts, counts, np.nan)

    steps, seeds = means(runs[0], "steps"), np.array([means(run, key) for run in runs])
    shared = np.isfinite(seeds).all(0)
    return steps[shared], seeds[:, shared]


def steps_to_reach(run: Run, score: float) -> float:
    """When the score first got there, or infinity. A few lucky first games do not count."""
    steps = run.game_steps[0 if run.at_points else min(WINDOW, len(run.games)) - 1 :]
    reached = steps[(run.scores_at(steps) - score) >= -1e-9 * abs(score)]
    return float(reached[0]) if len(reached) else np.inf


def by_iteration(runs: Sequence[Run], key: str, steps: int) -> np.ndarray:
    """(seeds, iterations). An agent's runs share their batch size, and so their iterations."""
    columns = [run.until(key, steps) for run in runs]
    length = min(map(len, columns))
    return np.array([column[:length] for column in columns], float)


def by_measured_update(runs: Sequence[Run], key: str, steps: int) -> np.ndarray:
    """(seeds, updates), for the updates whose hold-out gain is known: it is in the next record."""
    values = by_iteration(runs, key, steps)
    return values[:, 1:] if key.startswith("bound/holdout") else values[:, :-1]


def running_gains(runs: Sequence[Run], steps: int) -> tuple[Curve, Curve]:
    """The mean in-sample and hold-out gains of all updates so far.

    The interval is the hold-out estimate's own sampling error, not the spread between seeds.
    """
    config = runs[0].own_config
    x = by_measured_update(runs, "steps", steps)[0]
    fitted = by_measured_update(runs, "bound/surrogate", steps) / (1 - config.gamma)
    held_out = by_measured_update(runs, "bound/holdout_gain", steps)
    errors = by_measured_update(runs, "bound/holdout_gain_se", steps)
    counts = len(runs) * np.arange(1, len(x) + 1)
    shown = np.linspace(0, len(x) - 1, min(len(x), MAX_POINTS)).round().astype(int)

    def running_mean(values: np.ndarray) -> np.ndarray:
        return (values.sum(0).cumsum() / counts)[shown]

    freedom = (config.envs - 1) * counts[shown]
    reach = t_factor(freedom) * np.sqrt(running_mean(errors**2) / counts[shown])
    return Curve(x[shown], running_mean(fitted)), Curve(x[shown], running_mean(held_out), reach)
