"""The `wandb.*` settings."""

from typing import Literal

from atari_empi.settings import Settings, Words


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
