"""One process's turn at a run: start or resume it, record it, save it, and stop safely."""

import contextlib
import logging
import time
from collections.abc import Callable, Mapping
from typing import Any

from atari_empi.envs.replay import restore_envs, save_envs
from atari_empi.errors import Interrupted, UserError
from atari_empi.fast.process import torch_threads
from atari_empi.runs import assembly, checkpoint, logs, provenance, restart
from atari_empi.runs.config import Config
from atari_empi.runs.folder import Manifest, RunFolder, State, Status
from atari_empi.tracking.mirror import Mirror, new_wandb_id, with_destination

log = logging.getLogger(__name__)


class Session:
    """Building one checks that the run can go ahead here, and writes nothing."""

    def __init__(
        self,
        folder: RunFolder,
        config: Config,
        settings: Mapping[str, Any],
        should_stop: Callable[[], bool],
    ) -> None:
        self.folder = folder
        self.config = config
        self._settings = settings
        self._should_stop = should_stop
        self._placement = assembly.place(self.config)
        self._envs = assembly.make_envs(self.config)
        self._saved_steps = 0
        self._state: State = "pending"
        self._callers_error: BaseException | None = None

    def run(
        self,
        on_iteration: Callable[[dict[str, Any]], None],
        on_finish: Callable[[], None],
    ) -> None:
        try:
            with self.folder.lock(), torch_threads(self._placement.threads):
                # Another process may have claimed the folder since the first look.
                restart.config_for(self.folder, self._settings)
                self._run_and_report(on_iteration, on_finish)
        except OSError as error:
            raise UserError(_explain(error, self.folder)) from error
        if self._callers_error:
            raise self._callers_error

    def _run_and_report(
        self, on_iteration: Callable[[dict[str, Any]], None], on_finish: Callable[[], None]
    ) -> None:
        self._saved_steps = self.folder.status().saved_steps
        mirror = None
        try:
            self._start_or_resume()
            mirror = self._launch()
            self._train(mirror, on_iteration)
            finished = self._trainer.steps >= self.config.steps
            self._set_state("finished" if finished else "stopped")
            if finished:
                on_finish()
                mirror.send_results(self.folder)
        except Interrupted:
            self._set_state("stopped")
        except Exception as error:
            with contextlib.suppress(OSError):
                self._set_state("failed", _explain(error, self.folder))
            raise
        finally:
            if mirror:
                mirror.finish(self._state)

    def _start_or_resume(self) -> None:
        config, envs = self.config, self._envs
        network = assembly.make_network(config, envs[0].action_count, self._placement)
        saved = checkpoint.load_for_resuming(self.folder) if self.folder.exists() else None
        if saved is None and config.center_frames:
            assembly.center_frames(network, envs[0], config.seed)
        self._trainer = assembly.make_trainer(config, envs, network, self._placement)
        if saved is None:
            return
        self._trainer.load_state_dict(saved["trainer"])
        self._saved_steps = self._trainer.steps
        log.info("resuming %s from step %s", self.folder.path, f"{self._saved_steps:,}")
        for index in restore_envs(envs, saved["envs"], self._should_stop):
            self._trainer.collector.episode_steps[index] = 0
            log.warning("env %d did not replay to its saved state, and begins a new game", index)

    def _launch(self) -> Mirror:
        """Note this start in config.json, and open the mirror."""
        device, dtype, threads = self._placement
        precision = str(dtype).removeprefix("torch.")
        launch = provenance.describe_launch(
            self._trainer.steps, device=device.type, precision=precision, threads=threads
        )
        if self.folder.exists():
            stored, wandb_id, launches = self.folder.manifest()
            last = launches[-1] | {"time": launch["time"], "steps": launch["steps"]}
            if changes := provenance.differences(last, launch):
                log.warning("changed since the last start: %s", "; ".join(changes))
        else:
            stored, launches = self.config, []
            wandb_id = new_wandb_id(self.folder)
        manifest = Manifest(with_destination(self.config, stored), wandb_id, [*launches, launch])
        self.folder.write_manifest(manifest)
        if self._trainer.steps == 0:
            self._save()
        self._set_state("running")
        log.info("training on the %s in %s with %d thread(s)", device.type, precision, threads)

        mirror = Mirror(self.folder, manifest)
        launch["wandb_mode"] = mirror.mode
        self.folder.write_manifest(manifest)
        return mirror

    def _train(self, mirror: Mirror, on_iteration: Callable[[dict[str, Any]], None]) -> None:
        iterations = self._trainer.run(self.config.steps)
        saved_at = time.monotonic()
        while not self._should_stop() and (latest := next(iterations, None)):
            logs.append(self.folder.episodes_file, latest.episodes)
            logs.append(self.folder.metrics_file, [latest.metrics])
            if time.monotonic() - saved_at >= self.config.checkpoint_every:
                self._save()
                saved_at = time.monotonic()
            mirror.log(latest.metrics)
            try:
                on_iteration(latest.metrics)
            except BaseException as error:
                # A closed terminal, say. The state is whole here, so it is saved first.
                self._callers_error = error
                break
        if self._trainer.steps > self._saved_steps:
            self._save()

    def _save(self) -> None:
        checkpoint.save(self.folder, self._trainer.state_dict(), save_envs(self._envs))
        self._saved_steps = self._trainer.steps
        self._set_state("running")

    def _set_state(self, state: State, error: str | None = None) -> None:
        self._state = state
        self.folder.write_status(Status(state, self._saved_steps, error))


def _explain(error: Exception, folder: RunFolder) -> str:
    if isinstance(error, OSError):
        return (
            f"cannot write to {folder.path}: {error.strerror or error}. What was saved is intact; "
            "once that is mended, the same command continues from there."
        )
    return str(error) if isinstance(error, UserError) else f"{type(error).__name__}: {error}"
