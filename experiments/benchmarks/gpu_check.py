"""All that a GPU is needed for, within nine minutes: the CUDA tests, throughput and Pong to +18.

Each part runs in a process of its own, and the results are written after each, so a crash or a
time limit loses one part only.
"""

import argparse
import itertools
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch

from atari_empi import RunFolder
from atari_empi.runs.files import write_json
from experiments.benchmarks.time_to_score import first_at_target

ROOT = Path(__file__).parents[2]
# Starting 128 envs takes about 20 of a throughput part's seconds.
SECONDS = {"tests": 130, "throughput": 50, "pong": 150}
SECONDS_TO_STOP = 10
ITERATIONS = {8: 15, 128: 5}
MINIATURE = ("--network=small", "--envs=2", "--rollout-steps=8", "--empi.minibatch-size=16")


def within(seconds: float, *words: str) -> dict[str, Any]:
    command = ["timeout", f"--kill-after={SECONDS_TO_STOP}", str(seconds), sys.executable, "-m"]
    started = time.perf_counter()
    done = subprocess.run([*command, *words], cwd=ROOT, capture_output=True, text=True)
    return {
        "exit_status": done.returncode,
        "seconds": round(time.perf_counter() - started, 1),
        "last_output": (done.stdout + done.stderr)[-1500:],
    }


def trained(seconds: float, *flags: str) -> tuple[dict[str, Any], list[dict], list[dict]]:
    with tempfile.TemporaryDirectory() as folder:
        outcome = within(
            seconds, "atari_empi", "train", f"--out={folder}", "--wandb.mode=disabled", *flags
        )
        return outcome, list(RunFolder(folder).metrics()), list(RunFolder(folder).episodes())


def parts(miniature: bool) -> Iterator[tuple[str, dict[str, Any]]]:
    """The miniature runs the same commands on the CPU for a few steps, to check this script."""
    device = ["--device=cpu", *MINIATURE, "--steps=48"] if miniature else ["--device=cuda"]
    limits = dict.fromkeys(SECONDS, 600) if miniature else SECONDS
    tests = ["tests/test_networks.py"] if miniature else ["-m", "cuda", "tests/training"]
    yield "tests", within(limits["tests"], "pytest", "-q", *tests)

    for envs, graphs in [(8, True)] if miniature else itertools.product(ITERATIONS, (False, True)):
        flags = [f"--envs={envs}", f"--empi.minibatch-size={32 * envs}", f"--cuda-graphs={graphs}"]
        steps = f"--steps={ITERATIONS[envs] * envs * 128}"
        outcome, metrics, _ = trained(limits["throughput"], *flags, steps, *device)
        speeds = [row["time/steps_per_second"] for row in metrics[1:]]
        speed = statistics.median(speeds) if speeds else None
        yield (
            f"{envs} envs, graphs {'on' if graphs else 'off'}",
            {"steps_per_second": speed, **outcome},
        )

    outcome, metrics, games = trained(
        limits["pong"], "--config=experiments/quickstart.toml", *device
    )
    last = {key: metrics[-1][key] for key in ("steps", "score/mean100")} if metrics else None
    yield "pong", {"at_18": first_at_target(metrics, games), "last": last, **outcome}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs/gpu-check.json"))
    parser.add_argument("--miniature", action="store_true", help="A few steps on the CPU.")
    arguments = parser.parse_args()
    if not (arguments.miniature or torch.cuda.is_available()):
        parser.error("PyTorch finds no CUDA GPU; --miniature tries the script on the CPU")
    device = "cpu, in miniature" if arguments.miniature else torch.cuda.get_device_name()
    results: dict[str, Any] = {"device": device, "torch": str(torch.__version__)}
    arguments.out.parent.mkdir(parents=True, exist_ok=True)
    for name, result in parts(arguments.miniature):
        results[name] = result
        write_json(arguments.out, results)
        print(
            name,
            json.dumps({key: result[key] for key in result if key != "last_output"}),
            flush=True,
        )
    # Training that `timeout` ended has done what was asked of it.
    endings = [part["exit_status"] for part in results.values() if isinstance(part, dict)]
    sys.exit(int(endings[0] != 0 or not {*endings} <= {0, 124}))


if __name__ == "__main__":
    main()
