"""Minutes until Pong is mastered, beside Stable-Baselines3's PPO on the same cores.

We train until we get there. The peer would take hours, so its steps come from its published log,
and only its speed is measured here, before and after our run.
"""

import argparse
import contextlib
import os
import statistics
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

from atari_empi import RunFolder, train
from atari_empi.reports.table import Table
from atari_empi.runs import hardware
from atari_empi.runs.toml import read_toml
from experiments.benchmarks import loops
from experiments.benchmarks.turns import Player

PONG_TARGET, PONG_GAMES = 18, 20
# From the Monitor files of the PongNoFrameskip-v4 PPO agent in Antonin Raffin's rl-trained-agents:
# all envs' games by their end time, summing lengths until the same rule holds, at 4 frames a step.
PEER_STEPS = 2_008_515
PEER_ROUNDS = 3


def first_at_target(metrics: list[dict], games: list[dict]) -> dict[str, Any] | None:
    """When the mean of the last PONG_GAMES games first reached PONG_TARGET."""
    for end in range(PONG_GAMES, len(games) + 1):
        recent = games[end - PONG_GAMES : end]
        if statistics.fmean(game["score"] for game in recent) >= PONG_TARGET:
            row = next(row for row in metrics if row["steps"] >= recent[-1]["steps"])
            return {"steps": row["steps"], "training_seconds": row["time/elapsed"]}
    return None


def race(settings: dict[str, Any]) -> tuple[int, float]:
    """The steps and the seconds that a run needs, start-up included."""
    with tempfile.TemporaryDirectory() as path:
        run, started = RunFolder(path), time.perf_counter()

        def reached() -> dict[str, Any] | None:
            return first_at_target(list(run.metrics()), list(run.episodes()))

        train(path, should_stop=lambda: bool(reached()), **{"steps": PEER_STEPS} | settings)
        if not (moment := reached()):
            raise SystemExit(f"Pong was not mastered in {run.last_metrics()['steps']:,} steps")
        return moment["steps"], time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--config", type=Path, help="Settings to use in place of the defaults.")
    parser.add_argument("--seed", type=int, default=4, help="Seeds 1 to 3 chose the settings.")
    arguments = parser.parse_args()
    settings = read_toml(arguments.config) if arguments.config else {}
    os.environ.update(WANDB_MODE="offline", WANDB_ERROR_REPORTING="false")
    device = hardware.choose_device("auto").type
    loop = partial(loops.peer, algo="ppo", vector_env="DummyVecEnv", device=device, game="pong")
    with contextlib.closing(Player(loop)) as peer:
        turns = [peer.turn() for _ in range(PEER_ROUNDS)]
        steps, seconds = race(settings | {"game": "pong", "seed": arguments.seed})
        turns += [peer.turn() for _ in range(PEER_ROUNDS)]
    theirs = PEER_STEPS / loops.BATCH * statistics.median(turn.seconds for turn in turns)
    entries = [
        (f"Ours, {arguments.config or 'defaults'}, seed {arguments.seed}", steps, seconds),
        ("SB3 PPO, its usual settings, extrapolated", PEER_STEPS, theirs),
    ]
    rows = [
        (name, count, round(count / taken), taken / 60, theirs / taken)
        for name, count, taken in entries
    ]
    print(Table(("", "Steps", "Steps/s", "Minutes", "× sooner"), rows).markdown())


if __name__ == "__main__":
    main()
