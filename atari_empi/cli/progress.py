"""Training progress: a bar on a terminal, and plain lines anywhere else."""

import math
import sys
import time
from collections import deque
from datetime import timedelta
from typing import Any

from rich.progress import BarColumn, Progress, TextColumn

from atari_empi.cli.output import number

SECONDS_BETWEEN_LINES = 15


def duration(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


class TrainingProgress:
    def __init__(self, total_steps: int) -> None:
        self._total = total_steps
        self._speeds: deque[float] = deque(maxlen=20)
        self._printed_at = -math.inf
        self._bar = Progress(BarColumn(bar_width=None), TextColumn("{task.description}"))
        self._task = self._bar.add_task("", total=total_steps)

    def __call__(self, metrics: dict[str, Any]) -> None:
        steps = metrics["steps"]
        self._speeds.append(metrics["time/steps_per_second"])
        speed = sum(self._speeds) / len(self._speeds)
        line = (
            f"{steps:,} steps  score {number(metrics['score/mean100'])}  "
            f"95% worst case {number(metrics.get('bound/degradation_95'))}  "
            f"{speed:,.0f}/s  ETA {duration(max(0, self._total - steps) / speed)}"
        )
        if sys.stdout.isatty():
            self._bar.update(self._task, completed=steps, description=line)
            self._bar.start()
        elif time.monotonic() - self._printed_at >= SECONDS_BETWEEN_LINES:
            self._printed_at = time.monotonic()
            print(line, flush=True)

    def close(self) -> None:
        if self._bar.live.is_started:
            self._bar.stop()
