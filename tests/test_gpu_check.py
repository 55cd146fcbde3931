import json
import os
import re
import subprocess
import sysconfig
import venv
from pathlib import Path

from experiments.benchmarks import gpu_check
from experiments.benchmarks.time_to_score import first_at_target


def test_the_target_is_a_mean_of_twenty_games():
    games = [{"steps": 10 * n, "score": 21 if n > 5 else -21} for n in range(1, 40)]
    metrics = [{"steps": steps, "time/elapsed": steps / 100} for steps in (100, 200, 300, 400)]
    assert first_at_target(metrics, games) == {"steps": 300, "training_seconds": 3}
    assert first_at_target(metrics, games[:23]) is None


def test_the_check_runs_in_miniature_with_neither_the_package_nor_wandb_installed(tmp_path):
    (others := tmp_path / "site").mkdir()
    for path in Path(sysconfig.get_path("purelib")).iterdir():
        if not re.match("_?atari_empi|wandb", path.name):
            (others / path.name).symlink_to(path)
    venv.create(tmp_path / "bare", symlinks=True)
    python = tmp_path / "bare/bin/python"
    subprocess.run(
        [python, "-m", gpu_check.__name__, "--miniature", "--out", tmp_path / "out.json"],
        cwd=gpu_check.ROOT,
        env=os.environ | {"PYTHONPATH": str(others)},
        check=True,
    )
    results = json.loads((tmp_path / "out.json").read_text())
    assert results["8 envs, graphs on"]["steps_per_second"] > 0
    assert results["pong"]["last"]["steps"] == 48
