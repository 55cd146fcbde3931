"""The style file: what a report shows and how, and what other codebases' logs leave unsaid."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, ConfigDict, Field, ValidationError

from atari_empi.envs.games import canonical_game, games_in
from atari_empi.errors import UserError, suggestion
from atari_empi.reports.history import WINDOW
from atari_empi.runs.parsing import describe, spelled
from atari_empi.runs.toml import read_toml
from atari_empi.settings import Count, Settings, Words

GameName = Annotated[str, AfterValidator(canonical_game)]
Label = Annotated[str, Field(min_length=1, max_length=120)]
ScoreKind = Literal["training", "evaluation"]


def _each_game(names: Sequence[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(canonical_game(game) for name in names for game in games_in(name)))


class LogFacts(Settings):
    """What is true of another codebase's logs. It overrides what they say themselves."""

    path: str = "*"
    """A name as the report gives it, or a folder above it; * matches anything."""
    algorithm: Label | None = None
    game: GameName | None = None
    seed: int | None = None
    protocol: Literal["classic", "sticky"] | None = None
    unit: Literal["steps", "frames"] | None = None
    scores: ScoreKind = "training"


class Style(Settings):
    model_config = ConfigDict(alias_generator=spelled, populate_by_name=True)

    agents: Words = ()
    """The labels to show, in order; by default all."""
    games: Annotated[Words, AfterValidator(_each_game)] = ()
    """Likewise the games."""
    labels: dict[str, Label] = Field(default_factory=dict)
    width: float = Field(5.5, ge=3, le=20)
    """Of the page's text, in inches."""
    smoothing: Count = WINDOW
    """The games behind each point of a learning curve."""
    targets: dict[GameName, float] = Field(default_factory=dict)
    """The score to reach in each game."""
    pool_code: bool = False
    """Whether seeds that ran different code are one agent."""
    logs: tuple[LogFacts, ...] = ()


def read_style(style: Path | str | dict[str, Any] | None) -> Style:
    tables = read_toml(Path(style).expanduser()) if isinstance(style, Path | str) else style or {}
    known = [spelled(name) for name in Style.model_fields]
    for key in tables:
        if spelled(key) not in known:
            raise UserError(f"style: unknown key {key!r}{suggestion(key.lower(), known)}")
    try:
        return Style.model_validate(tables)
    except ValidationError as error:
        raise UserError(f"style: {describe(error)}") from None
