import json
import subprocess
import sys
import time
from pkgutil import resolve_name

import numpy as np
import torch

from atari_empi import networks
from atari_empi.algorithms import ALGORITHMS
from atari_empi.algorithms.base import Context
from atari_empi.envs.interface import Game, Step
from atari_empi.fast.cuda_graphs import Graphed
from atari_empi.fast.network import accelerate
from atari_empi.networks import ActorCritic
from atari_empi.runs.folder import RunFolder
from atari_empi.training.batch import Batch

COMMAND = [sys.executable, "-m", "atari_empi"]


def tiny(**changes):
    """Settings for a real run of 64-step batches."""
    return {
        "algo": "empi",
        "network": "small",
        "envs": 2,
        "rollout_steps": 32,
        "steps": 192,
        "threads": 1,
        "device": "cpu",
        "center_frames": False,
        "wandb.mode": "disabled",
        "trpo.cg_iterations": 3,
        **{f"{algo}.minibatch_size": 32 for algo in ALGORITHMS},
        **dict.fromkeys(("empi.epochs", "ppo.epochs", "trpo.critic_passes"), 1),
        **changes,
    }


def as_flags(settings):
    return [f"--{name}={value}" for name, value in settings.items()]


def as_toml(settings):
    return "".join(f"{name} = {json.dumps(value)}\n" for name, value in settings.items())


def run_command(*words, **options):
    return subprocess.run([*COMMAND, *map(str, words)], capture_output=True, text=True, **options)


def record_of(path):
    """All that an exact resume must reproduce."""
    folder = RunFolder(path)
    metrics = [{k: v for k, v in m.items() if not k.startswith("time/")} for m in folder.metrics()]
    return metrics, folder.episodes_file.read_text()


def steps_of(path):
    return RunFolder(path).last_metrics().get("steps", 0)


def wait_until(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)


def sprite_frames(count):
    """Stacks that share a random background, each with a small sprite somewhere."""
    frames = torch.randint(256, (4, 84, 84), dtype=torch.uint8).repeat(count, 1, 1, 1)
    for frame, (row, column) in zip(frames, torch.randint(82, (count, 2)), strict=True):
        frame[:, row : row + 3, column : column + 3] = torch.randint(256, (4, 1, 1))
    return frames


def small_network(shared=True):
    trunks = [
        torch.nn.Sequential(torch.nn.Linear(5, 6), torch.nn.Tanh()) for _ in range(2 - shared)
    ]
    network = ActorCritic(3, 6, *trunks).double()
    torch.nn.init.normal_(network.heads["policy"].weight, std=0.5)
    return network


def pixel_network(layers="small", actions=4, bf16=False, fast=True, gains=()):
    trunk = networks.pixel_trunk(
        getattr(networks, layers)() if isinstance(layers, str) else layers, networks.Frames(*gains)
    )
    features = trunk(torch.zeros(1, 4, 84, 84)).shape[1]
    network = ActorCritic(actions, features, trunk, bf16=bf16)
    return accelerate(network) if fast else network


def batch_from(network, size=64, envs=4, **changes):
    observations = changes.pop("observations", None)
    if observations is None:
        observations = torch.randn(size, 5, dtype=torch.float64)
    with torch.no_grad():
        log_probs, values = network(observations)
    columns = {
        "actions": log_probs.exp().multinomial(1).squeeze(-1),
        "log_probs": log_probs,
        "values": values,
        "td_errors": torch.randn_like(values),
        "advantages": torch.randn_like(values),
        "importance": torch.ones_like(values),
        "rewards": torch.randn_like(values),
        "terminated": torch.zeros_like(values, dtype=torch.bool),
        "ended": torch.zeros_like(values, dtype=torch.bool),
        "cut_rows": torch.arange(len(values) - envs, len(values), device=values.device),
        "cut_observations": observations[:envs],
        "episode_steps": torch.randint_like(values, 50),
        "idle_steps": torch.zeros_like(values, dtype=torch.long),
    }
    return Batch(observations=observations, envs=envs, **(columns | changes))


def make_algorithm(
    name, network, gamma=0.99, advantage_error=0.0, cuda_graphs=False, idle_coef=0.0, **settings
):
    kind = resolve_name(ALGORITHMS[name])
    generator, capture = torch.Generator().manual_seed(0), Graphed if cuda_graphs else None
    context = Context(gamma, generator, advantage_error, capture, idle_coef=idle_coef)
    return kind(network, kind.Settings(**{"minibatch_size": 32, **settings}), context)


def weights_of(parameters):
    return torch.cat([parameter.detach().flatten() for parameter in parameters])


class BrightHalf:
    """A pixel task: name the half of the screen that is lit. Each step is a game."""

    def __init__(self, seed):
        self._random = np.random.default_rng(seed)
        self._deal()

    def _deal(self):
        self._half = int(self._random.integers(2))
        self.observation = np.zeros((4, 84, 84), np.uint8)
        self.observation[:, :, 42 * self._half : 42 * self._half + 42] = 200

    def send(self, action):
        self._reward = float(action == self._half)

    def receive(self):
        self._deal()
        return Step(self._reward, terminated=True, game=Game(self._reward, 1, False))
