"""A user's folder, with a checkout and plug-ins that a test may edit."""

import shutil
from pathlib import Path

import atari_empi

WRAPPER = """
def wrap(env):
    with open("notes", "a") as notes:
        print({word!r}, file=notes)
    return env
"""

ALGORITHM_AND_NETWORK = """
import torch
from atari_empi.algorithms.ppo import PPO

def pooled():
    return torch.nn.Sequential(torch.nn.AvgPool2d(21), torch.nn.Flatten())

class Mine(PPO):
    class Settings(PPO.Settings):
        weight: float = 1.0

    def extra_losses(self, outputs, *columns):
        features = self.network.heads["policy"].in_features
        return {"features": torch.tensor(self.settings.weight * features)}
"""


def checkout_in(folder):
    return shutil.copytree(Path(atari_empi.__file__).parent, folder / "atari_empi")


def noted(folder):
    """What the wrappers have written since the last call."""
    lines = set((folder / "notes").read_text().splitlines())
    (folder / "notes").unlink()
    return lines
