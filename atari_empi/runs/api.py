"""Training from Python; `atari-empi train` is a thin layer over this."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

from atari_empi.errors import UserError
from atari_empi.runs import restart
from atari_empi.runs.folder import RunFolder
from atari_empi.runs.stopping import deferred_ctrl_c

log = logging.getLogger(__name__)


def train(
    out: Path | str,
    *,
    on_iteration: Callable[[dict[str, Any]], None] = lambda metrics: None,
    should_stop: Callable[[], bool] = lambda: False,
    **settings: Any,
) -> RunFolder:
    """Train into the folder `out`, or continue the run that is there.

    `settings` are those of docs/settings.md, with groups as dictionaries: `empi={"scale": 0.01}`.
    Those that are not given come from the run, if there is one.
    `on_iteration` gets each iteration's metrics. Once `should_stop` returns true, the run is saved
    and this returns; Ctrl-C saves it too. A bad setting raises UserError and writes nothing.
    """
    folder = RunFolder(out)
    config = restart.config_for(folder, settings)
    from atari_empi.runs.recovery import is_finished
    from atari_empi.runs.session import Session

    if folder.is_locked():
        raise UserError(f"{folder.path} is being written by another process")
    if is_finished(folder, config.steps):
        log.info("%s has already reached %s steps", folder.path, f"{config.steps:,}")
        return folder

    def on_finish() -> None:
        if config.wandb.video:
            _film(folder)

    with deferred_ctrl_c() as interrupted:
        session = Session(folder, config, lambda: interrupted() or should_stop())
        session.run(on_iteration, on_finish)
    return folder


def _film(folder: RunFolder) -> None:
    try:
        from atari_empi.play.video import record_video

        record_video(folder.path, folder.video_file)
    except Exception as error:  # the run has finished all the same
        log.warning("no video was made (%s); try `atari-empi evaluate --video`", error)
