"""Evaluating every run below a folder, several at a time."""

import itertools
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, wait
from multiprocessing.sharedctypes import Synchronized
from pathlib import Path
from typing import Any

from atari_empi.errors import UserError
from atari_empi.fast.process import torch_threads
from atari_empi.play.evaluation import Scorecard, evaluate
from atari_empi.runs import hardware
from atari_empi.runs.folder import find_runs, locate

# Each process keeps a CUDA context of its own, of about half a gigabyte.
_JOBS_ON_A_GPU = 4

Outcome = Scorecard | str
"""Or why there is none."""

_games_played: "Synchronized[int]"


def policies_in(root: Path, snapshots: bool) -> list[str]:
    """Each run below `root`, after its snapshots if they are wanted, as `evaluate` names them."""
    folder, steps = locate(root)
    if steps is not None:
        return [str(root)]
    runs = [folder] if folder.exists() else find_runs(root)
    if not runs:
        raise UserError(f"there are no runs in {root}")
    policies = []
    for run in runs:
        earlier = [kept for kept in run.snapshots() if kept != run.status().saved_steps]
        policies += [*(f"{run.path}@{kept}" for kept in earlier if snapshots), str(run.path)]
    return policies


def _count_game(_: object) -> None:
    with _games_played.get_lock():
        _games_played.value += 1


def _outcome(policy: str, threads: int, **options: Any) -> Outcome:
    try:
        with torch_threads(threads):
            return evaluate(policy, **options)
    except (UserError, OSError) as error:
        return str(error)


def _start_worker(games_played: "Synchronized[int]") -> None:
    global _games_played
    _games_played = games_played
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def end_with_the_parent() -> None:
        parent = multiprocessing.parent_process()
        assert parent
        parent.join()
        os._exit(1)

    threading.Thread(target=end_with_the_parent, daemon=True).start()


def evaluate_all(
    policies: Sequence[str], jobs: int | None, on_progress: Callable[[int], None], **options: Any
) -> list[Outcome]:
    """`on_progress` is told how many games are done. One failure does not stop the rest."""
    on_gpu = hardware.choose_device(options["device"]).type == "cuda"
    cpus = hardware.allotted_cpus()
    jobs = min(len(policies), jobs or (min(cpus, _JOBS_ON_A_GPU) if on_gpu else cpus))
    threads = max(1, hardware.usable_threads() // jobs)
    if jobs == 1:
        played = itertools.count(1)
        options["on_game"] = lambda _: on_progress(next(played))
        return [_outcome(policy, threads, **options) for policy in policies]
    # ALE hangs in a forked process, and CUDA refuses one.
    spawn = multiprocessing.get_context("spawn")
    games_played = spawn.Value("q", 0)
    with ProcessPoolExecutor(jobs, spawn, _start_worker, (games_played,)) as pool:
        try:
            tasks = [
                pool.submit(_outcome, policy, threads, on_game=_count_game, **options)
                for policy in policies
            ]
            while wait(tasks, timeout=0.5).not_done:
                on_progress(games_played.value)
            return [task.result() for task in tasks]
        except BrokenExecutor:
            raise UserError(
                "a process was killed, often for want of memory. The games so far are saved; run "
                "this again with fewer --jobs"
            ) from None
        except KeyboardInterrupt:
            for worker in multiprocessing.active_children():
                worker.terminate()
            raise
