"""evaluations.jsonl: every game that a run's saved policies have played."""

from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel, ValidationError

from atari_empi.envs.protocols import MAX_FRAMES
from atari_empi.errors import UserError
from atari_empi.runs import files
from atari_empi.runs.folder import RunFolder
from atari_empi.runs.parsing import describe


class Conditions(NamedTuple):
    """Games played under different conditions are never pooled."""

    protocol: str
    greedy: bool
    max_frames: int

    def departures_from(self, trained_protocol: str) -> tuple[str, ...]:
        departures = {
            f"played as {self.protocol}": self.protocol != trained_protocol,
            "greedy": self.greedy,
            f"cut at {self.max_frames} frames": self.max_frames != MAX_FRAMES,
        }
        return tuple(words for words, applies in departures.items() if applies)


class SavedGame(BaseModel, frozen=True):
    steps: int
    """How long the policy had trained."""
    protocol: str
    greedy: bool
    max_frames: int
    seed: int
    """Of the emulator and of the actions."""
    score: float
    length: int
    truncated: bool

    @property
    def conditions(self) -> Conditions:
        return Conditions(self.protocol, self.greedy, self.max_frames)


def evaluations_file(folder: RunFolder) -> Path:
    return folder.path / "evaluations.jsonl"


def read_evaluations(folder: RunFolder) -> list[SavedGame]:
    """Each game once, though two processes may both have played it."""
    path = evaluations_file(folder)
    try:
        games = [SavedGame.model_validate(row) for row in files.read_lines(path)]
    except ValidationError as error:
        raise UserError(f"{path} is damaged: {describe(error)}") from error
    return list({(game.steps, game.conditions, game.seed): game for game in games}.values())
