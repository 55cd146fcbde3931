"""Whether some settings may start in a folder, continue what is there, or have nothing to do."""

from collections.abc import Mapping
from typing import Any

from atari_empi.errors import UserError
from atari_empi.runs import checkpoint
from atari_empi.runs.config import Config
from atari_empi.runs.folder import RunFolder
from atari_empi.runs.parsing import dotted_settings, make_config, spelled
from atari_empi.runs.provenance import differences


def config_for(folder: RunFolder, settings: Mapping[str, Any]) -> Config:
    """Validate `settings`, and refuse them unless they describe the run that `folder` holds."""
    if not folder.exists():
        config = make_config(settings)
        if folder.path.is_file():
            raise UserError(f"out: {folder.path} is a file, not a folder")
        for path in (folder.metrics_file, folder.episodes_file, folder.checkpoint_file):
            if path.exists():
                raise UserError(f"out: {path} exists without a config.json; choose another folder")
        return config

    stored = folder.manifest().config
    # The schedule is fixed at the first start, so that more steps extend the same run.
    settings = {"anneal_steps": stored.anneal_steps} | dotted_settings(settings)
    try:
        config = make_config(settings)
    except UserError as error:
        raise UserError(f"cannot continue {folder.path}: {error}") from error
    require_same_run(stored, config, f"{folder.path} holds a run")
    return config


def require_same_run(stored: Config, given: Config, subject: str) -> None:
    before, after = (
        {spelled(name): value for name, value in each.defining_settings().items()}
        for each in (stored, given)
    )
    if changes := differences(before, after):
        raise UserError(
            f"{subject} with other settings (stored -> given):\n  "
            + "\n  ".join(changes)
            + "\nGive the stored settings to continue it, or choose another folder."
        )


def is_finished(folder: RunFolder, config: Config) -> bool:
    return folder.has_reached(config.steps) and not checkpoint.is_damaged(folder.checkpoint_file)
