"""The time and memory of a report on 57 games × 3 algorithms × 3 seeds of 10M-step records."""

import itertools
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import atari_empi
from atari_empi.algorithms import ALGORITHMS
from atari_empi.envs.games import games_in
from atari_empi.runs import logs
from atari_empi.runs.folder import Manifest, RunFolder, Status
from atari_empi.runs.parsing import make_config

ITERATIONS, BATCH, STEPS_PER_GAME = 9766, 1024, 700
ITERATIONS_PER_AUDIT = 977
SEEDS = (1, 2, 3)


def generate_logs(folder: RunFolder, template: dict[str, float], seed: int) -> None:
    """Noisy copies of a real record, so that the lines have their real keys and length."""
    random = np.random.default_rng(seed)
    ends = np.arange(STEPS_PER_GAME, ITERATIONS * BATCH, STEPS_PER_GAME)
    scores = (ends / 2000 * random.lognormal(size=len(ends))).round()
    games = zip(ends.tolist(), scores.tolist(), strict=True)
    logs.append(
        folder.episodes_file,
        (
            {"steps": end, "score": score, "length": STEPS_PER_GAME, "truncated": False}
            for end, score in games
        ),
    )
    rows = []
    for iteration in range(1, ITERATIONS + 1):
        noisy = np.multiply([*template.values()], random.lognormal(size=len(template))).tolist()
        played = int(ends.searchsorted(iteration * BATCH, "right"))
        progress = {
            "iteration": iteration,
            "steps": iteration * BATCH,
            "score/games": played,
            "score/mean100": scores[max(0, played - 100) : played].mean(),
            "time/elapsed": 1.5 * iteration,
        }
        if iteration % ITERATIONS_PER_AUDIT == 0:
            progress |= {"audit/gain": random.normal(0.005, 0.01), "audit/gain_se": 0.005}
        rows.append(dict(zip(template, noisy, strict=True)) | progress)
    logs.append(folder.metrics_file, rows)


def generate_sweep(root: Path) -> None:
    for algo in ALGORITHMS:
        brief = {"algo": algo, "network": "small", "steps": 2 * BATCH, "wandb.mode": "disabled"}
        with tempfile.TemporaryDirectory() as scratch:
            template = atari_empi.train(scratch, **brief).last_metrics()
        originals: dict[int, RunFolder] = {}
        for game, seed in itertools.product(games_in("atari57"), SEEDS):
            folder = RunFolder(root / f"{game}-{algo}-seed{seed}")
            folder.path.mkdir()
            folder.write_manifest(
                Manifest(make_config({"algo": algo, "game": game, "seed": seed}), "", [])
            )
            folder.write_status(Status("finished", ITERATIONS * BATCH))
            if originals.setdefault(seed, folder) is folder:
                generate_logs(folder, template, seed)
            else:  # every file is parsed all the same, and 6 GB of disk are spared
                os.link(originals[seed].metrics_file, folder.metrics_file)
                os.link(originals[seed].episodes_file, folder.episodes_file)


def main() -> None:
    with tempfile.TemporaryDirectory() as root:
        generate_sweep(Path(root))
        started = time.perf_counter()
        with subprocess.Popen([sys.executable, "-m", "atari_empi", "report", root]) as child:
            _, failed, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - started
    if failed:
        sys.exit("the report failed")
    processor_seconds, peak = usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024
    print(f"{seconds:.0f} s, {processor_seconds:.0f} s of CPU time, {peak / 1e9:.2f} GB")


if __name__ == "__main__":
    main()
