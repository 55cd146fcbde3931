"""The `wandb.*` settings."""

import os
from typing import Literal

from atari_empi.errors import UserError
from atari_empi.settings import Settings, Words

# The settings that say where a run goes, each with the variable that stands in for it.
DESTINATION = {"project": "WANDB_PROJECT", "entity": "WANDB_ENTITY", "group": "WANDB_RUN_GROUP"}
MAX_NAME_LENGTH = 128
_MAX_TAG_LENGTH = 64
_NOT_IN_ADDRESSES = "/\\#?%:"


class WandbSettings(Settings):
    """The Weights & Biases mirror. Unset values come from W&B's own variables."""

    mode: Literal["online", "offline", "disabled"] | None = None
    """By default WANDB_MODE, or else online if you are logged in and offline if not."""
    project: str | None = None
    """By default WANDB_PROJECT, or else atari-empi."""
    entity: str | None = None
    """The team or user that owns the project."""
    group: str | None = None
    """Groups runs in W&B; a sweep sets it to the name of its folder."""
    tags: Words = ()
    """Tags, separated by commas."""
    video: bool = False
    """Send a video of one game when training ends."""
    checkpoint: bool = False
    """Send the final checkpoint as an artifact."""


def check_names(settings: WandbSettings) -> None:
    """Refuse names that W&B would. This is no validator, as a stored run must open with one."""
    if (settings.mode or os.environ.get("WANDB_MODE")) == "disabled":
        return
    for key, variable in DESTINATION.items():
        given = getattr(settings, key)
        source, name = (
            (f"wandb.{key}", given) if given else (variable, os.environ.get(variable, ""))
        )
        if len(name) > MAX_NAME_LENGTH:
            raise UserError(f"{source}: W&B takes at most {MAX_NAME_LENGTH} characters")
        if key != "group" and set(name) & set(_NOT_IN_ADDRESSES):
            banned = " ".join(_NOT_IN_ADDRESSES)
            raise UserError(f"{source}: W&B takes no name with any of {banned}, got {name!r}")
    listed = os.environ.get("WANDB_TAGS")
    for source, tags in ("wandb.tags", settings.tags), ("WANDB_TAGS", listed and listed.split(",")):
        for tag in tags or ():
            if not 0 < len(tag) <= _MAX_TAG_LENGTH:
                raise UserError(f"{source}: a tag has 1 to {_MAX_TAG_LENGTH} characters: {tag!r}")
