import os

import pytest
import wandb

from tests.tracking.wandb_server import WandbServer


@pytest.fixture(autouse=True)
def _own_helper():
    """Or a test, and its child processes, would share W&B's helper with the test before."""
    wandb.teardown()


@pytest.fixture
def server():
    with WandbServer() as running:
        yield running
        running.shutdown()


@pytest.fixture
def logged_in(server, tmp_path):
    environment = os.environ | server.environment() | {"HOME": str(tmp_path)}
    del environment["WANDB_MODE"]
    return environment
