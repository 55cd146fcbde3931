"""Each command, timed from the shell as users call it, on a game that nothing was tuned for."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from atari_empi import RunFolder
from atari_empi.reports.table import Table

# The heavy networks get a sixteenth of the batch.
_SHORT = "--steps=128 --rollout-steps=8 --empi.minibatch-size=64"
TRAININGS = {
    "defaults": "",
    "ppo": "--algo=ppo",
    "trpo": "--algo=trpo",
    "reuse": "--empi.reuse=4 --steps=4096",
    "small": "--network=small",
    "impala": f"--network=impala {_SHORT}",
    "hadamax": f"--network=hadamax {_SHORT}",
    "gymnasium": "--backend=gymnasium",
    "sticky": "--protocol=sticky",
    "128-envs": "--envs=128 --rollout-steps=8",
    "audit": "--audit-every=1024 --audit-steps=4096",
}


def seconds_of(*words: object) -> float:
    offline = os.environ | {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false"}
    command, started = [sys.executable, "-m", "atari_empi", *map(str, words)], time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, env=offline)
    return time.perf_counter() - started


def training(folder: Path, *flags: str) -> tuple[float, float, int]:
    """All the seconds, those outside the iterations, and the last iteration's steps per second."""
    before = RunFolder(folder).last_metrics().get("time/elapsed", 0)
    seconds = seconds_of("train", f"--out={folder}", "--steps=2048", *flags)
    last = RunFolder(folder).last_metrics()
    return seconds, seconds - last["time/elapsed"] + before, round(last["time/steps_per_second"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--game", default="name_this_game")
    game = f"--game={parser.parse_args().game}"
    with tempfile.TemporaryDirectory() as root:
        rows: list[tuple] = [
            (f"train, {name}", *training(Path(root, name), game, *flags.split()))
            for name, flags in TRAININGS.items()
        ]
        run = Path(root, "defaults")
        rows += [
            ("train, resumed", *training(run, "--steps=3072")),
            ("evaluate, 8 games", seconds_of("evaluate", run, "--episodes=8"), None, None),
            ("report, one run", seconds_of("report", run), None, None),
            ("status", seconds_of("status", root), None, None),
        ]
    print(Table(("", "Seconds", "Start and end", "Steps/s"), rows).markdown())


if __name__ == "__main__":
    main()
