"""Trees of runs, as pandas frames for an analysis of your own."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from atari_empi.reports import sources
from atari_empi.reports.agents import name_agents
from atari_empi.reports.history import Remark, Run
from atari_empi.reports.style import ScoreKind, read_style


class Results(NamedTuple):
    """Each frame begins with the columns run, agent, game, protocol and seed."""

    runs: pd.DataFrame
    """A row for each run, with its length, its last score and its settings."""
    metrics: pd.DataFrame
    """A row for each iteration, with every logged key."""
    games: pd.DataFrame
    """A row for each game."""
    remarks: list[Remark]


def load_results(
    root: sources.Roots,
    *,
    scores: ScoreKind = "training",
    style: Path | str | dict[str, Any] | None = None,
) -> Results:
    """Every run that `report` would read, whole: none is cut short or left out of a comparison."""
    chosen = read_style(style)
    runs, remarks = sources.read_runs(root, chosen, scores, keys=None)
    agent_of = name_agents(runs, chosen, remarks)

    def stacked(rows_of: Callable[[Run], pd.DataFrame]) -> pd.DataFrame:
        names = ["run", "agent", "game", "protocol", "seed"]
        frames = [
            pd.DataFrame(
                [[run.name, agent.label, run.game, run.protocol, run.seed]], columns=names
            ).merge(rows_of(run), how="cross", suffixes=("", "_of_game"))
            for run, agent in agent_of.items()
        ]
        return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame(columns=names)

    def summary(run: Run) -> pd.DataFrame:
        about = {
            "steps": run.steps,
            "finished": run.finished,
            "score": run.score_at(run.steps),
            "conditions": ", ".join(run.conditions),
            "code": run.code,
        }
        settings = {k: v for k, v in run.settings.items() if k not in ("game", "protocol", "seed")}
        return pd.DataFrame([about | settings])

    return Results(
        stacked(summary), stacked(lambda r: r.metrics), stacked(lambda r: r.games), remarks
    )
