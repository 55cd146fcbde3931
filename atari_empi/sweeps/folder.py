"""A sweep's folder: one folder for each run, beside planned/, frozen-code/, logs/ and slurm/."""

import contextlib
import json
import secrets
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

from atari_empi.runs import files, lock, migrations
from atari_empi.runs.folder import RunFolder
from atari_empi.runs.parsing import dotted_settings, spelled
from atari_empi.runs.toml import read_toml
from atari_empi.tracking.settings import MAX_NAME_LENGTH


class SweepFolder:
    def __init__(self, path: Path) -> None:
        self.path = path.expanduser().resolve()
        self.planned = self.path / "planned"
        self.code = self.path / files.FROZEN_CODE
        self.logs = self.path / "logs"
        self.slurm = self.path / "slurm"

    def run(self, name: str) -> RunFolder:
        return RunFolder(self.path / name)

    def settings_file(self, name: str) -> Path:
        return self.planned / f"{name}.toml"

    def newest_copy(self) -> int:
        """The number of the code's newest copy. A sweep that was planned in format 1 has none."""
        names = (path.name for path in self.code.glob("*"))
        return max((int(name) for name in names if name.isdecimal()), default=0)

    def failure_file(self, name: str) -> Path:
        """Why the run's last process ended, where it left no word in the run's own folder."""
        return self.logs / f"{name}.failure"

    def plan_of(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        given = {name: value for name, value in settings.items() if value is not None}
        return {"wandb.group": self.path.name[:MAX_NAME_LENGTH], **given}

    def write_plan(self, runs: Mapping[str, Mapping[str, Any]]) -> None:
        """Store each run's dotted settings, which a job reads in place of the experiment file."""
        self.planned.mkdir(parents=True, exist_ok=True)
        for name, settings in runs.items():
            plan = {"format_version": migrations.PLAN_VERSION, **self.plan_of(settings)}
            # JSON's strings, numbers, booleans and lists are TOML's too.
            text = "".join(
                f"{spelled(key)} = {json.dumps(value, ensure_ascii=False)}\n"
                for key, value in plan.items()
            )
            files.write_atomically(self.settings_file(name), text.encode())

    def read_plan(self, name: str) -> dict[str, Any]:
        """Dotted settings, in today's format. No plug-in is imported."""
        tables = read_toml(file := self.settings_file(name))
        version = migrations.format_of({"format_version": tables.pop("format-version", 1)}, file)
        return migrations.upgrade_plan(dotted_settings(tables), version)

    @contextlib.contextmanager
    def planning(self) -> Iterator[None]:
        """Be the only one who changes the plan, the code or the queue."""
        self.planned.mkdir(parents=True, exist_ok=True)
        with lock.exclusive(self.planned / "planning.lock"):
            yield

    @contextlib.contextmanager
    def claim(self, names: Collection[str]) -> Iterator[None]:
        """Mark runs as waiting for this process, as the queue does for SLURM's."""
        claim = self.planned / f"{secrets.token_hex(6)}.claim"
        claim.write_text("\n".join(names), encoding="utf-8")
        try:
            with lock.exclusive(claim):
                yield
        finally:
            claim.unlink(missing_ok=True)

    def claimed(self) -> set[str]:
        names: set[str] = set()
        for claim in filter(lock.is_held, self.planned.glob("*.claim")):
            with contextlib.suppress(FileNotFoundError):
                names.update(claim.read_text(encoding="utf-8").splitlines())
        return names
