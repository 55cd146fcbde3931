"""Checkpoints and snapshots: atomic, versioned, checksummed, and loadable with `weights_only`."""

import io
import logging
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

import torch

from atari_empi.errors import UserError
from atari_empi.runs import files, logs, migrations
from atari_empi.runs.folder import RunFolder

log = logging.getLogger(__name__)


class Saved(NamedTuple):
    path: Path
    state: dict[str, Any]

    @property
    def steps(self) -> int:
        return self.state["trainer"]["steps"]


def save(folder: RunFolder, trainer: dict[str, Any], envs: list[dict[str, Any]]) -> None:
    """Write checkpoint.pt, keeping the one before it in case this one is ever damaged."""
    data = _serialised({"trainer": trainer, "envs": envs, **logs.settle(folder)})
    files.write_atomically(folder.checkpoint_file, data, folder.previous_checkpoint_file)


def save_snapshot(folder: RunFolder, steps: int, network: dict[str, Any]) -> None:
    path = folder.snapshot_file(steps)
    path.parent.mkdir(exist_ok=True)
    files.write_atomically(path, _serialised({"trainer": {"steps": steps, "network": network}}))


def _serialised(state: dict[str, Any]) -> bytes:
    buffer = io.BytesIO()
    torch.save(_plain({"format_version": migrations.FORMAT_VERSION, **state}), buffer)
    return buffer.getvalue()


def _plain(state: Any, name: str = "") -> Any:
    """On the CPU, and of the types that load again: a checkpoint must never be found useless."""
    if isinstance(state, dict):
        return {_plain(key, name): _plain(state[key], f"{name}/{key}") for key in state}
    if isinstance(state, list | tuple):
        return (list if isinstance(state, list) else tuple)(_plain(each, name) for each in state)
    if isinstance(state, torch.Tensor):
        return state.cpu()
    if state is not None and type(state) not in (bool, int, float, str):
        raise UserError(
            f"a checkpoint holds tensors and plain Python values only, and {name[1:]} is a "
            f"{type(state).__module__}.{type(state).__name__}"
        )
    return state


def read(path: Path) -> Saved | None:
    """None if the file is missing or damaged."""
    try:
        data = path.read_bytes()
    except FileNotFoundError:
        return None
    try:
        state = torch.load(_verified(data), map_location="cpu", weights_only=True)
    except MemoryError:
        raise
    except Exception:  # a flipped bit can raise anything
        log.warning("%s is damaged", path)
        return None
    return Saved(path, migrations.upgrade_checkpoint(state, migrations.format_of(state, path)))


def _verified(data: bytes) -> io.BytesIO:
    """A new archive of the members that pass their checksums.

    `torch.load` checks none, and can read other bytes than zipfile does from a damaged directory.
    """
    verified = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(verified, "w") as new:
        for member in old.infolist():
            new.writestr(member.filename, old.read(member))
    verified.seek(0)
    return verified


def read_newest(folder: RunFolder) -> Saved | None:
    return read(folder.checkpoint_file) or read(folder.previous_checkpoint_file)
