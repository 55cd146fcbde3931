"""Appending to metrics.jsonl and episodes.jsonl, and winding them back to a checkpoint."""

import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from atari_empi.runs.folder import RunFolder


def _logs(folder: RunFolder) -> tuple[Path, Path]:
    return folder.metrics_file, folder.episodes_file


def _whole_lines(path: Path) -> list[bytes]:
    return path.read_bytes().split(b"\n")[:-1] if path.exists() else []


def append(path: Path, rows: Iterable[dict[str, Any]]) -> None:
    with path.open("a", encoding="utf-8") as file:
        file.write("".join(json.dumps(row, allow_nan=False) + "\n" for row in rows))


def settle(folder: RunFolder) -> dict[str, int]:
    """Force the logs onto the disk, and count their lines for a checkpoint to remember."""
    for path in _logs(folder):
        with path.open("ab") as file:
            os.fsync(file.fileno())
    return {path.name: len(_whole_lines(path)) for path in _logs(folder)}


def covers(folder: RunFolder, counts: dict[str, int]) -> bool:
    """Whether the logs still hold all the lines that were counted."""
    return all(len(_whole_lines(path)) >= counts[path.name] for path in _logs(folder))


def rewind(folder: RunFolder, counts: dict[str, int]) -> bool:
    """Drop what was logged after `counts`, a torn line included. Returns whether there was any."""
    dropped = False
    for path in _logs(folder):
        size = sum(len(line) + 1 for line in _whole_lines(path)[: counts[path.name]])
        if path.exists() and path.stat().st_size > size:
            os.truncate(path, size)
            dropped = True
    return dropped
