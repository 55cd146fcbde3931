"""An agent's runs on one game, reduced to curves over its seeds."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from atari_empi.reports.history import Run
from atari_empi.reports.intervals import t_factor, t_half_width

MAX_POINTS = 300


class Curve(NamedTuple):
    x: np.ndarray
    y: np.ndarray
    reach: np.ndarray | None = None
    """Half the width of the 95% interval."""


def learning_curve(runs: Sequence[Run], steps: int, against: str) -> Curve:
    """The last-100 score against the metric `against`, as far as every seed got."""
    clocks = [run.until(against, steps) for run in runs]
    x = np.linspace(0, min(clock[-1] for clock in clocks), MAX_POINTS + 1)[1:]
    seeds = np.array(
        [
            np.interp(x, clock, run.until("score/mean100", steps), left=np.nan)
            for run, clock in zip(runs, clocks, strict=True)
        ]
    )
    return Curve(x, seeds.mean(0), t_half_width(seeds))


def by_iteration(runs: Sequence[Run], key: str, steps: int) -> np.ndarray:
    """(seeds, iterations). An agent's runs share their batch size, and so their iterations."""
    columns = [run.until(key, steps) for run in runs]
    length = min(map(len, columns))
    return np.array([column[:length] for column in columns], float)


def by_measured_update(runs: Sequence[Run], key: str, steps: int) -> np.ndarray:
    """(seeds, updates), for the updates whose hold-out gain is known: it is in the next record."""
    values = by_iteration(runs, key, steps)
    return values[:, 1:] if key.startswith("bound/holdout") else values[:, :-1]


def metric_curve(runs: Sequence[Run], key: str, steps: int) -> Curve:
    """The mean over seeds, with neighbouring iterations averaged only where they would not show."""
    x, y = by_iteration(runs, "steps", steps)[0], by_iteration(runs, key, steps).mean(0)
    starts = np.arange(0, len(x), -(-len(x) // MAX_POINTS))
    sizes = np.diff(starts, append=len(x))
    return Curve(np.add.reduceat(x, starts) / sizes, np.add.reduceat(y, starts) / sizes)


def running_gains(runs: Sequence[Run], steps: int) -> tuple[Curve, Curve]:
    """The mean in-sample and hold-out gains of all updates so far.

    The interval is the hold-out estimate's own sampling error, not the spread between seeds.
    """
    x = by_measured_update(runs, "steps", steps)[0]
    fitted = by_measured_update(runs, "bound/surrogate", steps) / (1 - runs[0].config.gamma)
    held_out = by_measured_update(runs, "bound/holdout_gain", steps)
    errors = by_measured_update(runs, "bound/holdout_gain_se", steps)
    counts = len(runs) * np.arange(1, len(x) + 1)
    shown = np.linspace(0, len(x) - 1, min(len(x), MAX_POINTS)).round().astype(int)

    def running_mean(values: np.ndarray) -> np.ndarray:
        return (values.sum(0).cumsum() / counts)[shown]

    freedom = (runs[0].config.envs - 1) * counts[shown]
    reach = t_factor(freedom) * np.sqrt(running_mean(errors**2) / counts[shown])
    return Curve(x[shown], running_mean(fitted)), Curve(x[shown], running_mean(held_out), reach)
