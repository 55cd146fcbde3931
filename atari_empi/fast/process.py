"""How the process allocates memory and schedules its threads."""

import contextlib
import ctypes
import os
import platform
from collections.abc import Iterator

import torch


def keep_freed_memory() -> None:
    """Stop glibc from unmapping each minibatch's activations only to fault them in again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        libc = ctypes.CDLL(None)
        libc.mallopt(trim_threshold, 2**30)
        libc.mallopt(mmap_threshold, 32 * 2**20)


@contextlib.contextmanager
def patient_threads() -> Iterator[None]:
    """Threads started in this block wait for a core when woken, instead of taking the waker's."""
    with contextlib.ExitStack() as stack:
        # Only Linux has the policy, and some sandboxes refuse it.
        with contextlib.suppress(AttributeError, OSError):
            if os.sched_getscheduler(0) == os.SCHED_OTHER:
                os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
                stack.callback(os.sched_setscheduler, 0, os.SCHED_OTHER, os.sched_param(0))
        yield


@contextlib.contextmanager
def torch_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)
