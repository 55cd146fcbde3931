"""A run as the report sees it, whichever codebase trained it."""

import functools
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from atari_empi.runs.config import Config

WINDOW = 100
# Steps this close, as a share, are one budget: logs end with a batch or a game, not on the step.
NEAR = 0.05


class Remark(NamedTuple):
    """Something that a reader must know about a run before trusting the results."""

    run: str
    state: str
    detail: str


@dataclass(frozen=True, eq=False)
class Run:
    name: str
    algo: str
    game: str
    protocol: str
    seed: int | None
    steps: int
    metrics: pd.DataFrame
    """`steps` in order, and the logged keys, with NaN where one was not logged."""
    games: pd.DataFrame
    """`steps` in order, `score` and `truncated`."""
    at_points: bool = False
    """Whether the scores were measured at certain steps, and not all through training."""
    conditions: tuple[str, ...] = ()
    """How an evaluation departed from the protocol."""
    finished: bool = False
    """Known to have reached its planned length."""
    settings: dict[str, Any] = field(default_factory=dict)
    """Those that decide what is learned."""
    config: Config | None = None
    """None for another codebase's run."""
    code: str = ""
    """The source digests that it ran, in order."""
    sweep: Path | None = None
    """The sweep whose copies of the code it ran."""
    precisions: tuple[str, ...] = ()
    """In order of first use: `auto` follows the hardware, which a resumed run may change."""

    @property
    def own_config(self) -> Config:
        """For a run that logs the estimates, and so was trained here."""
        assert self.config
        return self.config

    @property
    def rules(self) -> tuple[str, ...]:
        """Runs under different rules are never compared."""
        return self.protocol, *self.conditions

    def reaches(self, steps: int) -> bool:
        exact = self.config and not self.at_points
        return self.steps >= (steps if exact else (1 - NEAR) * steps)

    def until(self, key: str, steps: int) -> np.ndarray:
        rows = self._logged["steps"].searchsorted(steps, "right")
        return self._logged[key][:rows] if self.logs(key) else np.full(rows, np.nan)

    def logs(self, key: str) -> bool:
        return key in self._logged

    def seconds_at(self, steps: ArrayLike) -> np.ndarray:
        if not self.logs("time/elapsed"):
            return np.full(np.shape(steps), np.nan)
        marks, seconds = (np.pad(self._logged[key], (1, 0)) for key in ("steps", "time/elapsed"))
        return np.interp(np.asarray(steps), marks, seconds)

    def scores_until(self, steps: int) -> np.ndarray:
        return self._played["score"][: self.game_steps.searchsorted(steps, "right")]

    def scores_at(self, steps: ArrayLike, window: int = WINDOW) -> np.ndarray:
        """The mean of the last `window` games by each step, or of those at the point near it."""
        return self._means("score", np.asarray(steps), window)

    def score_at(self, steps: int) -> float:
        return float(self.scores_at(steps))

    def capped_percent(self, steps: int) -> float:
        """How many of the games behind `score_at` ended at the frame cap."""
        return 100 * float(self._means("truncated", np.asarray(steps), WINDOW))

    def games_behind(self, steps: int) -> int:
        first, end = self._spans(np.asarray(steps), WINDOW)
        return int(end - first)

    @property
    def game_steps(self) -> np.ndarray:
        return self._played["steps"]

    @functools.cached_property
    def _played(self) -> dict[str, np.ndarray]:
        """Like `_logged`, as arrays, since a large report asks for columns some 50,000 times."""
        return {key: column.to_numpy() for key, column in self.games.items()}

    @functools.cached_property
    def _logged(self) -> dict[str, np.ndarray]:
        columns = {key: column.to_numpy() for key, column in self.metrics.items()}
        return {key: column for key, column in columns.items() if not pd.isna(column).all()}

    def _spans(self, steps: np.ndarray, window: int) -> tuple[np.ndarray, np.ndarray]:
        if not self.at_points:
            end = self.game_steps.searchsorted(steps, "right")
            return np.maximum(end - window, 0), end
        points = np.unique(self.game_steps)
        nearest = points[((points[1:] + points[:-1]) / 2).searchsorted(steps)]
        first, end = (self.game_steps.searchsorted(nearest, side) for side in ("left", "right"))
        return first, np.where(abs(nearest - steps) <= NEAR * steps, end, first)

    def _means(self, column: str, steps: np.ndarray, window: int) -> np.ndarray:
        """NaN where there are no games."""
        first, end = self._spans(steps, window)
        start = first.min(initial=len(self.game_steps))
        played = self._played[column][start : end.max(initial=0)]
        sums = np.cumulative_sum(played, dtype=float, include_initial=True)
        return (sums[end - start] - sums[first - start]) / np.where(
            end > first, end - first, np.nan
        )
