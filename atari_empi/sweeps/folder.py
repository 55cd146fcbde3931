"""A sweep's folder: one folder for each run, beside planned/, logs/ and slurm/."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from atari_empi.errors import UserError
from atari_empi.runs import files, restart
from atari_empi.runs.config import Config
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

    def unfinished(self, runs: Mapping[str, Mapping[str, Any]]) -> dict[str, Config]:
        """The runs with work left. Refuses them all if one clashes with what its folder holds."""
        if self.path.is_file():
            raise UserError(f"out: {self.path} is a file, not a folder")
        configs = {name: restart.config_for(self.run(name), each) for name, each in runs.items()}
        return {
            name: config
            for name, config in configs.items()
            if not restart.is_finished(self.run(name), config)
        }

    def write_plan(self, runs: Mapping[str, Mapping[str, Any]]) -> None:
        """Freeze each run's settings, so that editing the experiment cannot change a queued job."""
        self.planned.mkdir(parents=True, exist_ok=True)
        for name, given in runs.items():
            settings = {"wandb.group": self.path.name, **given}
            # JSON's strings, numbers, booleans and lists are TOML's too.
            text = "".join(
                f"{spelled(key)} = {json.dumps(value, ensure_ascii=False)}\n"
                for key, value in settings.items()
            )
            files.write_atomically(self.settings_file(name), text.encode())


def find_sweeps(root: Path) -> list[SweepFolder]:
    return [SweepFolder(path.parent) for path in sorted(root.rglob("planned")) if path.is_dir()]
