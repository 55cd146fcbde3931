"""Stopping at a safe point when a signal asks for it."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from types import FrameType

# EX_TEMPFAIL: the work is saved, and the same command continues it.
EXIT_STOPPED = 75
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGHUP)


class StopRequest:
    """True, when called, once one of `signals` has arrived. Two Ctrl-Cs do not wait."""

    def __init__(self, signals: Iterable[int] = STOP_SIGNALS) -> None:
        self._received: list[int] = []
        for number in signals:
            under_nohup = number == signal.SIGHUP and signal.getsignal(number) == signal.SIG_IGN
            if not under_nohup:
                signal.signal(number, self._note)

    def _note(self, number: int, frame: FrameType | None) -> None:
        if number == signal.SIGINT and number in self._received:
            raise KeyboardInterrupt
        self._received.append(number)

    def __call__(self) -> bool:
        return bool(self._received)


@contextlib.contextmanager
def deferred_ctrl_c() -> Iterator[Callable[[], bool]]:
    """Hold KeyboardInterrupt back until the block ends, unless the program handles Ctrl-C."""
    in_main_thread = threading.current_thread() is threading.main_thread()
    if not in_main_thread or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield lambda: False
        return
    interrupted = StopRequest([signal.SIGINT])
    try:
        yield interrupted
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
    if interrupted():
        raise KeyboardInterrupt
