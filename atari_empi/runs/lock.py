"""One writer at a time, across the nodes of a cluster.

These are POSIX record locks, since `flock` holds within one node only on GPFS. They belong to the
open file and not to the process, so a second writer in the same process is refused too.
"""

import contextlib
import errno
import fcntl
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from atari_empi.errors import UserError

_FLOCK = struct.Struct("hhqqi4x")
_WHOLE_FILE = _FLOCK.pack(fcntl.F_WRLCK, 0, 0, 0, 0)
_HELD = (errno.EAGAIN, errno.EACCES)


@contextlib.contextmanager
def exclusive(path: Path) -> Iterator[None]:
    """The system frees the lock however this process ends."""
    with path.open("a+") as file:
        try:
            _refuse_flock_holder(file)
            fcntl.fcntl(file, fcntl.F_OFD_SETLK, _WHOLE_FILE)
        except OSError as error:
            if error.errno in _HELD:
                raise UserError(f"{path.parent} is being written by another process") from None
            raise UserError(
                f"{path.parent} is on a file system without locking ({error.strerror}), where two "
                "jobs could write one run. Choose another, or have it mounted with locks (flock, "
                "on Lustre)."
            ) from error
        yield


def _refuse_flock_holder(file: IO[str]) -> None:
    """A format 1 writer, still running after an upgrade, holds the other kind of lock."""
    try:
        fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        fcntl.flock(file, fcntl.LOCK_UN)
    except OSError as error:
        if error.errno in _HELD:
            raise


def is_held(path: Path) -> bool:
    try:
        with path.open() as file:
            holder = fcntl.fcntl(file, fcntl.F_OFD_GETLK, _WHOLE_FILE)
    except OSError:  # no such file, or no locks and so no writer
        return False
    return _FLOCK.unpack(holder)[0] != fcntl.F_UNLCK
