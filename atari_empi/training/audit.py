"""What an update really gained, measured on a long stream of fresh play by the new policy.

With ρ = π/π′ for the action taken, and TD errors δ under any critic,

    zₜ = 1 + γ ρₜ₋₁ zₜ₋₁        eₜ = zₜ (1 − ρₜ) + γλ eₜ₋₁        gain = mean(eₜ δₜ)

where z and e start afresh with each episode. This is mean(zₜ (1 − ρₜ) Âₜ) summed backwards, so that
no step need be kept. At λ = 1 it estimates V^π′ − V^π over the states that π′ visits, to all orders
and whatever the critic (Eq. 4). docs/degradation.md says what it assumes.
"""

import contextlib
import math
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from atari_empi import bounds
from atari_empi.envs.interface import Env
from atari_empi.errors import Interrupted
from atari_empi.networks import ActorCritic
from atari_empi.training.batch import Batch
from atari_empi.training.estimator import Estimates, Estimator
from atari_empi.training.rollout import Collector

LAMBDA = 1.0
# Steps held at once, and played between two looks for a stop signal.
PIECE = 1024
# The most that an env plays to reach the age of a training game, and again to fill its traces.
MAX_HEAD_START = 4096


@contextlib.contextmanager
def _global_randomness_kept() -> Iterator[None]:
    """Users' wrappers may seed it or draw from it, in the training envs as in the audit's."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng(devices=[]):
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


class GainTraces:
    """The z and e of each env, carried from one piece of the stream to the next."""

    def __init__(self, envs: int, gamma: float, lam: float) -> None:
        self._gamma, self._lam = gamma, lam
        self._carried, self._credit = np.zeros((2, envs))

    def gains(self, batch: Batch, old_log_probs: torch.Tensor) -> np.ndarray:
        """Each env's sum of eₜ δₜ over the batch."""
        ratios = bounds.likelihood_ratio(
            batch.log_probs.double(), old_log_probs.double(), batch.actions
        )
        columns = torch.stack([ratios, batch.td_errors, batch.episode_steps > 0]).cpu().numpy()
        total = np.zeros(batch.envs)
        for ratio, error, goes_on in columns.reshape(3, -1, batch.envs).swapaxes(0, 1):
            weight = 1 + self._gamma * goes_on * self._carried
            self._carried = ratio * weight
            self._credit = weight * (1 - ratio) + self._gamma * self._lam * goes_on * self._credit
            total += self._credit * error
        return total


@dataclass
class Audit(Estimator):
    """Keeps no state: each audit follows from the two networks, the step and the training envs."""

    make_env: Callable[[int, int], Env]
    """A fresh env, given its index and the audit's number."""
    head_starts: Callable[[], Sequence[int]]
    """How many steps each training env is into its game. The audit has one env for each."""
    interval: int
    length: int
    batch_size: int
    gamma: float
    seed: int
    should_stop: Callable[[], bool] = lambda: False
    lam: float = LAMBDA

    @_global_randomness_kept()
    def before_batch(self, previous: ActorCritic, network: ActorCritic, steps: int) -> Estimates:
        if steps % self.interval >= self.batch_size:
            return {}
        ages, envs = self.head_starts(), []
        for index in range(len(ages)):
            self._obey_stop()  # a thousand emulators take minutes to load
            envs.append(self.make_env(index, steps // self.interval))
        (stream,) = np.random.SeedSequence([self.seed, steps]).generate_state(1)
        generator = torch.Generator().manual_seed(int(stream))
        self._play_head_starts(envs, ages, network, generator)
        gains, played = self._measure(envs, previous, network, generator)
        return {
            "audit/gain": gains.mean(),
            "audit/gain_se": gains.std(ddof=1) / math.sqrt(len(envs)) if len(envs) > 1 else None,
            "audit/steps": played,
        }

    def _play_head_starts(
        self,
        envs: Sequence[Env],
        ages: Sequence[int],
        network: ActorCritic,
        generator: torch.Generator,
    ) -> None:
        with network.frozen():
            for time in range(min(max(ages), MAX_HEAD_START)):
                self._obey_stop()
                playing = [env for env, age in zip(envs, ages, strict=True) if time < age]
                seen = torch.from_numpy(np.stack([env.observation for env in playing]))
                policy = network.log_probs(seen.to(network.device)).exp().cpu()
                actions = policy.multinomial(1, generator=generator).flatten().tolist()
                for env, action in zip(playing, actions, strict=True):
                    env.send(action)
                for env in playing:
                    env.receive()

    def _measure(
        self,
        envs: Sequence[Env],
        previous: ActorCritic,
        network: ActorCritic,
        generator: torch.Generator,
    ) -> tuple[np.ndarray, int]:
        """Each env's mean gain, and the number of steps behind them."""
        length = math.ceil(min(PIECE, self.length) / len(envs))
        collector = Collector(
            envs, network, generator, length=length, gamma=self.gamma, gae_lambda=0
        )
        traces = GainTraces(len(envs), self.gamma, self.lam)

        def play_piece() -> np.ndarray:
            self._obey_stop()
            batch = collector.collect().batch
            return traces.gains(batch, previous.batch_log_probs(batch.observations))

        pieces = math.ceil(self.length / (length * len(envs)))
        # The traces begin empty, and take a few horizons to fill.
        for _ in range(math.ceil(min(2 / (1 - self.gamma), MAX_HEAD_START) / length)):
            play_piece()
        totals = sum((play_piece() for _ in range(pieces)), np.zeros(len(envs)))
        return totals / (pieces * length), pieces * length * len(envs)

    def _obey_stop(self) -> None:
        if self.should_stop():
            raise Interrupted
