"""The one W&B run behind all of a folder's restarts."""

import contextlib
import json
import math
import os
import re
from collections.abc import Iterator, Mapping
from typing import Any

from atari_empi.runs import files
from atari_empi.runs.folder import Manifest, RunFolder, State

DEFAULT_PROJECT = "atari-empi"
INIT_SECONDS = 30

# W&B shows any other code as failed. 255 is the one that it gives to Ctrl-C itself.
_EXIT_CODES = {"finished": 0, "stopped": 255, "killed": 255}
_STRAYED = "has_abandoned_rows"


class RemoteRun:
    """Rows in W&B can be added, but never replaced."""

    def __init__(
        self, folder: RunFolder, manifest: Manifest, mode: str, patience: float, **settings: Any
    ) -> None:
        """`patience` is the seconds that an upload may take."""
        self._folder, self._manifest = folder, manifest
        self._online, self._patience = mode == "online", patience
        self._receipt_file = folder.path / "wandb" / "results-sent.json"
        self._receipt: dict[str, Any] | None = None
        settings |= {"finish_timeout": patience, "finish_timeout_raises": True}
        self._run = _open(folder, manifest, mode, settings)
        self._last_row = dict(self._run.summary) if self._online else {}
        self.iterations = self._last_row.get("iteration", 0)
        """How many the server had at the start. After a kill it can be ahead of the folder."""
        self.strayed = bool(self._last_row.get(_STRAYED))
        """Whether the server holds rows that are not the folder's."""

    @property
    def url(self) -> str:
        return self._run.url

    def send(self, metrics: dict[str, Any]) -> None:
        if metrics["iteration"] > self.iterations:
            self._run.log(metrics)
        elif metrics["iteration"] == self.iterations and not _agrees(metrics, self._last_row):
            # Kept on the server, as later rows will hide the last one that differs.
            self.strayed = self._run.summary[_STRAYED] = True

    def send_results(self) -> bool:
        """Send a finished run's video and checkpoint, where asked for and not yet there."""
        import wandb

        folder, wanted = self._folder, self._manifest.config.wandb
        video = wanted.video and folder.video_file.exists()
        checkpoint = wanted.checkpoint and folder.checkpoint_file.exists()
        steps = folder.status().saved_steps
        receipt = {"run": self._run.path, "steps": steps, "video": video, "checkpoint": checkpoint}
        if not (video or checkpoint) or receipt == self._stored_receipt():
            return False
        if video:
            film = wandb.Video(str(folder.video_file), format="webm")
            self._run.log({"steps": steps, "video": film})
        if checkpoint:
            name = re.sub(r"[^A-Za-z0-9_.-]", "-", f"checkpoint-{self._run.id}")
            artifact = self._run.log_artifact(str(folder.checkpoint_file), name=name, type="model")
            if self._online:
                # `finish` raises no error for an upload that the server turned down.
                artifact.wait(timeout=self._patience)
        self._receipt = receipt if self._online else None
        return True

    def _stored_receipt(self) -> Any:
        with contextlib.suppress(OSError, ValueError):
            return json.loads(self._receipt_file.read_bytes())

    def show(self, state: State) -> None:
        self._run.summary["state"] = state

    def tag(self, word: str) -> None:
        self._run.tags = (*(self._run.tags or ()), word)

    def finish(self, state: State) -> None:
        """Raises if the uploads outlast the patience. Results count as sent only after this."""
        import wandb

        try:
            self.show(state)
            self._run.finish(exit_code=_EXIT_CODES.get(state, 1))
        except TimeoutError:
            raise
        except Exception:
            # W&B's helper has died. Left registered, it would print a traceback at exit.
            with contextlib.suppress(Exception):
                wandb.teardown()
            raise
        if self._receipt:
            self._receipt_file.parent.mkdir(exist_ok=True)
            files.write_json(self._receipt_file, self._receipt)


def _agrees(ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> bool:
    """Training feeds on itself, so two records that agree on one row agree on those before it."""
    return all(
        math.isclose(value, theirs[key], rel_tol=1e-12)
        for key, value in ours.items()
        if not key.startswith("time/")
        and all(isinstance(each, int | float) for each in (value, theirs.get(key)))
    )


def _open(folder: RunFolder, manifest: Manifest, mode: Any, settings: dict[str, Any]) -> Any:
    import wandb

    config = manifest.config
    ours = {"silent": True, "console": "off", "init_timeout": INIT_SECONDS, **settings}
    unset = {key: value for key, value in ours.items() if f"WANDB_{key.upper()}" not in os.environ}
    with _apart_from_any_trial(manifest.wandb_id):
        run = wandb.init(
            id=manifest.wandb_id,
            resume="allow" if mode == "online" else None,
            mode=mode,
            dir=os.environ.get("WANDB_DIR") or folder.path.resolve(),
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


@contextlib.contextmanager
def _apart_from_any_trial(run_id: str) -> Iterator[None]:
    """Under `wandb agent`, W&B would put the trial's id in the place of any other."""
    import wandb

    settings = wandb.setup().settings
    sweep_id = settings.sweep_id
    if run_id != settings.run_id:
        settings.sweep_id = None
    try:
        yield
    finally:
        settings.sweep_id = sweep_id
