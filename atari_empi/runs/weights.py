"""The network that `RUN` or `RUN@STEPS` names."""

import contextlib
from pathlib import Path
from typing import Any, NamedTuple

from atari_empi.errors import UserError
from atari_empi.runs import checkpoint
from atari_empi.runs.folder import RunFolder, locate


class Weights(NamedTuple):
    folder: RunFolder
    steps: int
    network: dict[str, Any]


def load_weights(run: Path | str) -> Weights:
    folder, steps = locate(run)
    batch_size = folder.manifest().config.batch_size
    saved = _newest(folder) if steps is None else _at(folder, steps + -steps % batch_size)
    return Weights(folder, saved.steps, saved.state["trainer"]["network"])


def _newest(folder: RunFolder) -> checkpoint.Saved:
    """Never an older network in place of the one that the run ended with."""
    status, saved = folder.status(), checkpoint.read_newest(folder)
    if saved is None:
        raise UserError(f"{folder.path} has no readable checkpoint")
    expected = status.saved_steps
    if saved.path != folder.checkpoint_file and status.state != "running":
        with contextlib.suppress(UserError):
            expected = max(expected, folder.last_metrics().get("steps", 0))
    if saved.steps < expected:
        raise UserError(
            f"{folder.checkpoint_file} is lost, damaged or older than the run's {expected:,} "
            f"steps. Train again to make it anew, or name the one from step {saved.steps:,} as "
            f"{folder.path}@{saved.steps}."
        )
    if saved.steps == 0:
        raise UserError(f"{folder.path} has no checkpoint but the untrained one, {folder.path}@0")
    return saved


def _at(folder: RunFolder, steps: int) -> checkpoint.Saved:
    kept = {*folder.snapshots()} - {steps}
    paths = (folder.snapshot_file(steps), folder.checkpoint_file, folder.previous_checkpoint_file)
    for saved in filter(None, map(checkpoint.read, paths)):
        if saved.steps == steps:
            return saved
        kept.add(saved.steps)
    nearest = sorted(sorted(kept, key=lambda each: abs(each - steps))[:5])
    raise UserError(
        f"{folder.path} has no readable snapshot at step {steps:,}; the nearest are: "
        f"{', '.join(map(str, nearest)) or 'none'}. --keep-every keeps more."
    )
