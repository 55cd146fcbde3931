"""From where a run continues, and what its folder needs first."""

import itertools
import logging
from pathlib import Path
from typing import NamedTuple

from atari_empi.errors import UserError
from atari_empi.runs import checkpoint, logs
from atari_empi.runs.folder import RunFolder

log = logging.getLogger(__name__)


class Recovery(NamedTuple):
    folder: RunFolder
    saved: checkpoint.Saved
    repairs: list[logs.Repair]

    def apply(self) -> None:
        newest = self.folder.checkpoint_file
        if self.saved.path != newest and newest.exists():
            # Or the next save would keep the damaged file in place of the good one.
            _set_aside(newest, "unusable")
        for steps in self.folder.snapshots():
            if steps > self.saved.steps:
                _set_aside(self.folder.snapshot_file(steps), "abandoned")
        for repair in self.repairs:
            repair.apply()
        if any(repair.abandoned for repair in self.repairs):
            log.info("what was logged after %s will be done again", self.saved.path.name)
        if any(repair.restores for repair in self.repairs):
            log.info("the logs were mended from %s", self.saved.path.name)


def _set_aside(path: Path, word: str) -> None:
    names = (path.with_suffix(f".{word}{number or ''}.pt") for number in itertools.count())
    path.rename(next(name for name in names if not name.exists()))


def has_checkpoint_files(folder: RunFolder) -> bool:
    return folder.checkpoint_file.exists() or folder.previous_checkpoint_file.exists()


def plan_recovery(folder: RunFolder) -> Recovery | None:
    """Writes nothing. None for a run that has recorded nothing yet."""
    if saved := checkpoint.read_newest(folder):
        return Recovery(folder, saved, logs.plan_repairs(folder, saved.state))
    if has_checkpoint_files(folder) or not logs.are_empty(folder):
        raise UserError(
            f"{folder.path} has no checkpoint to continue from, and was left as it is. "
            "Restore its files, or train into another folder."
        )
    return None


def is_finished(folder: RunFolder, steps: int) -> bool:
    """Whether the run has reached `steps` and lacks nothing that starting it again would mend."""
    if not folder.has_reached(steps):
        return False
    if not has_checkpoint_files(folder):  # an archived run
        return True
    recovery = plan_recovery(folder)
    assert recovery is not None
    return recovery.saved.steps >= steps and not any(each.restores for each in recovery.repairs)
