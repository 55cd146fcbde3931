"""Weights & Biases, as a mirror of the run folder."""

import contextlib
import logging
import os
import secrets
from collections.abc import Iterator
from typing import Any

from atari_empi.errors import UserError
from atari_empi.runs.config import Config
from atari_empi.runs.folder import Manifest, RunFolder, State

log = logging.getLogger(__name__)

DEFAULT_PROJECT = "atari-empi"
INIT_SECONDS = 30
FINISH_SECONDS = 10


def choose_mode(requested: str | None = None) -> str:
    """The setting, else W&B's own, else online only for a user who is logged in. No traffic."""
    import wandb

    # W&B's crash reports would leave the machine even from an offline run.
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    mode = requested or os.environ.get("WANDB_MODE") or wandb.setup().settings.mode
    if mode in ("offline", "dryrun", "disabled"):
        return "disabled" if mode == "disabled" else "offline"
    return "online" if wandb.login(prompt=False, verify=False) else "offline"


def require_online() -> None:
    if choose_mode() != "online":
        raise UserError("W&B is offline: run `wandb login`, and unset WANDB_MODE for this command")


def with_destination(config: Config, stored: Config) -> Config:
    """Note where the run goes in W&B, so that a restart or `sync` in another shell follows it."""
    variables = {"project": "WANDB_PROJECT", "entity": "WANDB_ENTITY", "group": "WANDB_RUN_GROUP"}
    found = {
        name: getattr(config.wandb, name) or getattr(stored.wandb, name) or os.environ.get(variable)
        for name, variable in variables.items()
    }
    return config.model_copy(update={"wandb": config.wandb.model_copy(update=found)})


def new_wandb_id(folder: RunFolder) -> str:
    return os.environ.get("WANDB_RUN_ID") or secrets.token_hex(6)


def open_run(folder: RunFolder, manifest: Manifest, mode: str, **settings: Any) -> Any:
    """The one W&B run behind all of this folder's restarts."""
    import wandb

    config = manifest.config
    ours = {"silent": True, "console": "off", "init_timeout": INIT_SECONDS, **settings}
    unset = {key: value for key, value in ours.items() if f"WANDB_{key.upper()}" not in os.environ}
    run = wandb.init(
        id=manifest.wandb_id,
        resume="allow" if mode == "online" else None,
        mode=mode,  # type: ignore[arg-type]
        dir=os.environ.get("WANDB_DIR") or folder.path,
        name=os.environ.get("WANDB_NAME") or folder.path.resolve().name,
        project=config.wandb.project or os.environ.get("WANDB_PROJECT") or DEFAULT_PROJECT,
        entity=config.wandb.entity,
        group=config.wandb.group,
        tags=config.wandb.tags or None,
        config=config.used_settings(without=["wandb"]),
        allow_val_change=True,
        reinit="create_new",
        settings=wandb.Settings(**unset),
    )
    run.define_metric("steps")
    run.define_metric("*", step_metric="steps")
    return run


def catch_up(run: Any, folder: RunFolder) -> int:
    """Send an online run the iterations that the server lacks, and return how many there were."""
    on_server = run.summary.get("iteration", 0)
    missing = [metrics for metrics in folder.metrics() if metrics["iteration"] > on_server]
    for metrics in missing:
        run.log(metrics)
    return len(missing)


def send_results(run: Any, folder: RunFolder) -> None:
    """Send a finished run's video and checkpoint, where asked for, unless already there."""
    import wandb

    wanted, steps = folder.manifest().config.wandb, folder.status().saved_steps
    if not (wanted.video or wanted.checkpoint) or run.summary.get("results_at_steps") == steps:
        return
    if wanted.video and folder.video_file.exists():
        run.log({"steps": steps, "video": wandb.Video(str(folder.video_file), format="webm")})
    if wanted.checkpoint:
        run.log_artifact(str(folder.checkpoint_file), name=f"checkpoint-{run.id}", type="model")
    run.summary["results_at_steps"] = steps


class Mirror:
    """Follows a run as it trains. Whatever goes wrong in W&B is a warning, and ends the mirror."""

    def __init__(self, folder: RunFolder, manifest: Manifest) -> None:
        self.mode = "disabled"
        self._run: Any = None
        self._on_server = 0
        if "disabled" in (manifest.config.wandb.mode or os.environ.get("WANDB_MODE", "")):
            return
        with self._guard("connect"):
            self._open(folder, manifest, choose_mode(manifest.config.wandb.mode))

    def _open(self, folder: RunFolder, manifest: Manifest, mode: str) -> None:
        run = open_run(folder, manifest, mode, finish_timeout=FINISH_SECONDS)
        self._run, self.mode = run, mode
        if mode == "online":
            log.info("W&B: %s", run.url)
            # After a kill the server can be ahead of the checkpoint as well as behind it.
            self._on_server = run.summary.get("iteration", 0)
            catch_up(run, folder)

    def log(self, metrics: dict[str, Any]) -> None:
        if self.mode != "disabled" and metrics["iteration"] > self._on_server:
            with self._guard("log"):
                self._run.log(metrics)

    def send_results(self, folder: RunFolder) -> None:
        if self.mode != "disabled":
            with self._guard("send the results"):
                send_results(self._run, folder)

    def finish(self, state: State) -> None:
        if self._run is not None:
            with self._guard("finish"):
                self._run.finish(exit_code=int(state == "failed"))

    @contextlib.contextmanager
    def _guard(self, action: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.mode = "disabled"
            log.warning(
                "W&B could not %s (%s). The run folder has everything; `atari-empi sync` sends it.",
                action,
                str(error) or type(error).__name__,
            )
