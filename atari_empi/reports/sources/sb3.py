"""Stable-Baselines3's Monitor files: one for each env, and one folder for each run."""

import io
import json
import re
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from atari_empi.envs.protocols import FRAME_SKIP, MAX_FRAMES
from atari_empi.errors import UserError
from atari_empi.reports.history import Remark, Run
from atari_empi.reports.sources.foreign import Log

_SEED = r"seed[-_= ]?(\d+)"
_NUMBERED = "run|trial|a2c|dqn|ppo|trpo"


def _monitor(path: Path) -> pd.DataFrame:
    try:
        first, _, rest = path.read_text(encoding="utf-8-sig").partition("\n")
        header = json.loads(first.removeprefix("#"))
        whole_lines = io.StringIO(rest[: rest.rfind("\n") + 1] or "r,l,t")
        games = pd.read_csv(whole_lines, usecols=["r", "l", "t"], dtype=float)
        if games.isna().any(axis=None):
            raise ValueError("a row lacks a number")
        return games.assign(start=float(header["t_start"]), env_id=str(header.get("env_id")))
    except (ValueError, KeyError, TypeError) as error:
        raise UserError(f"{path.name} is not as a Monitor writes it: {error}") from error


def _label(log: Log, env_id: str, game: str) -> str:
    """The files do not name the algorithm. Folders that differ only in game and seed are one."""
    says_nothing = rf"{re.escape(env_id)}|{game.replace('_', '.?')}|{_SEED}|sb3|monitor\.csv"
    # The number in ppo/PongNoFrameskip-v4_1 or PPO_2 counts runs, and that in epochs_4 does not.
    counted = rf"(?i)(^|/|(?:{says_nothing}|{_NUMBERED})_)\d+$"
    name = re.sub(counted, r"\1", str(log.within))
    words = re.sub(rf"(?i){says_nothing}|[/_]|(?<!\de)-", " ", name).split()
    return " ".join(["SB3", *words]).upper().encode(errors="replace").decode()


def read(log: Log) -> Iterator[Run | Remark]:
    games = pd.concat(map(_monitor, log.files))
    if games.empty:
        raise UserError("no game has ended in it")
    env_id, *others = games["env_id"].unique()
    if others:
        raise UserError(f"it mixes {env_id} and {others[0]}; give each run a folder of its own")
    game, unit = log.game(None if env_id == "None" else env_id), log.facts.unit
    # make_atari_env numbers its files, and puts each Monitor below the wrapper that skips frames.
    if not unit and "NoFrameskip" in env_id and all(path.name[0].isdigit() for path in log.files):
        unit = "frames"
    elif not unit:
        log.ask_for("its lengths may count frames or steps", 'unit = "frames" or "steps"')
    games["time/elapsed"] = games["start"] - games["start"].min() + games["t"]
    games = games.sort_values("time/elapsed", kind="stable")
    frames = games["l"] * (1 if unit == "frames" else FRAME_SKIP)
    games = games.assign(
        steps=frames.cumsum().astype(int) // FRAME_SKIP,
        score=games["r"],
        truncated=frames > MAX_FRAMES - FRAME_SKIP,
    )
    seed = re.search(f"(?i){_SEED}", str(log.within))
    yield log.run(_label(log, env_id, game), env_id, int(seed[1]) if seed else None, games)
