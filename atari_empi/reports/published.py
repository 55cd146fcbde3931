"""Other people's figures. docs/report.md credits each source."""

import csv
import functools
from importlib import resources
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

FULL_BUDGET = 10_000_000
CAVEAT = (
    "Published runs differ from these in more than the algorithm; none of them centres its frames. "
    "Schulman et al. 2015 trained for 50M (single path) or 200M (vine) simulator steps, which may "
    "be frames, and Schulman et al. 2017 do not state their stickiness."
)


class Published(NamedTuple):
    agent: str
    source: str
    steps: int | None
    score: float

    def is_near(self, steps: int) -> bool:
        """Whether its budget is within 20% of `steps`."""
        return self.steps is not None and abs(self.steps / steps - 1) <= 0.2

    @property
    def is_final(self) -> bool:
        return self.steps in (None, FULL_BUDGET)


@functools.cache
def _table(name: str) -> list[dict[str, str]]:
    text = resources.files(__package__).joinpath("data", name).read_text(encoding="utf-8")
    return list(csv.DictReader(text.splitlines()))


@functools.cache
def _human_and_random() -> dict[str, dict[str, str]]:
    return {row["game"]: row for row in _table("human_random.csv")}


def has_human_score(game: str) -> bool:
    return game in _human_and_random()


def human_normalised(game: str, scores: ArrayLike) -> np.ndarray:
    """0 is random play and 1 the human tester."""
    random, human = (float(_human_and_random()[game][player]) for player in ("random", "human"))
    return (np.asarray(scores) - random) / (human - random)


def published_scores(protocol: str, game: str) -> list[Published]:
    return [
        Published(row["agent"], row["source"], int(row["steps"] or 0) or None, float(row["score"]))
        for row in _table("published.csv")
        if (row["protocol"], row["game"]) == (protocol, game)
    ]
