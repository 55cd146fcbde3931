"""The run folder, which is the record of a run. docs/runs.md describes its format."""

import contextlib
import fcntl
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic import ValidationError

from atari_empi.errors import UserError
from atari_empi.runs import files
from atari_empi.runs.config import Config
from atari_empi.runs.parsing import describe

FORMAT_VERSION = 1
# Any one of these makes a folder a run, so one that has lost the rest is still found.
RUN_MARKS = {"metrics.jsonl", "checkpoint.pt", "writer.lock"}
_LOCK_PATIENCE_SECONDS = 1.0

State = Literal[
    "pending", "queued", "running", "stopped", "killed", "failed", "finished", "damaged"
]


class Manifest(NamedTuple):
    """What config.json holds."""

    config: Config
    wandb_id: str
    launches: list[dict[str, Any]]
    """The code, packages and hardware of each start, oldest first."""


class Status(NamedTuple):
    state: State
    saved_steps: int = 0
    error: str | None = None


def check_format(stored: dict[str, Any], path: Path) -> None:
    version = stored.get("format_version")
    if not isinstance(version, int):
        raise UserError(f"{path} was not written by atari-empi")
    if version > FORMAT_VERSION:
        raise UserError(f"{path} has format {version}; upgrade atari-empi to open it")


class RunFolder:
    """Reads a run's files, none of which needs PyTorch but the checkpoints."""

    def __init__(self, path: Path | str) -> None:
        self.path = Path(path).expanduser()
        self.config_file = self.path / "config.json"
        self.status_file = self.path / "status.json"
        self.metrics_file = self.path / "metrics.jsonl"
        self.episodes_file = self.path / "episodes.jsonl"
        self.checkpoint_file = self.path / "checkpoint.pt"
        self.previous_checkpoint_file = self.path / "checkpoint.previous.pt"
        self.video_file = self.path / "video.webm"
        self._lock_file = self.path / "writer.lock"

    def exists(self) -> bool:
        return self.config_file.exists()

    def manifest(self) -> Manifest:
        if not self.exists():
            raise UserError(f"{self.path} is not a run folder: it has no config.json")
        stored = files.parse_object(self.config_file.read_bytes(), self.config_file)
        check_format(stored, self.config_file)
        try:
            config = Config.model_validate(stored["settings"])
            return Manifest(config, stored["wandb_id"], stored["launches"])
        except KeyError as error:
            raise UserError(f"{self.config_file} is damaged: it lacks {error}") from error
        except ValidationError as error:
            raise UserError(f"{self.config_file} is damaged: {describe(error)}") from error

    def write_manifest(self, manifest: Manifest) -> None:
        stored = {
            "format_version": FORMAT_VERSION,
            "settings": manifest.config.used_settings(),
            "wandb_id": manifest.wandb_id,
            "launches": manifest.launches,
        }
        files.write_json(self.config_file, stored)

    def metrics(self) -> Iterator[dict[str, Any]]:
        """One dictionary for each iteration."""
        return files.read_lines(self.metrics_file)

    def episodes(self) -> Iterator[dict[str, Any]]:
        """One dictionary for each finished game."""
        return files.read_lines(self.episodes_file)

    def snapshots(self) -> list[int]:
        """The steps at which the network was kept, each of which `RUN@STEPS` names."""
        kept = self.path.glob("snapshots/*.pt")
        return sorted(int(path.stem) for path in kept if path.stem.isdecimal())

    def last_metrics(self) -> dict[str, Any]:
        return files.read_last_line(self.metrics_file)

    def status(self) -> Status:
        running = self.is_locked()
        try:
            status = Status(**files.parse_object(self.status_file.read_bytes(), self.status_file))
        except (FileNotFoundError, UserError, TypeError):
            # The file only sums up the others, and the next start writes it again.
            status = Status("stopped" if self.metrics_file.exists() else "pending")
        if running:
            return Status("running", status.saved_steps)
        return status._replace(state="killed") if status.state == "running" else status

    def write_status(self, status: Status) -> None:
        files.write_json(self.status_file, status._asdict())

    def has_reached(self, steps: int) -> bool:
        """Whether both the checkpoint and the record have got to `steps`."""
        return self.status().saved_steps >= steps and self.last_metrics().get("steps", 0) >= steps

    @contextlib.contextmanager
    def lock(self) -> Iterator[None]:
        """Be the only writer. The system frees the lock however this process ends."""
        self.path.mkdir(parents=True, exist_ok=True)
        with self._lock_file.open("a") as file:
            # `is_locked` holds the lock for an instant, which must not turn a writer away.
            deadline = time.monotonic() + _LOCK_PATIENCE_SECONDS
            while not _try_lock(file.fileno(), fcntl.LOCK_EX):
                if time.monotonic() > deadline:
                    raise UserError(f"{self.path} is being written by another process")
                time.sleep(0.05)
            yield

    def is_locked(self) -> bool:
        if not self._lock_file.exists():
            return False
        with self._lock_file.open() as file:
            return not _try_lock(file.fileno(), fcntl.LOCK_SH)


def _try_lock(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def find_runs(root: Path) -> list[RunFolder]:
    """Every run folder at or below `root`."""
    return [RunFolder(path) for path, names in files.walk(root) if RUN_MARKS & names]
