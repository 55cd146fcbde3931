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
    weights: str
    """A digest, since a run that is wound back may reach the same step with other weights."""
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
    """The games of each step's latest weights, once each, though two processes played one."""
    path = evaluations_file(folder)
    try:
        games = [SavedGame.model_validate(row) for row in files.read_lines(path)]
    except ValidationError as error:
        raise UserError(f"{path} is damaged: {describe(error)}") from error
    latest = {game.steps: game.weights for game in games}
    current = [game for game in games if game.weights == latest[game.steps]]
    return list({(game.steps, game.conditions, game.seed): game for game in current}.values())


def save_game(folder: RunFolder, game: SavedGame) -> None:
    with evaluations_file(folder).open("ab+") as file:
        # A line that a kill tore would otherwise run into this one.
        file.seek(max(0, file.tell() - 1))
        if file.read(1) not in (b"", b"\n"):
            file.seek(0)
            file.truncate(file.read().rfind(b"\n") + 1)
        file.write(game.model_dump_json().encode() + b"\n")
