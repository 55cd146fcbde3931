"""What the readers of other codebases' logs share."""

import re
from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import pandas as pd

from atari_empi.envs.games import canonical_game
from atari_empi.errors import UserError
from atari_empi.reports.history import Remark, Run
from atari_empi.reports.style import LogFacts


class Log(NamedTuple):
    name: str
    path: Path
    """The folder of a run, or a single file."""
    within: Path
    """`path`, from the tree that it was found in."""
    files: list[Path]
    facts: LogFacts

    def ask_for(self, doubt: str, lines: str) -> NoReturn:
        raise UserError(
            f'{doubt}. Add to a --style file a [[logs]] table with path = "{self.name}" and {lines}'
        )

    def game(self, env_id: str | None) -> str:
        try:
            return self.facts.game or canonical_game(env_id or "")
        except ValueError as error:
            self.ask_for(str(error) if env_id else "it names no game", 'game = "NAME"')

    def protocol(self, env_id: str | None) -> str:
        """Only -v4 ids settle it: whether -v5 is sticky depends on the library and its options."""
        if not (self.facts.protocol or re.search(r"(NoFrameskip|Deterministic)-v4$", env_id or "")):
            self.ask_for("its protocol is unknown", 'protocol = "classic" or "sticky"')
        return self.facts.protocol or "classic"

    def run(
        self, algo: str, env_id: str | None, seed: int | None, games: pd.DataFrame, **fields: Any
    ) -> Run:
        """`games` has `steps` and `score`, and may have `truncated` and `time/elapsed`."""
        if games.empty:
            raise UserError("no game has ended in it")
        games = games.sort_values("steps", kind="stable", ignore_index=True)
        defaults = {
            "name": self.name,
            "protocol": fields.get("protocol") or self.protocol(env_id),
            "steps": int(games["steps"].iloc[-1]),
            "metrics": games.filter(["steps", "time/elapsed"]),
        }
        return Run(
            algo=self.facts.algorithm or algo,
            game=self.game(env_id),
            seed=seed if self.facts.seed is None else self.facts.seed,
            games=games.reindex(columns=["steps", "score", "truncated"]),
            **(defaults | fields),
        )


Reader = Callable[[Log], Iterator[Run | Remark]]


def facts_about(name: str, path: Path, tables: Sequence[LogFacts]) -> LogFacts:
    """Those of every table whose pattern is some stretch of the path; later ones win."""
    facts: dict[str, Any] = {}
    for table in tables:
        pattern = table.path.removeprefix("./").strip("/")
        if pattern == name or fnmatchcase(f"{path}/", f"*/{pattern}/*"):
            facts |= table.model_dump(exclude_unset=True)
    return LogFacts(**facts)
