"""A run's logs as arrays."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from atari_empi.errors import UserError
from atari_empi.runs.config import Config
from atari_empi.sweeps.standings import Standing

WINDOW = 100

METRICS = (
    "steps",
    "time/elapsed",
    "score/mean100",
    "policy/tv",
    "policy/kl",
    "bound/surrogate",
    "bound/worst_case_degradation",
    "bound/kl_worst_case",
    "bound/trpo_worst_case",
    "bound/holdout_gain",
    "bound/holdout_gain_se",
)


@dataclass(frozen=True, eq=False)
class Run:
    name: str
    config: Config
    finished: bool
    metrics: dict[str, np.ndarray]
    """By iteration, with NaN where a value was not logged."""
    game_steps: np.ndarray
    game_scores: np.ndarray
    precisions: tuple[str, ...] = ()
    """In order of first use: `auto` follows the hardware, which a resumed run may change."""

    @property
    def steps(self) -> int:
        return int(self.metrics["steps"][-1])

    def until(self, key: str, steps: int) -> np.ndarray:
        return self.metrics[key][: self.metrics["steps"].searchsorted(steps, "right")]

    def scores_until(self, steps: int) -> np.ndarray:
        return self.game_scores[: self.game_steps.searchsorted(steps, "right")]

    def score_at(self, steps: int) -> float:
        """The mean of the last 100 games by then; NaN if none had ended."""
        recent = self.scores_until(steps)[-WINDOW:]
        return float(recent.mean()) if len(recent) else np.nan


def _columns(rows: Iterable[dict[str, Any]], keys: Sequence[str], file: str) -> np.ndarray:
    """One row for each key, of which the first is `steps`."""
    try:
        table = np.array([[*map(row.get, keys)] for row in rows], float).reshape(-1, len(keys))
    except (TypeError, ValueError) as error:
        raise UserError(f"{file} holds a value that is not a number") from error
    if not (np.diff(table[:, 0], prepend=0) >= 0).all():
        raise UserError(f"the steps in {file} are missing or out of order")
    return table.T


def load_run(standing: Standing) -> Run:
    folder = standing.folder
    columns = _columns(folder.metrics(), METRICS, folder.metrics_file.name)
    # Half the memory for a large sweep; steps need all their digits.
    metrics = {
        key: column.astype(float if key == "steps" else np.float32)
        for key, column in zip(METRICS, columns, strict=True)
    }
    steps, scores = _columns(folder.episodes(), ("steps", "score"), folder.episodes_file.name)
    if len(steps) < standing.games or np.isnan(scores).any():
        raise UserError(f"{folder.episodes_file.name} lacks games that the metrics count")
    config, _, launches = folder.manifest()
    precisions = tuple(dict.fromkeys(launch.get("precision", "unknown") for launch in launches))
    finished = standing.state == "finished"
    return Run(standing.name, config, finished, metrics, steps.copy(), scores.copy(), precisions)
