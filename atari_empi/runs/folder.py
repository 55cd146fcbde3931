"""The run folder, which is the record of a run. docs/runs.md describes its format."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, NamedTuple

from atari_empi.errors import UserError
from atari_empi.runs import files, lock, migrations
from atari_empi.runs.config import Config, flatten
from atari_empi.runs.parsing import stored_config
from atari_empi.settings import parse_count

# Any one of these makes a folder a run, so one that has lost the rest is still found.
RUN_MARKS = {"metrics.jsonl", "checkpoint.pt", "writer.lock"}
# What a run may write, and so what a new one must not find.
_OUR_FILES = (
    "config.json*",
    "status.json*",
    "metrics.*jsonl*",
    "episodes.*jsonl*",
    "evaluations.jsonl",
    "checkpoint.*pt*",
    "snapshots",
    "video.webm*",
)

State = Literal[
    "pending", "queued", "running", "stopped", "killed", "failed", "finished", "damaged"
]


class Manifest(NamedTuple):
    """What config.json holds."""

    config: Config
    wandb_id: str
    launches: list[dict[str, Any]]
    """The code, packages and hardware of each start, oldest first."""

    @property
    def first_release(self) -> tuple[int, ...]:
        """The version of this package that began the run, as numbers; empty if it is unknown."""
        packages = self.launches[0].get("packages", {}) if self.launches else {}
        return tuple(map(int, re.findall(r"\d+", packages.get("atari-empi", ""))))


class Status(NamedTuple):
    state: State
    saved_steps: int = 0
    error: str | None = None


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

    def require_vacant(self) -> None:
        """Refuse to start a run where it could overwrite something."""
        if self.path.is_file():
            raise UserError(f"out: {self.path} is a file, not a folder")
        # A start that died before its config.json leaves these two beside its lock.
        left_behind = ("config.json", "status.json") if self._lock_file.exists() else ()
        for path in (path for pattern in _OUR_FILES for path in sorted(self.path.glob(pattern))):
            if not path.name.startswith(left_behind):
                raise UserError(f"out: {path} exists without a config.json; choose another folder")

    def manifest(self) -> Manifest:
        if not self.exists():
            raise UserError(f"{self.path} is not a run folder: it has no config.json")
        stored = files.parse_object(self.config_file.read_bytes(), self.config_file)
        version = migrations.format_of(stored, self.config_file)
        try:
            settings = migrations.upgrade_settings(flatten(stored["settings"]), version)
            return Manifest(stored_config(settings), stored["wandb_id"], stored["launches"])
        except KeyError as error:
            raise UserError(f"{self.config_file} is damaged: it lacks {error}") from error
        except (UserError, AttributeError, TypeError) as error:
            raise UserError(f"{self.config_file} is damaged: {error}") from error

    def stored_format(self) -> int:
        stored = files.parse_object(self.config_file.read_bytes(), self.config_file)
        return migrations.format_of(stored, self.config_file)

    def write_manifest(self, manifest: Manifest) -> None:
        stored = {
            "format_version": migrations.FORMAT_VERSION,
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

    def snapshot_file(self, steps: int) -> Path:
        return self.path / "snapshots" / f"{steps}.pt"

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
        """Be the only writer."""
        with contextlib.ExitStack() as held:
            with self.writing():
                self.path.mkdir(parents=True, exist_ok=True)
                held.enter_context(lock.exclusive(self._lock_file))
            yield

    def is_locked(self) -> bool:
        return lock.is_held(self._lock_file)

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        """A block whose OSErrors can only come from this folder."""
        try:
            yield
        except OSError as error:
            raise UserError(
                f"cannot write to {self.path}: {error.strerror or error}. What was saved is "
                "intact; once that is mended, the same command continues from there."
            ) from error


def locate(run: Path | str) -> tuple[RunFolder, int | None]:
    """The folder and the step in `RUN@STEPS`. A folder's own name may have an @ in it."""
    path, at, steps = str(run).rpartition("@")
    if not at or RunFolder(run).path.exists() or not RunFolder(path).exists():
        return RunFolder(run), None
    try:
        return RunFolder(path), parse_count(steps)
    except ValueError as error:
        raise UserError(f"{run}: after the @, {error}") from None


def find_runs(root: Path) -> list[RunFolder]:
    """Every run folder at or below `root`."""
    return [RunFolder(path) for path, names in files.walk(root) if RUN_MARKS & names]
