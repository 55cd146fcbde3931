"""One process's turn at a run: start or resume it, record it, save it, and stop safely."""

import contextlib
import logging
import time
from collections.abc import Callable
from typing import Any

from atari_empi.envs.replay import restore_envs, save_envs
from atari_empi.errors import Interrupted, UserError
from atari_empi.fast.process import torch_threads
from atari_empi.runs import architecture, assembly, checkpoint, logs, provenance, restart
from atari_empi.runs.config import Config
from atari_empi.runs.folder import Manifest, RunFolder, State, Status
from atari_empi.runs.recovery import Recovery, has_checkpoint_files, plan_recovery
from atari_empi.runs.weights import load_weights
from atari_empi.tracking.mirror import Mirror, new_wandb_id, with_destination
from atari_empi.training.batch import NO_REWARD_YET

log = logging.getLogger(__name__)


class Session:
    """Nothing is written until it is certain that the run can go ahead here."""

    def __init__(self, folder: RunFolder, config: Config, should_stop: Callable[[], bool]) -> None:
        self.folder = folder
        self.config = config
        self._should_stop = should_stop
        self._placement = assembly.place(config)
        self._envs = assembly.make_envs(config)
        self._saved_steps = 0
        self._state: State = "pending"
        self._origin: dict[str, Any] = {}
        self._callers_error: BaseException | None = None

    def run(
        self,
        on_iteration: Callable[[dict[str, Any]], None],
        on_finish: Callable[[], None],
    ) -> None:
        with torch_threads(self._placement.threads), assembly.strict_arithmetic():
            self._trainer = assembly.make_trainer(
                self.config, self._envs, self._placement, self._should_stop
            )
            # A new run's first weights come before the lock, which would make its folder.
            if is_new := not self.folder.exists():
                self._begin()
            elif not has_checkpoint_files(self.folder):
                plan_recovery(self.folder)  # an archived run is refused without gaining a lock file
            with self.folder.lock():
                # Another process may have claimed the folder since the first look.
                if self.folder.exists():
                    subject = f"{self.folder.path} holds a run"
                    restart.require_same_run(self.folder.manifest().config, self.config, subject)
                if recovery := plan_recovery(self.folder):
                    self._load(recovery)
                elif not is_new:
                    self._begin()
                self._run_and_report(recovery, on_iteration, on_finish)
        if self._callers_error:
            raise self._callers_error

    def _begin(self) -> None:
        network = self._trainer.network
        if self.config.init_from:
            folder, steps, weights = load_weights(self.config.init_from)
            architecture.adopt(network, weights, folder.path)
            names = {"run": str(folder.path.resolve()), "wandb_id": folder.manifest().wandb_id}
            self._origin = {"parent": {**names, "steps": steps}}
        elif self.config.center_frames:
            gain = assembly.center_frames(network, self._envs[0], self.config.seed)
            self._origin = {"frame_gain": gain}

    def _load(self, recovery: Recovery) -> None:
        with architecture.fitting(recovery.saved.path):
            self._trainer.load_state_dict(recovery.saved.state["trainer"])
        self._saved_steps = self._trainer.steps
        log.info("resuming %s from step %s", self.folder.path, f"{self._saved_steps:,}")

    def _run_and_report(
        self,
        recovery: Recovery | None,
        on_iteration: Callable[[dict[str, Any]], None],
        on_finish: Callable[[], None],
    ) -> None:
        mirror = None
        try:
            if recovery:
                self._resume(recovery)
            mirror = self._launch(is_new=recovery is None)
            self._train(mirror, on_iteration)
            finished = self._trainer.steps >= self.config.steps
            self._set_state("finished" if finished else "stopped")
            if finished:
                on_finish()
                mirror.send_results(self.folder)
        except Interrupted:
            self._set_state("stopped")
        except Exception as error:
            cause = (
                f"{error}" if isinstance(error, UserError) else f"{type(error).__name__}: {error}"
            )
            with contextlib.suppress(UserError):
                self._set_state("failed", cause)
            raise
        finally:
            if mirror:
                mirror.finish(self._state)

    def _resume(self, recovery: Recovery) -> None:
        with self.folder.writing():
            recovery.apply()
        collector = self._trainer.collector
        for index in restore_envs(self._envs, recovery.saved.state["envs"], self._should_stop):
            collector.episode_steps[index], collector.idle_steps[index] = 0, NO_REWARD_YET
            log.warning("env %d did not replay to its saved state, and begins a new game", index)

    def _launch(self, is_new: bool) -> Mirror:
        """Note this start in config.json, and open the mirror."""
        device, dtype, threads = self._placement
        precision = str(dtype).removeprefix("torch.")
        launch = self._origin | provenance.describe_launch(
            self._trainer.steps,
            self.config.plugins,
            device=device.type,
            precision=precision,
            threads=threads,
            cuda_graphs=self._trainer.algorithm.context.capture is not None,
        )
        if self.folder.exists():
            stored, wandb_id, launches = self.folder.manifest()
            now = {"time": launch["time"], "steps": launch["steps"]}
            if launches and (changes := provenance.differences(launches[-1] | now, launch)):
                log.warning("changed since the last start: %s", "; ".join(changes))
        else:
            stored, wandb_id, launches = self.config, new_wandb_id(self.folder), []
        manifest = Manifest(with_destination(self.config, stored), wandb_id, [*launches, launch])
        with self.folder.writing():
            self.folder.write_manifest(manifest)
        if is_new:
            self._save()
        self._set_state("running")
        log.info("training on the %s in %s with %d thread(s)", device.type, precision, threads)

        mirror = Mirror(self.folder, manifest)
        launch["wandb_mode"] = mirror.mode
        with self.folder.writing():
            self.folder.write_manifest(manifest)
        return mirror

    def _train(self, mirror: Mirror, on_iteration: Callable[[dict[str, Any]], None]) -> None:
        iterations = self._trainer.run(self.config.steps)
        saved_at = time.monotonic()
        # An estimator is only interrupted where the state is whole.
        with contextlib.suppress(Interrupted):
            while not self._should_stop() and (latest := next(iterations, None)):
                with self.folder.writing():
                    logs.append(self.folder.episodes_file, latest.episodes)
                    logs.append(self.folder.metrics_file, [latest.metrics])
                    self._keep_snapshot_if_due()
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

    def _keep_snapshot_if_due(self) -> None:
        steps, every = self._trainer.steps, self.config.keep_every
        if every and steps % every < self.config.batch_size:
            checkpoint.save_snapshot(self.folder, steps, self._trainer.network.state_dict())

    def _save(self) -> None:
        trainer, envs = self._trainer.state_dict(), save_envs(self._envs)
        with self.folder.writing():
            checkpoint.save(self.folder, trainer, envs)
        self._saved_steps = self._trainer.steps
        self._set_state("running")

    def _set_state(self, state: State, error: str | None = None) -> None:
        self._state = state
        with self.folder.writing():
            self.folder.write_status(Status(state, self._saved_steps, error))
