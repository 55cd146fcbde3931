"""What the collector needs of an environment, Atari or not."""

from typing import NamedTuple, Protocol

import numpy as np


class Game(NamedTuple):
    """A whole game: its raw score, and its length in agent steps."""

    score: float
    length: int
    truncated: bool


class Step(NamedTuple):
    """The outcome of one action. `terminated` and `truncated` end the learner's episode."""

    reward: float
    terminated: bool = False
    truncated: bool = False
    final_observation: np.ndarray | None = None
    """What to bootstrap from after a truncation."""
    game: Game | None = None
    """Set when this step finished a game."""

    @property
    def ended(self) -> bool:
        return self.terminated or self.truncated


class Env(Protocol):
    """An env that restarts by itself, so `observation` is always one to act on.

    A step has two halves so that many envs can run between them.
    """

    observation: np.ndarray

    def send(self, action: int) -> None: ...

    def receive(self) -> Step: ...
