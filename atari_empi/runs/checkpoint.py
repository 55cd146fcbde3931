"""Checkpoints: atomic, versioned, checksummed, and loadable with `weights_only=True`."""

import io
import logging
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from atari_empi.errors import UserError
from atari_empi.lazy import torch
from atari_empi.runs import files, logs
from atari_empi.runs.folder import FORMAT_VERSION, RunFolder, check_format

log = logging.getLogger(__name__)


def save(folder: RunFolder, trainer: dict[str, Any], envs: list[dict[str, Any]]) -> None:
    """Write checkpoint.pt, keeping the one before it in case this one is ever damaged."""
    state = {
        "format_version": FORMAT_VERSION,
        "trainer": trainer,
        "envs": envs,
        "log_lines": logs.settle(folder),
    }
    buffer = io.BytesIO()
    torch.save(_on_cpu(state), buffer)
    files.write_atomically(
        folder.checkpoint_file, buffer.getvalue(), keep_old_as=folder.previous_checkpoint_file
    )


def _on_cpu(state: Any) -> Any:
    if isinstance(state, dict):
        return {key: _on_cpu(value) for key, value in state.items()}
    if isinstance(state, list):
        return [_on_cpu(value) for value in state]
    return state.cpu() if isinstance(state, torch.Tensor) else state


def is_damaged(path: Path) -> bool:
    """`torch.load` does not verify the archive's checksums, so flipped bits would get through."""
    if not path.exists():
        return False
    try:
        with zipfile.ZipFile(io.BytesIO(path.read_bytes())) as archive:
            return archive.testzip() is not None
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError):
        return True


def _readable(folder: RunFolder) -> Iterator[tuple[Path, dict[str, Any]]]:
    for path in (folder.checkpoint_file, folder.previous_checkpoint_file):
        if is_damaged(path):
            log.warning("%s is damaged", path)
        elif path.exists():
            state = torch.load(path, map_location="cpu", weights_only=True)
            check_format(state, path)
            yield path, state


def load_newest(folder: RunFolder) -> dict[str, Any]:
    for _, state in _readable(folder):
        return state
    raise UserError(f"{folder.path} has no readable checkpoint")


def load_for_resuming(folder: RunFolder) -> dict[str, Any] | None:
    """The newest checkpoint that the logs reach, with the logs wound back to it.

    Returns None for a run that has recorded nothing yet.
    """
    for path, state in _readable(folder):
        if not logs.covers(folder, state["log_lines"]):
            log.warning("the logs in %s are torn off before %s", folder.path, path.name)
            continue
        if path != folder.checkpoint_file and folder.checkpoint_file.exists():
            # Or the next save would keep the unusable file in place of the good one.
            folder.checkpoint_file.replace(folder.path / "checkpoint.unusable.pt")
        if logs.rewind(folder, state["log_lines"]):
            log.info("what was logged after %s will be done again", path.name)
        return state
    if any(logs.settle(folder).values()) or folder.previous_checkpoint_file.exists():
        raise UserError(
            f"{folder.path} has no checkpoint to continue from, and was left as it is. "
            "Restore its files, or train into another folder."
        )
    return None
