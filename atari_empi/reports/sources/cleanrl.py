"""CleanRL's TensorBoard logs: one folder for each run."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from atari_empi.envs.protocols import FRAME_SKIP
from atari_empi.errors import UserError
from atari_empi.reports.history import Remark, Run
from atari_empi.reports.sources.foreign import Log

_SCORE = "charts/episodic_return"
_FOLDER_NAME = re.compile(r"(?P<env_id>.+?)__(?P<exp_name>.+)__(?P<seed>\d+)__\d+")
# The hyperparameters that do not make a run another agent.
_INCIDENTAL = re.compile(
    "(env|gym)_id|exp_name|seed|total_timesteps|num_(iterations|updates)|cuda|torch_deterministic|"
    "track|wandb_.*|capture_video|(save|upload)_model|hf_entity"
)


def _summaries(path: Path) -> Iterator[tuple[str, int, float, Any]]:
    try:
        from tensorboard.backend.event_processing.event_file_loader import EventFileLoader
        from tensorboard.util.tensor_util import make_ndarray
    except ImportError:
        raise UserError("TensorBoard logs need `pip install tensorboard`") from None

    for event in EventFileLoader(str(path)).Load():
        for summary in event.summary.value:
            if (value := make_ndarray(summary.tensor)).size == 1:
                yield summary.tag, event.step, event.wall_time, value.item()


def read(log: Log) -> Iterator[Run | Remark]:
    rows = [row for path in log.files for row in _summaries(path)]
    logged = pd.DataFrame(rows, columns=["tag", "steps", "time", "value"])
    if not (logged["tag"] == _SCORE).any():
        raise UserError(f"its TensorBoard log has no {_SCORE}, which is CleanRL's key for a game")
    named = _FOLDER_NAME.fullmatch(log.files[0].parent.name)
    stated = named.groupdict() if named else {}
    for text in logged["value"][logged["tag"].str.startswith("hyperparameters")]:
        stated |= re.findall(r"(?m)^\|(\w+)\|(.*)\|$", text.decode(errors="replace"))[1:]
    algo = log.facts.algorithm or (stated.get("exp_name") and f"CleanRL {stated['exp_name']}")
    if not algo:
        log.ask_for("it names no algorithm", 'algorithm = "NAME"')
    logged["steps"] //= FRAME_SKIP if log.facts.unit == "frames" else 1
    logged["time"] -= logged["time"].min()
    logged["value"] = pd.to_numeric(logged["value"], errors="coerce")
    games = logged[logged["tag"] == _SCORE].dropna().rename(columns={"value": "score"})
    if not games["steps"].is_monotonic_increasing:
        raise UserError("its steps start over; give each run a folder of its own")
    metrics = logged.pivot_table("value", "steps", "tag")
    metrics["time/elapsed"] = logged.groupby("steps")["time"].max()
    yield log.run(
        algo,
        stated.get("env_id") or stated.get("gym_id"),
        int(stated["seed"]) if stated.get("seed", "").isdecimal() else None,
        games,
        steps=int(metrics.index[-1]),
        metrics=metrics.reset_index(),
        settings={
            f"{algo.lower()}.{k}": v for k, v in stated.items() if not _INCIDENTAL.fullmatch(k)
        },
    )
