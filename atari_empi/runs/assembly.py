"""From a Config to the objects that train."""

from collections.abc import Collection
from typing import NamedTuple

import torch

from atari_empi.algorithms import ALGORITHMS
from atari_empi.algorithms.base import Context
from atari_empi.envs.atari import AtariEnv
from atari_empi.envs.emulators import Emulator, GymnasiumEmulator, NativeEmulator
from atari_empi.envs.mean_frame import mean_frame
from atari_empi.envs.protocols import OBSERVATION_SHAPE, PROTOCOLS, Rules
from atari_empi.envs.seeds import training_seeds
from atari_empi.errors import UserError
from atari_empi.fast.process import keep_freed_memory, patient_threads
from atari_empi.networks.actor_critic import ActorCritic
from atari_empi.networks.pixel_trunk import PixelTrunk
from atari_empi.networks.trunks import TRUNKS
from atari_empi.runs import hardware
from atari_empi.runs.config import Config
from atari_empi.training.loop import Trainer
from atari_empi.training.rollout import Collector


class Placement(NamedTuple):
    device: torch.device
    dtype: torch.dtype
    threads: int


def place(config: Config) -> Placement:
    """Decide where the run computes, and refuse it if it cannot run here."""
    device = hardware.choose_device(config.device)
    frames = config.batch_size * torch.Size(OBSERVATION_SHAPE).numel()
    samples = config.algorithm_settings.largest_pass(config.batch_size)
    activations = samples * TRUNKS[config.network].training_bytes
    needed, limit = frames + activations, hardware.memory_limit(device)
    if needed > limit:
        culprit = (
            "envs × rollout-steps" if frames > activations else f"{config.algo}.minibatch-size"
        )
        raise UserError(
            f"{culprit}: a batch of {config.batch_size:,} steps needs about "
            f"{needed / 1e9:,.1f} GB, and the {device.type} has {limit / 1e9:,.1f} GB"
        )
    threads = config.threads or len(hardware.usable_cores())
    return Placement(device, hardware.choose_dtype(config.precision, device), threads)


def make_emulator(config: Config, rules: Rules) -> Emulator:
    if config.backend == "gymnasium":
        return GymnasiumEmulator(config.game, rules, config.wrappers)
    # Or each emulator would interrupt the collector before it had sent the next one its action.
    with patient_threads():
        return NativeEmulator(config.game, rules)


def check_can_run(configs: Collection[Config]) -> None:
    """Raise what starting each of these runs on this machine would."""
    for config in configs:
        place(config)
    check_wrappers(configs)


def check_wrappers(configs: Collection[Config]) -> None:
    for config in {config.wrappers: config for config in configs if config.wrappers}.values():
        make_emulator(config, PROTOCOLS[config.protocol])


def make_envs(config: Config) -> list[AtariEnv]:
    rules = PROTOCOLS[config.protocol]
    return [
        AtariEnv(make_emulator(config, rules), rules, training_seeds(config.seed, i, config.envs))
        for i in range(config.envs)
    ]


def make_network(config: Config, actions: int, placement: Placement) -> ActorCritic:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(config.seed)
        trunk = TRUNKS[config.network]
        trunks = [trunk(placement.dtype) for _ in range(1 if config.trunk == "shared" else 2)]
        return ActorCritic(actions, *trunks).to(placement.device)


def center_frames(network: ActorCritic, env: AtariEnv, seed: int) -> None:
    frame = torch.from_numpy(mean_frame(env, seed))
    env.restart(seeds_used=0)
    for module in network.modules():
        if isinstance(module, PixelTrunk):
            module.center_on(frame)


def make_trainer(
    config: Config, envs: list[AtariEnv], network: ActorCritic, placement: Placement
) -> Trainer:
    keep_freed_memory()
    # A stream apart from the one behind the first weights; run seeds are below 2³¹.
    generator = torch.Generator().manual_seed(2**31 + config.seed)
    cuda_graphs = config.cuda_graphs and placement.device.type == "cuda"
    context = Context(config.gamma, generator, config.advantage_error, cuda_graphs)
    collector = Collector(
        envs,
        network,
        generator,
        length=config.rollout_steps,
        gamma=config.gamma,
        gae_lambda=config.gae_lambda,
        cuda_graphs=cuda_graphs,
    )
    algorithm = ALGORITHMS[config.algo](network, config.algorithm_settings, context)
    return Trainer(collector, algorithm, config.horizon)
