import pytest
import torch

from atari_empi import UserError
from atari_empi.runs import hardware


@pytest.fixture
def node(tmp_path, monkeypatch):
    """Sixty-four cores with no affinity mask, and cgroup files as the test gives them."""
    monkeypatch.delenv("OMP_NUM_THREADS")
    monkeypatch.setattr(hardware, "usable_cores", lambda: list(range(64)))
    monkeypatch.setattr(hardware, "MEMBERSHIPS", tmp_path / "memberships")
    monkeypatch.setattr(hardware, "CGROUPS", tmp_path)

    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    return write


@pytest.mark.parametrize(
    ("variables", "threads"),
    [
        ({}, 64),
        ({"SLURM_CPUS_PER_TASK": "1"}, 1),
        ({"SLURM_CPUS_ON_NODE": "6"}, 6),
        ({"OMP_NUM_THREADS": "1"}, 1),
        ({"OMP_NUM_THREADS": "4,2", "SLURM_CPUS_PER_TASK": "8"}, 4),
        ({"OMP_NUM_THREADS": "", "MKL_NUM_THREADS": "3", "OMP_THREAD_LIMIT": "0"}, 3),
        ({"OMP_NUM_THREADS": "100"}, 64),
    ],
)
def test_the_smallest_limit_sets_the_threads(node, monkeypatch, variables, threads):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert hardware.usable_threads() == threads


@pytest.mark.parametrize(
    "files",
    [
        {
            "memberships": "0::/job/step",
            "job/cpu.max": "250000 100000",
            "job/step/cpu.max": "max 100000",
            "job/memory.max": 2**20,
            "job/step/memory.max": "max",
        },
        {
            "memberships": "4:memory:/docker/1\n2:cpu,cpuacct:/docker/1\n0::/",
            "cpu,cpuacct/cpu.cfs_quota_us": 150_000,
            "cpu,cpuacct/cpu.cfs_period_us": 50_000,
            "cpu,cpuacct/docker/cpu.cfs_quota_us": -1,
            "cpu,cpuacct/docker/cpu.cfs_period_us": 100_000,
            "memory/memory.limit_in_bytes": 2**20,
        },
    ],
    ids=["v2", "v1"],
)
def test_a_containers_quota_limits_threads_and_memory(node, files):
    node(files)
    assert hardware.usable_threads() == 3
    assert hardware.memory_limit(torch.device("cpu")) == 2**20


@pytest.mark.parametrize(
    ("built", "found", "cure"),
    [
        (False, False, "without CUDA"),
        (True, False, "driver is too old"),
        (True, True, "for a V100"),
    ],
)
def test_a_job_that_holds_a_gpu_never_falls_back_to_the_cpu(built, found, cure, monkeypatch):
    monkeypatch.setattr("torch.backends.cuda.is_built", lambda: built)
    monkeypatch.setattr("torch.version.cuda", "13.0")
    answers = {
        "is_available": found,
        "get_device_capability": (7, 0),
        "get_device_name": "V100",
        "get_arch_list": ["sm_75", "sm_90a", "sm_120", "compute_120"],
    }
    for name in answers:
        monkeypatch.setattr(torch.cuda, name, lambda name=name: answers[name])
    if not found:
        assert hardware.choose_device("auto").type == "cpu"
    monkeypatch.setenv("SLURM_JOB_GPUS", "0")
    with pytest.raises(UserError, match=f"holds a GPU.*{cure}"):
        hardware.choose_device("auto")
    assert hardware.choose_device("cpu").type == "cpu"
    answers |= {"get_device_capability": (8, 0)}
    if found:
        assert hardware.choose_device("auto").type == "cuda"
