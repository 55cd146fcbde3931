"""Whether anything may be sent to W&B."""

import os

from atari_empi.errors import UserError
from atari_empi.runs.folder import Manifest


def choose_mode(requested: str | None = None) -> str:
    """The setting, else W&B's own, else online only for a user who is logged in. No traffic."""
    mode = requested or os.environ.get("WANDB_MODE")
    if mode == "disabled":
        return mode
    import wandb

    # W&B's crash reports would leave the machine even from an offline run.
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    mode = mode or wandb.setup().settings.mode
    if mode in ("offline", "dryrun", "disabled"):
        return "disabled" if mode == "disabled" else "offline"
    return "online" if wandb.login(prompt=False, verify=False) else "offline"


def require_online() -> None:
    if choose_mode() != "online":
        raise UserError("W&B is offline: run `wandb login`, and unset WANDB_MODE for this command")


def last_mode(manifest: Manifest) -> str | None:
    modes = [launch["wandb_mode"] for launch in manifest.launches if "wandb_mode" in launch]
    return modes[-1] if modes else None


def is_withheld(manifest: Manifest) -> bool:
    """Once W&B was disabled for a run, by whatever means, only its own setting turns it on."""
    return (manifest.config.wandb.mode or last_mode(manifest)) == "disabled"
