import os

import pytest
import torch

from atari_empi import train
from tests.helpers import tiny

# Set here so that child processes inherit them: nothing may leave the machine.
for name in [name for name in os.environ if name.startswith(("WANDB_", "SLURM_", "SBATCH_"))]:
    del os.environ[name]
os.environ.update(WANDB_MODE="offline", WANDB_ERROR_REPORTING="false", OMP_NUM_THREADS="1")
torch.set_num_threads(1)


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """A finished run, which tests must copy before changing."""
    return train(tmp_path_factory.mktemp("trained") / "run", **tiny(steps=640))


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("there is no CUDA GPU")
