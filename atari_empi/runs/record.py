"""Appending to metrics.jsonl and episodes.jsonl, and winding them back to a checkpoint."""

import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from atari_empi.runs.folder import RunFolder


def _logs(folder: RunFolder) -> tuple[Path, Path]:
    return folder.metrics_file, folder.episodes_file


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def append(path: Path, rows: Iterable[dict[str, Any]]) -> None:
    with path.open("a", encoding="utf-8") as file:
        file.write("".join(json.dumps(row, allow_nan=False) + "\n" for row in rows))


def settle(folder: RunFolder) -> dict[str, int]:
    """Force the logs onto the disk, and return the sizes for a checkpoint to remember."""
    for path in _logs(folder):
        with path.open("ab") as file:
            os.fsync(file.fileno())
    return {path.name: _size(path) for path in _logs(folder)}


def covers(folder: RunFolder, sizes: dict[str, int]) -> bool:
    """Whether the logs still hold all that they held at `sizes`."""
    return all(_size(path) >= sizes[path.name] for path in _logs(folder))


def rewind(folder: RunFolder, sizes: dict[str, int]) -> bool:
    """Drop what was logged after `sizes`, a torn line included. Returns whether there was any."""
    ahead = [path for path in _logs(folder) if _size(path) > sizes[path.name]]
    for path in ahead:
        os.truncate(path, sizes[path.name])
    return bool(ahead)
