"""What the benchmarks time: the Nature CNN, 8 × 128 steps an iteration."""

import tempfile
from collections.abc import Iterator
from typing import Any

from experiments.benchmarks.turns import Tick

ENVS, ROLLOUT_STEPS, MINIBATCH, EPOCHS = 8, 128, 256, 4
BATCH = ENVS * ROLLOUT_STEPS


def ours(tick: Tick, **settings: Any) -> None:
    """A real run, with its estimates, its record and an offline W&B mirror."""
    import atari_empi

    with tempfile.TemporaryDirectory() as folder:
        atari_empi.train(folder, on_iteration=lambda metrics: tick(), **settings)


def peer(tick: Tick, algo: str, vector_env: str, device: str, game: str) -> None:
    import sb3_contrib
    import stable_baselines3 as sb3
    from stable_baselines3.common import vec_env
    from stable_baselines3.common.callbacks import ConvertCallback
    from stable_baselines3.common.env_util import make_atari_env
    from stable_baselines3.common.logger import Logger

    class AtEachIteration(ConvertCallback):
        def _on_rollout_start(self) -> None:
            if self.model.num_timesteps:
                tick()

    games = make_atari_env(
        f"ale_py:{game.title().replace('_', '')}NoFrameskip-v4",
        ENVS,
        seed=1,
        vec_env_cls=getattr(vec_env, vector_env),
    )
    common = {
        "policy": "CnnPolicy",
        "env": vec_env.VecFrameStack(games, 4),
        "n_steps": ROLLOUT_STEPS,
        "batch_size": MINIBATCH,
        "learning_rate": 2.5e-4,
        "device": device,
    }
    if algo == "ppo":
        model = sb3.PPO(**common, n_epochs=EPOCHS, clip_range=0.1, ent_coef=0.01)
    else:
        model = sb3_contrib.TRPO(
            **common, cg_max_steps=10, sub_sampling_factor=5, n_critic_updates=3
        )
    model.set_logger(Logger(folder=None, output_formats=[]))
    try:
        model.learn(10**9, callback=AtEachIteration(None))
    finally:
        games.close()


def floor(tick: Tick, device: str, game: str) -> None:
    """The work that EMPI cannot avoid, one part after another with nothing between them."""
    import ale_py
    import numpy as np
    import torch

    from atari_empi.runs import assembly
    from atari_empi.runs.parsing import make_config

    config = make_config({"device": device, "game": game})
    placement = assembly.place(config)
    torch.set_num_threads(placement.threads)
    network = assembly.make_trainer(config, assembly.make_envs(config), placement).network
    envs = ale_py.AtariVectorEnv(game, ENVS, num_threads=min(ENVS, placement.threads))
    envs.reset(seed=1)
    chance = np.random.default_rng(1)

    def play() -> Iterator[np.ndarray]:
        for actions in chance.integers(network.actions, size=(ROLLOUT_STEPS, ENVS)):
            yield envs.step(actions)[0]

    # A minibatch from real play, because a training pass is faster the more its frames repeat.
    observations = chance.permutation(np.concatenate([stacks.copy() for stacks in play()]))
    frames = torch.from_numpy(observations[:MINIBATCH].copy()).to(placement.device)
    del observations
    while True:
        for _ in play():
            pass
        with network.frozen():
            for _ in range(ROLLOUT_STEPS):
                network.heads["policy"](network.encode(network.trunk, frames[:ENVS])).tolist()
        for _ in range(EPOCHS * BATCH // MINIBATCH):
            network.zero_grad()
            log_probs, values = network(frames)
            (log_probs.sum() + values.sum()).backward()
        with network.frozen():
            for _ in range(2 * BATCH // MINIBATCH):
                network.log_probs(frames).tolist()
        tick()
