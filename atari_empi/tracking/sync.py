"""Uploading run folders to W&B from a machine that has a network."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from atari_empi.errors import UserError
from atari_empi.runs.folder import RunFolder, find_runs
from atari_empi.tracking import mirror

UPLOAD_SECONDS = 600


class Synced(NamedTuple):
    folder: RunFolder
    message: str
    failed: bool = False


def sync(root: Path) -> Iterator[Synced]:
    """Bring W&B up to date with every run below `root`.

    The rows come from metrics.jsonl, not from W&B's offline files, which lose their end to a kill.
    Only what the server lacks is sent, so this is safe to repeat.
    """
    folders = [folder for folder in find_runs(root) if folder.metrics_file.exists()]
    if not folders:
        raise UserError(f"there are no runs in {root}")
    mirror.require_online()
    for folder in folders:
        try:
            yield Synced(folder, _sync_run(folder))
        except Exception as error:  # one bad run must not hold up the rest
            yield Synced(folder, str(error) or type(error).__name__, failed=True)


def _sync_run(folder: RunFolder) -> str:
    manifest = folder.manifest()
    if manifest.config.wandb.mode == "disabled":
        return "skipped: its wandb.mode is disabled"
    if folder.is_locked() and manifest.launches[-1].get("wandb_mode") == "online":
        return "skipped: it is training online"
    with mirror.open_run(
        folder,
        manifest,
        "online",
        finish_timeout=UPLOAD_SECONDS,
        finish_timeout_raises=True,
        # This machine's load and hardware are not the run's.
        x_disable_stats=True,
        x_disable_meta=True,
    ) as run:
        sent = mirror.catch_up(run, folder)
        if folder.status().state == "finished":
            mirror.send_results(run, folder)
    return f"sent {sent:,} iterations" if sent else "up to date"
