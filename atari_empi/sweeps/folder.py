"""A sweep's folder: one folder for each run, beside planned/, logs/ and slurm/."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from atari_empi.runs import files
from atari_empi.runs.folder import RunFolder
from atari_empi.runs.parsing import spelled


class SweepFolder:
    def __init__(self, path: Path) -> None:
        self.path = path.expanduser().resolve()
        self.planned = self.path / "planned"
        self.logs = self.path / "logs"
        self.slurm = self.path / "slurm"

    def run(self, name: str) -> RunFolder:
        return RunFolder(self.path / name)

    def settings_file(self, name: str) -> Path:
        return self.planned / f"{name}.toml"

    def write_plan(self, runs: Mapping[str, Mapping[str, Any]]) -> None:
        """Store each run's settings, which a job reads in place of the experiment file."""
        self.planned.mkdir(parents=True, exist_ok=True)
        for name, given in runs.items():
            settings = {"wandb.group": self.path.name, **given}
            # JSON's strings, numbers, booleans and lists are TOML's too.
            text = "".join(
                f"{spelled(key)} = {json.dumps(value, ensure_ascii=False)}\n"
                for key, value in settings.items()
            )
            files.write_atomically(self.settings_file(name), text.encode())
