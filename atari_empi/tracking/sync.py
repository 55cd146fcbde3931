"""Uploading run folders to W&B from a machine that has a network."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from atari_empi.errors import UserError
from atari_empi.runs.folder import Manifest, RunFolder, find_runs
from atari_empi.tracking import consent
from atari_empi.tracking.mirror import random_id, with_wandb
from atari_empi.tracking.remote import RemoteRun
from atari_empi.tracking.settings import check_names

UPLOAD_SECONDS = 600


class Synced(NamedTuple):
    folder: RunFolder
    message: str
    failed: bool = False


class _NeedsNewId(Exception):
    """W&B neither replaces rows nor takes back the id of a deleted run."""


def sync(
    root: Path, corrections: dict[str, Any] | None = None, resend: bool = False
) -> Iterator[Synced]:
    """Bring W&B up to date with every run below `root`.

    The rows come from metrics.jsonl, not from W&B's offline files, which lose their end to a kill.
    Only what the server lacks is sent, so this is safe to repeat. `corrections` are `wandb.*`
    settings to store first. With `resend`, a run that cannot be brought up to date gets a new id.
    """
    folders = [folder for folder in find_runs(root) if folder.metrics_file.exists()]
    if not folders:
        raise UserError(f"there are no runs in {root}")
    if len(folders) > 1 and os.environ.get("WANDB_NAME"):
        raise UserError(f"WANDB_NAME would give all {len(folders)} runs one name; unset it")
    consent.require_online()
    for folder in folders:
        try:
            yield Synced(folder, _sync_run(folder, corrections or {}, resend))
        except _NeedsNewId as error:
            yield Synced(folder, f"{error}; --resend sends it under a new id", failed=True)
        except Exception as error:  # one bad run must not hold up the rest
            yield Synced(folder, str(error) or type(error).__name__, failed=True)


def _sync_run(folder: RunFolder, corrections: dict[str, Any], resend: bool) -> str:
    if corrections:
        with folder.lock():
            manifest = folder.manifest()
            folder.write_manifest(
                manifest._replace(config=with_wandb(manifest.config, corrections))
            )
    manifest = folder.manifest()
    if consent.is_withheld(manifest):
        return "skipped: W&B was disabled for it; --wandb.mode online sends it"
    if folder.is_locked() and consent.last_mode(manifest) == "online":
        return "skipped: it is training online"
    try:
        check_names(manifest.config.wandb)
    except UserError as error:
        raise UserError(f"{error}. Correct it with sync's flag of that name") from None
    try:
        return _upload(folder, _open(folder, manifest, folder.is_locked()), resend)
    except _NeedsNewId:
        if not resend:
            raise
    with folder.lock():
        renewed = folder.manifest()._replace(wandb_id=random_id())
        # The old id is kept unless W&B takes the new one.
        remote = _open(folder, renewed, training=False)
        folder.write_manifest(renewed)
    return f"{_upload(folder, remote)} as {renewed.wandb_id}, in place of {manifest.wandb_id}"


def _open(folder: RunFolder, manifest: Manifest, training: bool) -> RemoteRun:
    from wandb.errors import CommError

    try:
        return RemoteRun(
            folder,
            manifest,
            "online",
            UPLOAD_SECONDS,
            # This machine's load and hardware are not the run's.
            x_disable_stats=True,
            x_disable_meta=True,
            x_update_finish_state=not training,
        )
    except CommError as error:
        raise _NeedsNewId(f"W&B did not open it ({error}). If it was deleted there") from error


def _upload(folder: RunFolder, remote: RemoteRun, resend: bool = False) -> str:
    # The state is read first, so that a run is never called finished without its last rows.
    state, iterations = folder.status().state, 0
    try:
        for metrics in folder.metrics():
            if not remote.strayed:
                remote.send(metrics)
            iterations = metrics["iteration"]
        if remote.strayed or (state == "finished" and remote.iterations > iterations):
            if resend:
                remote.tag("superseded")
            raise _NeedsNewId("W&B holds rows that the folder does not")
        results = state == "finished" and remote.send_results()
    finally:
        remote.finish(state)
    missing = iterations - remote.iterations
    if missing < 0:
        return f"W&B is {-missing:,} iterations ahead, until the run has trained them again"
    sent = [f"{missing:,} iterations"] * bool(missing) + ["the results"] * results
    return f"sent {' and '.join(sent)}" if sent else "up to date"
