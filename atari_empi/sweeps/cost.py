"""Roughly how many hours and how much disk a sweep's remaining runs will take."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping
from statistics import median
from typing import NamedTuple

from atari_empi.runs.config import Config
from atari_empi.sweeps.standings import Standing

# The slowest of our algorithms in bf16 in docs/speed.md: the Nature CNN, on two CPU cores.
REFERENCE_STEPS_PER_SECOND = 514
# Measured: a line of metrics.jsonl, and the same row in W&B's offline file.
_RECORD_BYTES, _WANDB_BYTES = 1020, 2480
_MOST_ACTIONS = 18


class Cost(NamedTuple):
    hours: list[float]
    """What each run has left."""
    measured: int
    """How many of those go by the speed of this sweep's own runs."""
    disk_bytes: int


def rough_cost(to_train: Mapping[str, Config], standings: Iterable[Standing]) -> Cost:
    speeds, saved = defaultdict(list), {}
    for run in standings:
        if run.config and run.steps and run.state != "damaged":
            seconds = run.folder.last_metrics()["time/elapsed"]
            speeds[run.config.algo, run.config.network].append(run.steps / seconds)
            saved[run.name] = run.folder.status().saved_steps
    hours, measured, disk_bytes = [], 0, 0
    weight_bytes: dict[str, int] = {}
    for name, config in to_train.items():
        alike = speeds[config.algo, config.network]
        speed = median(alike or [REFERENCE_STEPS_PER_SECOND])
        hours.append(max(0, config.steps - saved.get(name, 0)) / speed / 3600)
        measured += bool(alike)
        disk_bytes += _disk_bytes(config, weight_bytes)
    return Cost(hours, measured, disk_bytes)


def _disk_bytes(config: Config, known: dict[str, int]) -> int:
    from atari_empi.runs.architecture import make_network

    key = json.dumps([config.network, config.trunk, config.groups])
    if key not in known:
        weights = make_network(config, _MOST_ACTIONS).state_dict().values()
        known[key] = sum(weight.nbytes for weight in weights)
    # Two checkpoints, each with the network, the one before it and Adam's two moments.
    copies = 2 * 4 + (config.steps // config.keep_every if config.keep_every else 0)
    row_bytes = _RECORD_BYTES + (config.wandb.mode != "disabled") * _WANDB_BYTES
    return copies * known[key] + config.steps // config.batch_size * row_bytes
