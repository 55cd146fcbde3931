"""Training a sweep's runs in child processes, a few at a time."""

import contextlib
import logging
import os
import signal
import subprocess
import sys
import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from atari_empi.runs import files, hardware
from atari_empi.runs.stopping import EXIT_STOPPED
from atari_empi.sweeps.folder import SweepFolder

log = logging.getLogger(__name__)

Outcome = Literal["finished", "stopped", "failed", "running elsewhere"]

# Inherited, these would merge the whole sweep into a single W&B run.
_ONE_RUNS_OWN = ("WANDB_RUN_ID", "WANDB_NAME", "WANDB_SWEEP_ID")


class Slot(NamedTuple):
    cores: list[int]
    threads: int
    gpu: str | None


def share_out(jobs: int, cores: Sequence[int], cpus: int, gpus: Sequence[str]) -> list[Slot]:
    """Give each job its own cores where there are enough, and the GPUs in turn.

    `cpus` is how many of the cores they may keep busy between them.
    """

    def share(job: int, total: int) -> range:
        first = job * total // jobs
        return range(first, max((job + 1) * total // jobs, first + 1))

    return [
        Slot(
            [cores[index] for index in share(job, len(cores))],
            len(share(job, cpus)),
            gpus[job % len(gpus)] if gpus else None,
        )
        for job in range(jobs)
    ]


class _Child:
    def __init__(self, sweep: SweepFolder, name: str, slot: Slot) -> None:
        self.name, self.slot = name, slot
        self._folder = sweep.run(name)
        self._log = sweep.logs / f"{name}.log"
        self._failure_file = sweep.failure_file(name)
        self._earlier_status = self._status_time()
        environment = {k: v for k, v in os.environ.items() if k not in _ONE_RUNS_OWN}
        environment["OMP_NUM_THREADS"] = str(min(slot.threads, hardware.usable_threads()))
        if slot.gpu is not None:
            environment["CUDA_VISIBLE_DEVICES"] = slot.gpu
        program = [str(sweep.code)] if sweep.newest_copy() else ["-m", "atari_empi"]
        sweep.logs.mkdir(exist_ok=True)
        self._failure_file.unlink(missing_ok=True)
        with self._log.open("ab") as output:
            self.process = subprocess.Popen(
                [sys.executable, *program, "work", str(sweep.path), name, "--here"],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                env=environment,
                preexec_fn=self._pin if hasattr(os, "sched_setaffinity") else None,
            )
        log.info("%s: started", name)

    def _status_time(self) -> int | None:
        file = self._folder.status_file
        return file.stat().st_mtime_ns if file.exists() else None

    def _pin(self) -> None:
        os.sched_setaffinity(0, self.slot.cores)

    def conclude(self, stopping: bool) -> Outcome:
        code = self.process.returncode
        outcome: Outcome
        if code == 0:
            outcome = "finished"
        elif code == EXIT_STOPPED or (stopping and code < 0):
            outcome = "stopped"
        elif self._folder.is_locked():
            outcome = "running elsewhere"
        else:
            self._record_failure(code)
            return "failed"
        log.info("%s: %s", self.name, outcome)
        return outcome

    def _record_failure(self, code: int) -> None:
        """A child that was killed or refused wrote no cause, and its folder is left as it is."""
        cause = self._status_time() != self._earlier_status and self._folder.status().error
        if not cause:
            if code < 0:
                hint = ", often for want of memory" if code == -signal.SIGKILL else ""
                cause = f"ended by {signal.Signals(-code).name}{hint}"
            else:
                cause = files.last_text_line(self._log).removeprefix("atari-empi: ")
            with contextlib.suppress(OSError):
                files.write_atomically(self._failure_file, cause.encode())
        log.warning("%s failed: %s (see %s)", self.name, cause, self._log)


def run_all(
    sweep: SweepFolder, names: Sequence[str], slots: Sequence[Slot], should_stop: Callable[[], bool]
) -> dict[str, Outcome]:
    """Go on past failures. Once `should_stop`, let the children save, and start no more."""
    outcomes: dict[str, Outcome] = dict.fromkeys(names, "stopped")
    waiting, free = deque(names), deque(slots)
    children: list[_Child] = []
    try:
        while (waiting or children) and not should_stop():
            if waiting and free:
                children.append(_Child(sweep, waiting.popleft(), free.popleft()))
                continue
            time.sleep(0.1)
            for child in [child for child in children if child.process.poll() is not None]:
                outcomes[child.name] = child.conclude(should_stop())
                children.remove(child)
                free.append(child.slot)
    finally:
        for child in children:
            child.process.terminate()
        for child in children:
            child.process.wait()
            outcomes[child.name] = child.conclude(stopping=True)
    return outcomes
