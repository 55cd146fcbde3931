"""The run folders of atari-empi itself."""

import dataclasses
import itertools
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pandas as pd

from atari_empi.errors import UserError
from atari_empi.play.saved_games import read_evaluations
from atari_empi.reports.history import Remark, Run
from atari_empi.runs import files
from atari_empi.sweeps.standings import Standing

_GAME_KEYS = ("steps", "score", "truncated")
_ALWAYS_READ = ("steps", "score/games")


def _columns(path: Path, keys: Sequence[str]) -> pd.DataFrame:
    """Only these keys are decoded, which halves the time that a large sweep takes to read."""
    names = {f"field{index}": key for index, key in enumerate(keys)}
    line = msgspec.defstruct("Line", [(n, Any, math.nan) for n in names], rename=names, gc=False)
    data = path.read_bytes() if path.exists() else b""
    try:
        lines = msgspec.json.Decoder(line).decode_lines(memoryview(data)[: data.rfind(b"\n") + 1])
    except msgspec.DecodeError as error:
        raise UserError(f"{path} is damaged: {error}") from error
    rows = map(msgspec.structs.astuple, lines)
    try:
        numbers = np.fromiter(itertools.chain.from_iterable(rows), float, len(lines) * len(keys))
    except (TypeError, ValueError):  # a user's own key may hold text
        mixed = pd.DataFrame(map(msgspec.structs.astuple, lines), columns=keys)
        return mixed.apply(pd.to_numeric, errors="coerce")
    return pd.DataFrame(numbers.reshape(-1, len(keys)), columns=keys)


def _read_log(path: Path, keys: Sequence[str] | None) -> pd.DataFrame:
    log = pd.DataFrame(files.read_lines(path)) if keys is None else _columns(path, keys)
    log = log.reindex(columns=_GAME_KEYS) if log.empty else log
    if not (np.diff(log.get("steps", [np.nan]), prepend=0) >= 0).all():
        raise UserError(f"the steps in {path.name} are missing or out of order")
    log["steps"] = log["steps"].astype(int)
    return log


def _load(standing: Standing, keys: Sequence[str] | None) -> Run:
    folder = standing.folder
    metrics = _read_log(folder.metrics_file, keys and [*dict.fromkeys([*_ALWAYS_READ, *keys])])
    games = _read_log(folder.episodes_file, keys and _GAME_KEYS)
    # A copy taken mid-run has each file as it was at another moment.
    metrics = metrics[~(metrics["score/games"] > len(games))]
    ended = games["steps"].searchsorted(metrics["steps"], "right")
    lost = (ended < metrics["score/games"]).any() or (games.empty and standing.games > 1)
    if lost or metrics.empty or games["score"].isna().any():
        raise UserError(f"{folder.episodes_file.name} lacks games that the metrics count")
    if keys:
        # Half the memory for a large sweep, and none for a key that was never logged.
        logged = metrics.drop(columns="steps").dropna(axis="columns", how="all")
        metrics = logged.astype(np.float32).assign(steps=metrics["steps"].to_numpy(copy=True))
        games = games.assign(truncated=games["truncated"] == 1).copy()
    manifest, steps = folder.manifest(), int(metrics["steps"].iloc[-1])
    config = manifest.config

    def over_launches(key: str) -> tuple[str, ...]:
        return tuple(dict.fromkeys(launch.get(key, "unknown") for launch in manifest.launches))

    return Run(
        standing.name,
        config.algo_name.upper(),
        config.game,
        config.protocol,
        config.seed,
        steps,
        metrics,
        games,
        finished=standing.state == "finished" and steps >= standing.steps,
        settings=config.defining_settings(),
        config=config,
        code="+".join(digest[:7] for digest in over_launches("source_digest")),
        precisions=over_launches("precision"),
    )


def _evaluated(run: Run, standing: Standing) -> Iterator[Run | Remark]:
    """The run once for each way in which it was evaluated, since those are never pooled."""
    saved = [game for game in read_evaluations(standing.folder) if game.steps <= standing.steps]
    if not saved:
        yield Remark(run.name, "left out", "it has no evaluation; run `atari-empi evaluate`")
    for rules in dict.fromkeys(game.conditions for game in saved):
        rows = [game.model_dump(exclude={"weights"}) for game in saved if game.conditions == rules]
        games = pd.DataFrame(rows).sort_values("steps", kind="stable")
        steps = int(games["steps"].iloc[-1])
        yield dataclasses.replace(
            run,
            steps=steps,
            games=games,
            at_points=True,
            conditions=rules.departures_from(run.protocol),
            finished=run.finished and steps >= run.steps,
        )


def read_run(
    standing: Standing, keys: Sequence[str] | None, evaluation: bool
) -> Iterator[Run | Remark]:
    """`keys` are the metrics to read, or None for all of them."""
    state, detail = standing.state, standing.detail
    try:
        if state != "damaged" and standing.steps:
            run = _load(standing, keys)
            yield from _evaluated(run, standing) if evaluation else [run]
            if run.steps < standing.steps:
                behind = "Its games end before its metrics, as in a copy taken mid-run."
                yield Remark(run.name, "unfinished", f"at {run.steps:,} steps. {behind}")
                return
            detail = f"at {run.steps:,} steps. {detail}".strip()
    except (UserError, OSError) as error:
        state, detail = "damaged", str(error)
    if state != "finished":
        yield Remark(standing.name, "missing" if state == "pending" else state, detail)
