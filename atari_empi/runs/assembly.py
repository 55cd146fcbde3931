"""From a Config to the objects that train. This is the one place that applies `fast/`."""

import contextlib
import itertools
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import torch

from atari_empi.algorithms.base import Algorithm, Context
from atari_empi.envs.atari import AtariEnv
from atari_empi.envs.emulators import Emulator, GymnasiumEmulator, NativeEmulator
from atari_empi.envs.frame_statistics import frame_statistics
from atari_empi.envs.protocols import OBSERVATION_SHAPE, PROTOCOLS, Rules
from atari_empi.envs.seeds import audit_seeds, training_seeds
from atari_empi.errors import UserError
from atari_empi.fast.cuda_graphs import Graphed
from atari_empi.fast.network import accelerate
from atari_empi.fast.process import keep_freed_memory, patient_threads
from atari_empi.networks import ActorCritic, Frames
from atari_empi.runs import architecture, hardware, plugins
from atari_empi.runs.config import Config
from atari_empi.training.audit import Audit
from atari_empi.training.estimator import Estimator
from atari_empi.training.loop import Trainer
from atari_empi.training.rollout import Collector


class Placement(NamedTuple):
    device: torch.device
    dtype: torch.dtype
    threads: int


def place(config: Config, known: dict[str, architecture.Sizes] | None = None) -> Placement:
    """Decide where the run computes, and refuse it if it cannot run here."""
    device = hardware.choose_device(config.device)
    frames = (
        config.algorithm_settings.batches_held
        * config.batch_size
        * torch.Size(OBSERVATION_SHAPE).numel()
    )
    samples = config.algorithm_settings.largest_pass(config.batch_size)
    sizes = architecture.sizes_of(config, {} if known is None else known)
    activations = samples * sizes.training_bytes
    needed, limit = frames + activations, hardware.memory_limit(device)
    if needed > limit:
        culprit = (
            "envs × rollout-steps" if frames > activations else f"{config.algo_name}.minibatch-size"
        )
        raise UserError(
            f"{culprit}: a batch of {config.batch_size:,} steps needs about "
            f"{needed / 1e9:,.1f} GB, and the {device.type} has {limit / 1e9:,.1f} GB"
        )
    threads = config.threads or hardware.usable_threads()
    return Placement(device, hardware.choose_dtype(config.precision, device), threads)


@contextlib.contextmanager
def strict_arithmetic() -> Iterator[None]:
    """float32 means float32, where a GPU would use TF32, and cuDNN repeats its sums."""
    before = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("highest")
    try:
        with torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False):
            yield
    finally:
        torch.set_float32_matmul_precision(before)


def make_emulator(config: Config, rules: Rules) -> Emulator:
    if config.backend == "gymnasium":
        return GymnasiumEmulator(config.game, rules, config.wrappers)
    # Or each emulator would interrupt the collector before it had sent the next one its action.
    with patient_threads():
        return NativeEmulator(config.game, rules)


def check_can_run(configs: Collection[Config]) -> None:
    """Raise what starting each of these runs on this machine would."""
    known: dict[str, architecture.Sizes] = {}
    for config in configs:
        place(config, known)
    check_wrappers(configs)


def check_wrappers(configs: Collection[Config]) -> None:
    for config in {config.wrappers: config for config in configs if config.wrappers}.values():
        make_emulator(config, PROTOCOLS[config.protocol])


def start_envs(config: Config, rules: Rules, seeds: Sequence[Sequence[int]]) -> list[AtariEnv]:
    """An env for each list of seeds."""
    emulators = (make_emulator(config, rules) for _ in seeds)
    columns = (emulators, itertools.repeat(rules), seeds)
    if config.backend == "gymnasium":  # users' wrappers need not be safe in threads
        return list(map(AtariEnv, *columns))
    # Making an emulator and starting its game each load the ROM, and the second frees the GIL.
    with ThreadPoolExecutor() as pool:
        return list(pool.map(AtariEnv, *columns))


def make_envs(config: Config) -> list[AtariEnv]:
    seeds = [training_seeds(config.seed, i, config.envs) for i in range(config.envs)]
    return start_envs(config, PROTOCOLS[config.protocol], seeds)


def for_playing(network: ActorCritic, device: str) -> ActorCritic:
    return accelerate(network.to(hardware.choose_device(device)), weights_are_final=True)


def center_frames(network: ActorCritic, env: AtariEnv, seed: int) -> float:
    """Returns the gain that the frames end up with."""
    mean, contrast = frame_statistics(env, seed)
    env.restart(seeds_used=0)
    inputs = [module for module in network.modules() if isinstance(module, Frames)]
    for frames in inputs:
        frames.fit(torch.from_numpy(mean), contrast)
    return round(inputs[0].gain, 3)


def make_trainer(
    config: Config,
    envs: list[AtariEnv],
    placement: Placement,
    should_stop: Callable[[], bool] = lambda: False,
) -> Trainer:
    keep_freed_memory()
    bf16 = placement.dtype == torch.bfloat16
    plain = architecture.make_network(config, envs[0].action_count, bf16)
    network = accelerate(plain.to(placement.device))
    capture = Graphed if config.wants_graphs and placement.device.type == "cuda" else None
    # Streams apart from the one behind the first weights; run seeds are below 2²⁰.
    generator = torch.Generator().manual_seed(2**31 + config.seed)
    context = Context(
        config.gamma,
        generator,
        config.advantage_error,
        capture,
        config.gae_lambda,
        config.idle_coef,
    )
    collector = Collector(
        envs,
        network,
        generator,
        length=config.rollout_steps,
        gamma=config.gamma,
        gae_lambda=config.gae_lambda,
        capture=capture,
    )
    with architecture.seeded(2**30 + config.seed):
        algorithm = _algorithm_class(config)(network, config.algorithm_settings, context)
        estimators = _make_estimators(config)
        if config.audit_every and config.audit_steps:
            # First, or a stop in it would save plug-ins that had seen an iteration never logged.
            estimators = {"audit": _make_audit(config, envs, should_stop), **estimators}
        return Trainer(collector, algorithm, config.horizon, estimators)


def _make_audit(config: Config, envs: list[AtariEnv], should_stop: Callable[[], bool]) -> Audit:
    def make_env(index: int, audit: int) -> AtariEnv:
        rules, seeds = PROTOCOLS[config.protocol], audit_seeds(config.seed, index, len(envs), audit)
        return AtariEnv(make_emulator(config, rules), rules, seeds)

    return Audit(
        make_env=make_env,
        head_starts=lambda: [env.game_steps for env in envs],
        interval=config.audit_every,
        length=config.audit_steps,
        batch_size=config.batch_size,
        gamma=config.gamma,
        seed=config.seed,
        should_stop=should_stop,
    )


def _algorithm_class(config: Config) -> type[Algorithm]:
    return plugins.load_subclass(config.algorithm_class, "algo", Algorithm)


def _make_estimators(config: Config) -> dict[str, Estimator]:
    for name in config.estimators:
        plugins.load_subclass(name, "estimators", Estimator)
    return {name: plugins.build(name, "estimators", config.groups) for name in config.estimators}
