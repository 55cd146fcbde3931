"""Which device, precision, threads and memory a run gets."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from atari_empi.errors import UserError

if TYPE_CHECKING:
    import torch

MEMBERSHIPS = Path("/proc/self/cgroup")
CGROUPS = Path("/sys/fs/cgroup")
CPU_ONLY_BUILD = "this PyTorch is built without CUDA; install one that has it"


def _limits_in(*variables: str) -> list[int]:
    # OMP_NUM_THREADS may list one count for each level of nesting.
    values = (os.environ.get(name, "").partition(",")[0].strip() for name in variables)
    return [int(value) for value in values if value.isdecimal() and int(value)]


def _cgroup_limits(controller: str, *names: str) -> Iterator[list[int]]:
    """The numbers in the files `names`, for each cgroup above this process that sets a limit."""
    for line in MEMBERSHIPS.read_text().splitlines() if MEMBERSHIPS.exists() else []:
        _, controllers, path = line.split(":", 2)
        if controller in controllers.split(","):
            group = Path(path.lstrip("/"))
            for folder in (CGROUPS / controllers / each for each in (group, *group.parents)):
                if all(os.access(folder / name, os.R_OK) for name in names):
                    words = " ".join((folder / name).read_text() for name in names).split()
                    if all(word.isdecimal() for word in words):
                        yield [int(word) for word in words]


def usable_cores() -> list[int]:
    """The cores that this process may run on: on a cluster, far fewer than the node has."""
    if hasattr(os, "sched_getaffinity"):
        return sorted(os.sched_getaffinity(0))
    return list(range(os.cpu_count() or 1))


def allotted_cpus() -> int:
    """How many cores this process and its children may keep busy between them."""
    quotas = [
        *_cgroup_limits("", "cpu.max"),
        *_cgroup_limits("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us"),
    ]
    return min(
        [
            len(usable_cores()),
            *_limits_in("SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE"),
            *(math.ceil(quota / period) for quota, period in quotas),
        ]
    )


def usable_threads() -> int:
    """The smallest of the limits that this process was given."""
    asked = _limits_in("OMP_NUM_THREADS", "OMP_THREAD_LIMIT", "MKL_NUM_THREADS")
    return min([allotted_cpus(), *asked])


def usable_gpus() -> list[str]:
    """The GPUs that this process may use, as CUDA_VISIBLE_DEVICES names them."""
    import torch

    count = torch.cuda.device_count()
    named = os.environ.get("CUDA_VISIBLE_DEVICES")
    return named.split(",")[:count] if named else [str(index) for index in range(count)]


def choose_device(name: str) -> torch.device:
    """Under auto, a job that holds a GPU uses it or stops: it never falls back to the CPU."""
    import torch

    holds_gpu = _limits_in("SLURM_GPUS_ON_NODE") or os.environ.get("SLURM_JOB_GPUS")
    if name == "cpu" or (name == "auto" and not holds_gpu and not torch.cuda.is_available()):
        return torch.device("cpu")
    if problem := _cuda_problem():
        subject = "this job holds a GPU" if holds_gpu else "a CUDA GPU is needed"
        raise UserError(f"device: {subject}, but {problem}, or set device to cpu")
    return torch.device("cuda")


def _cuda_problem() -> str | None:
    import torch

    if not torch.backends.cuda.is_built():
        return CPU_ONLY_BUILD
    older = f"install a PyTorch that is built for a CUDA older than {torch.version.cuda}"
    if not torch.cuda.is_available():
        return f"PyTorch finds none. If nvidia-smi shows one, its driver is too old: {older}"
    major, minor = torch.cuda.get_device_capability()
    kernels = [int(name[3:]) for name in torch.cuda.get_arch_list() if name[3:].isdecimal()]
    if torch.version.cuda and 10 * major + minor < min(kernels, default=0):
        return f"PyTorch has no kernels for a {torch.cuda.get_device_name()}; {older}"
    return None


def has_native_bf16(device: torch.device) -> bool:
    import torch

    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    capabilities = torch.cpu.get_capabilities()
    return bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))


def choose_dtype(precision: str, device: torch.device) -> torch.dtype:
    """The dtype of the trunk's arithmetic. Emulated bf16 is slower than float32."""
    import torch

    bf16 = has_native_bf16(device) if precision == "auto" else precision == "bf16"
    return torch.bfloat16 if bf16 else torch.float32


def memory_limit(device: torch.device) -> int:
    """Bytes that a run can hope to get on `device`."""
    import torch

    if device.type == "cuda":
        return torch.cuda.get_device_properties(device).total_memory
    import psutil

    job_megabytes = int(os.environ.get("SLURM_MEM_PER_NODE", 0)) or (
        int(os.environ.get("SLURM_MEM_PER_CPU", 0)) * int(os.environ.get("SLURM_CPUS_ON_NODE", 0))
    )
    caps = [*_cgroup_limits("", "memory.max"), *_cgroup_limits("memory", "memory.limit_in_bytes")]
    return min([job_megabytes * 2**20 or psutil.virtual_memory().total, *(cap for (cap,) in caps)])
