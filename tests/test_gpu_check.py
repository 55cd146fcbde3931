import json
import subprocess
import sys

from experiments.benchmarks.gpu_check import ROOT
from experiments.benchmarks.time_to_score import first_at_target


def test_the_target_is_a_mean_of_twenty_games():
    games = [{"steps": 10 * n, "score": 21 if n > 5 else -21} for n in range(1, 40)]
    metrics = [{"steps": steps, "time/elapsed": steps / 100} for steps in (100, 200, 300, 400)]
    assert first_at_target(metrics, games) == {"steps": 300, "training_seconds": 3}
    assert first_at_target(metrics, games[:23]) is None


def test_the_check_runs_in_miniature(tmp_path):
    command = [sys.executable, "-m", "experiments.benchmarks.gpu_check", "--miniature"]
    subprocess.run([*command, "--out", tmp_path / "out.json"], cwd=ROOT, check=True)
    results = json.loads((tmp_path / "out.json").read_text())
    assert results["8 envs, graphs on"]["steps_per_second"] > 0
    assert results["pong"]["last"]["steps"] == 48
