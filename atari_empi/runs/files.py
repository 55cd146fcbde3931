"""Files that survive a kill at any moment."""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic_core import from_json

from atari_empi.errors import UserError

# A sweep's copy of the code, whose data files are nobody's results.
FROZEN_CODE = "frozen-code"
_TAIL_BYTES = 2**15


def write_atomically(path: Path, data: bytes, keep_old_as: Path | None = None) -> None:
    """Write beside `path`, then rename, so that readers only ever see a whole file."""
    partial = path.with_name(f"{path.name}.partial")
    try:
        with partial.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        if keep_old_as and path.exists():
            path.replace(keep_old_as)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_json(path: Path, value: Any) -> None:
    write_atomically(path, (json.dumps(value, indent=2, allow_nan=False) + "\n").encode())


def parse_object(text: bytes, where: object) -> dict[str, Any]:
    try:
        value = from_json(text)  # twice as fast as json.loads, which a large report needs
    except ValueError as error:
        raise UserError(f"{where} is damaged: {error}") from error
    if not isinstance(value, dict):
        raise UserError(f"{where} is damaged: it is not a JSON object")
    return value


def read_lines(path: Path) -> Iterator[dict[str, Any]]:
    """The objects of a JSON Lines file, without a last line that is torn or still being written."""
    if not path.exists():
        return
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            if line.endswith(b"\n"):
                yield parse_object(line, f"line {number} of {path}")


def walk(root: Path) -> Iterator[tuple[Path, set[str]]]:
    """Each folder at or below `root` once, with the names in it. Symbolic links are followed."""
    if not root.is_dir():
        raise UserError(f"{root} is not a folder")
    seen = set()
    for parent, folders, names in os.walk(root, followlinks=True):
        if (real := os.path.realpath(parent)) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted({*folders} - {FROZEN_CODE})
        yield Path(parent), {*folders, *names}


def _tail(path: Path) -> bytes:
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - _TAIL_BYTES))
        return file.read()


def read_last_line(path: Path) -> dict[str, Any]:
    """The last whole object of a JSON Lines file, or an empty one."""
    lines = _tail(path).split(b"\n")[:-1] if path.exists() else []
    return parse_object(lines[-1], f"the last line of {path}") if lines else {}


def last_text_line(path: Path) -> str:
    """The end of a log, which is where a program says why it died."""
    return _tail(path).decode(errors="replace").strip().rpartition("\n")[2]
