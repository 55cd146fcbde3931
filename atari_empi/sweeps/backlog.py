"""Which of an experiment's runs still need training."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from atari_empi.errors import UserError
from atari_empi.runs import restart
from atari_empi.runs.config import Config
from atari_empi.runs.parsing import make_config
from atari_empi.runs.toml import read_toml
from atari_empi.sweeps.folder import SweepFolder


class Backlog(NamedTuple):
    states: dict[str, str]
    to_train: dict[str, Config]


def find_backlog(
    sweep: SweepFolder, runs: Mapping[str, Mapping[str, Any]], queued: Collection[str] = ()
) -> Backlog:
    """Refuses all the runs if one clashes with what its folder holds or its job will train."""
    if sweep.path.is_file():
        raise UserError(f"out: {sweep.path} is a file, not a folder")
    found = Backlog({}, {})
    for name, settings in runs.items():
        folder = sweep.run(name)
        config = restart.config_for(folder, settings)
        if name in queued and not folder.exists():
            planned = make_config(read_toml(sweep.settings_file(name)))
            restart.require_same_run(planned, config, f"{folder.path} is queued")
        if folder.has_reached(config.steps):
            found.states[name] = "finished"
        elif name in queued or folder.is_locked():
            found.states[name] = "queued or running"
        else:
            found.states[name] = "to train"
            found.to_train[name] = config
    return found
