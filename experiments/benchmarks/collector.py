"""The processor time that the collector's own thread spends on each env step, network aside.

Usage: python -m experiments.benchmarks.collector
"""

import statistics
import time
from collections.abc import Callable

import torch
from torch import Tensor, nn

from atari_empi.envs.atari import AtariEnv
from atari_empi.fast.process import keep_freed_memory
from atari_empi.networks import ActorCritic
from atari_empi.runs.assembly import make_envs
from atari_empi.runs.parsing import make_config
from atari_empi.training.rollout import Collector

# Pong's games are long, so none of these steps waits for a reset.
GAME, ENVS, LENGTH, ROUNDS = "pong", 64, 16, 15


class OnePixel(nn.Module):
    def forward(self, frames: Tensor) -> Tensor:
        return frames[:, 0, 0, :1].float()


def emulate(envs: list[AtariEnv]) -> None:
    for _ in range(LENGTH):
        for env in envs:
            env.emulator.send(0)
        for env in envs:
            env.emulator.receive()


def microseconds(play: Callable[[], object]) -> float:
    started = time.thread_time()
    play()
    return (time.thread_time() - started) / (ENVS * LENGTH) * 1e6


def main() -> None:
    torch.set_num_threads(1)
    keep_freed_memory()
    envs = make_envs(make_config({"game": GAME, "envs": ENVS}))
    network = ActorCritic(envs[0].action_count, 1, OnePixel())
    collector = Collector(envs, network, torch.Generator(), length=LENGTH, gamma=0.9, gae_lambda=1)
    rounds = [
        (microseconds(collector.collect), microseconds(lambda: emulate(envs)))
        for _ in range(ROUNDS)
    ]
    whole, floor = map(statistics.median, zip(*rounds, strict=True))
    print(f"{whole:.0f} µs for each step, which caps a run at {1e6 / whole:,.0f} steps/s")
    print(f"{floor:.0f} µs to send to ALE and receive alone; the ratio is {whole / floor:.2f}")


if __name__ == "__main__":
    main()
