"""Stopping at a safe point when a signal asks for it."""

import signal
from types import FrameType

# EX_TEMPFAIL: the work is saved, and the same command continues it.
EXIT_STOPPED = 75
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1)


class StopRequest:
    """True, when called, once Ctrl-C, SIGTERM or SIGUSR1 has arrived. Two Ctrl-Cs do not wait."""

    def __init__(self) -> None:
        self._received: list[int] = []
        for number in STOP_SIGNALS:
            signal.signal(number, self._note)

    def _note(self, number: int, frame: FrameType | None) -> None:
        if number == signal.SIGINT and number in self._received:
            raise KeyboardInterrupt
        self._received.append(number)

    def __call__(self) -> bool:
        return bool(self._received)
