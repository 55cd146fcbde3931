"""Which device, precision, threads and memory a run gets."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from atari_empi.errors import UserError

if TYPE_CHECKING:
    import torch


def usable_cores() -> list[int]:
    """The cores that this process may run on: on a cluster, far fewer than the node has."""
    if hasattr(os, "sched_getaffinity"):
        return sorted(os.sched_getaffinity(0))
    return list(range(os.cpu_count() or 1))


def usable_gpus() -> list[str]:
    """The GPUs that this process may use, as CUDA_VISIBLE_DEVICES names them."""
    import torch

    count = torch.cuda.device_count()
    named = os.environ.get("CUDA_VISIBLE_DEVICES")
    return named.split(",")[:count] if named else [str(index) for index in range(count)]


def choose_device(name: str) -> torch.device:
    import torch

    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name == "cuda" and not torch.cuda.is_available():
        raise UserError("device: PyTorch finds no CUDA GPU here; use cpu or auto")
    return torch.device(name)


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
    return job_megabytes * 2**20 or psutil.virtual_memory().total
