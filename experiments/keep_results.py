"""Copy finished runs without their checkpoints, small enough to commit and whole enough to report.

Usage: python -m experiments.keep_results RUNS DESTINATION
"""

import shutil
import sys
from pathlib import Path
from typing import Any

from atari_empi.analysis.records import METRICS
from atari_empi.runs import record
from atari_empi.runs.folder import RunFolder
from atari_empi.sweeps.overview import overview

KEPT = (*METRICS, "iteration", "score/games", "policy/entropy", "empi/halvings", "empi/accepted")


def rounded(value: Any) -> Any:
    return float(f"{value:.5g}") if isinstance(value, float) else value


def keep(source: RunFolder, target: RunFolder) -> None:
    target.path.mkdir(parents=True)
    for file in (source.config_file, source.status_file, source.episodes_file):
        shutil.copy(file, target.path)
    rows = ({k: rounded(v) for k, v in row.items() if k in KEPT} for row in source.metrics())
    record.append(target.metrics_file, rows)


if __name__ == "__main__":
    runs, destination = map(Path, sys.argv[1:])
    for run in overview(runs):
        if run.state == "finished" and not (destination / run.name).exists():
            keep(run.folder, RunFolder(destination / run.name))
            print(f"kept {run.name}")
