"""Running loops in their own processes, one iteration at a time, so that they can take turns."""

import contextlib
import multiprocessing
import os
import resource
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import NamedTuple

import psutil

Tick = Callable[[], None]
Loop = Callable[[Tick], None]
"""Runs for ever, and calls its argument after each iteration."""


class Turn(NamedTuple):
    seconds: float
    peak_megabytes: float
    """The process's peak resident memory, plus what only its children hold."""


class _Done(BaseException):
    pass


def _serve(loop: Loop, connection: Connection) -> None:
    mode = "disabled" if os.environ.get("WANDB_MODE") == "disabled" else "offline"
    os.environ.update(WANDB_MODE=mode, WANDB_ERROR_REPORTING="false")
    started = time.perf_counter()

    def tick() -> None:
        nonlocal started
        seconds = time.perf_counter() - started
        children = psutil.Process().children(recursive=True)
        own = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
        held = sum(child.memory_full_info().uss for child in children)
        connection.send(Turn(seconds, (own + held) / 1e6))
        if not connection.recv():
            raise _Done
        started = time.perf_counter()

    with contextlib.suppress(_Done):
        loop(tick)


class Player:
    """Starts `loop` and sees it through its first iteration, which is mostly start-up."""

    def __init__(self, loop: Loop) -> None:
        self._connection, theirs = multiprocessing.Pipe()
        context = multiprocessing.get_context("spawn")
        self._process = context.Process(target=_serve, args=(loop, theirs))
        self._process.start()
        theirs.close()
        self._connection.recv()

    def turn(self) -> Turn:
        self._connection.send(True)
        return self._connection.recv()

    def close(self) -> None:
        self._connection.send(False)
        self._process.join()
