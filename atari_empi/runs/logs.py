"""Appending to metrics.jsonl and episodes.jsonl, and bringing them into line with a checkpoint."""

import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from atari_empi.errors import UserError
from atari_empi.runs import files
from atari_empi.runs.folder import RunFolder

# A checkpoint carries so many of each log's last lines, to mend one that has lost its end.
TAIL_LINES = 1000


class Repair(NamedTuple):
    """What makes one log end where a checkpoint remembers."""

    path: Path
    whole: bytes
    abandoned: bytes
    restores: bool

    def apply(self) -> None:
        if self.abandoned:
            _append(self.path.with_suffix(".abandoned.jsonl"), self.abandoned, durable=True)
        files.write_atomically(self.path, self.whole)


def _logs(folder: RunFolder) -> tuple[Path, Path]:
    return folder.metrics_file, folder.episodes_file


def _content(path: Path) -> bytes:
    return path.read_bytes() if path.exists() else b""


def _joined(lines: Iterable[bytes]) -> bytes:
    return b"".join(line + b"\n" for line in lines)


def _append(path: Path, data: bytes, durable: bool = False) -> None:
    with path.open("ab") as file:
        file.write(data)
        if durable:
            file.flush()
            os.fsync(file.fileno())


def append(path: Path, rows: Iterable[dict[str, Any]]) -> None:
    _append(path, "".join(json.dumps(row, allow_nan=False) + "\n" for row in rows).encode())


def are_empty(folder: RunFolder) -> bool:
    return not any(map(_content, _logs(folder)))


def settle(folder: RunFolder) -> dict[str, Any]:
    """Force the logs onto the disk, and return what a checkpoint remembers of them."""
    for path in _logs(folder):
        _append(path, b"", durable=True)
    lines = {path.name: _content(path).splitlines() for path in _logs(folder)}
    return {
        "log_lines": {name: len(each) for name, each in lines.items()},
        "log_tails": {name: _joined(each[-TAIL_LINES:]).decode() for name, each in lines.items()},
    }


def plan_repairs(folder: RunFolder, saved: Mapping[str, Any]) -> list[Repair]:
    """Writes nothing. Refuses a log that lacks more than the checkpoint can give back."""
    repairs = []
    for path in _logs(folder):
        count, content = saved["log_lines"][path.name], _content(path)
        tail = saved["log_tails"].get(path.name, "").encode().splitlines()
        lines, before_tail = content.splitlines(), count - len(tail)
        torn = [lines.pop()] if lines and not lines[-1].rstrip().endswith(b"}") else []
        missing = tail[len(lines) - before_tail :]
        fits = len(lines) >= before_tail and lines[before_tail:] + missing == tail
        if len(lines) < count and not fits:
            raise UserError(
                f"{path} has {len(lines):,} of the {count:,} lines that the checkpoint counted, "
                "and the run was left as it is. Restore that file, or start a new run from these "
                "weights with --init-from."
            )
        whole = _joined(lines[:count] + missing)
        if whole != content:
            repairs.append(Repair(path, whole, _joined(lines[count:] + torn), len(lines) < count))
    return repairs
