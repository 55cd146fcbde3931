"""Weights & Biases, as a mirror of a run that is training."""

import contextlib
import logging
import os
import re
import secrets
from collections.abc import Iterator
from typing import Any

from atari_empi.errors import UserError
from atari_empi.runs.config import Config
from atari_empi.runs.folder import Manifest, RunFolder, State
from atari_empi.tracking import consent
from atari_empi.tracking.remote import RemoteRun
from atari_empi.tracking.settings import DESTINATION

log = logging.getLogger(__name__)

FINISH_SECONDS = 10

_ids_given: set[str] = set()


def with_destination(config: Config, stored: Config) -> Config:
    """Note where the run goes in W&B, so that a restart or `sync` in another shell follows it."""
    found = {
        name: getattr(config.wandb, name) or getattr(stored.wandb, name) or os.environ.get(variable)
        for name, variable in DESTINATION.items()
    }
    return with_wandb(config, found)


def with_wandb(config: Config, changes: dict[str, Any]) -> Config:
    return config.model_copy(update={"wandb": config.wandb.model_copy(update=changes)})


def random_id() -> str:
    return secrets.token_hex(6)


def new_wandb_id(folder: RunFolder) -> str:
    """WANDB_RUN_ID, unless W&B would reject it or another folder has it."""
    asked = os.environ.get("WANDB_RUN_ID", "").strip()
    if not asked:
        return random_id()
    if re.search(r"[:;,#?/']", asked) or asked in _ids_given or asked in _ids_beside(folder):
        other = random_id()
        log.warning("WANDB_RUN_ID %r is taken or not valid; this run's id is %s", asked, other)
        return other
    _ids_given.add(asked)
    return asked


def _ids_beside(folder: RunFolder) -> Iterator[str]:
    for path in folder.path.resolve().parent.glob("*/"):
        with contextlib.suppress(UserError, OSError):
            yield RunFolder(path).manifest().wandb_id


class Mirror:
    """Whatever goes wrong in W&B is one warning, and ends the mirror."""

    def __init__(self, folder: RunFolder, manifest: Manifest) -> None:
        self.mode = "disabled"
        """online, offline, disabled by the user, or failed."""
        self._remote: RemoteRun | None = None
        if not consent.is_withheld(manifest):
            with self._guard("connect"):
                self._open(folder, manifest)
        elif not manifest.config.wandb.mode:
            log.info("W&B stays disabled for this run, unless you set wandb.mode")

    def _open(self, folder: RunFolder, manifest: Manifest) -> None:
        self.mode = consent.choose_mode(manifest.config.wandb.mode)
        if self.mode == "disabled":
            return
        self._remote = RemoteRun(folder, manifest, self.mode, FINISH_SECONDS)
        self._remote.show("running")
        if self.mode == "online":
            log.info("W&B: %s", self._remote.url)
            for metrics in folder.metrics():
                self._remote.send(metrics)

    def log(self, metrics: dict[str, Any]) -> None:
        if self._remote and self.mode != "failed":
            with self._guard("log"):
                self._remote.send(metrics)

    def send_results(self, folder: RunFolder) -> None:
        if self._remote and self.mode != "failed":
            with self._guard("send the results"):
                self._remote.send_results()

    def finish(self, state: State) -> None:
        if not self._remote:
            return
        if self._remote.strayed:
            log.warning("W&B holds rows that are not this run's; see `atari-empi sync --resend`")
        with self._guard("finish"):
            self._remote.finish(state)

    @contextlib.contextmanager
    def _guard(self, action: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if self.mode != "failed":
                log.warning(
                    "W&B could not %s (%s). The run folder has everything; `atari-empi sync` "
                    "sends it.",
                    action,
                    str(error) or type(error).__name__,
                )
            self.mode = "failed"
