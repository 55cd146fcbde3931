"""Envs and a network in, a Batch out."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from atari_empi.envs.interface import Env, Game, Step
from atari_empi.fast.process import torch_threads
from atari_empi.networks import ActorCritic
from atari_empi.training.batch import NO_REWARD_YET, Batch, Trajectories, assess


class Rollout(NamedTuple):
    batch: Batch
    games: list[tuple[int, Game]]
    """The games that ended, each with the number of this batch's steps taken by then."""
    acting_seconds: float


def _wait_after(wait: int, step: Step) -> int:
    """What `Trajectories.idle_steps` becomes."""
    if step.game is not None or (wait == NO_REWARD_YET and not step.reward):
        return NO_REWARD_YET
    return 0 if step.reward or step.ended else wait + 1


class Collector:
    """Plays `length` steps in each env with the network's current weights."""

    def __init__(
        self,
        envs: Sequence[Env],
        network: ActorCritic,
        generator: torch.Generator,
        *,
        length: int,
        gamma: float,
        gae_lambda: float,
        capture: Callable[[Callable], Callable] | None = None,
    ) -> None:
        self.envs = envs
        self.episode_steps = [0] * len(envs)
        self.idle_steps = [NO_REWARD_YET] * len(envs)
        self._network = network
        self._generator = generator
        self._length = length
        self._gamma = gamma
        self._gae_lambda = gae_lambda
        # A graph outlives a frozen block, so it must read the live weights, never prepared copies.
        live = partial(network.encode, network.trunk)
        self._graph = capture(partial(self._act, live)) if capture else None
        self._staging = torch.from_numpy(np.stack([env.observation for env in envs]))
        if network.device.type == "cuda":
            self._staging = self._staging.pin_memory()

    def collect(self) -> Rollout:
        network, shape = self._network, (self._length, len(self.envs))
        observations = self._staging.new_empty(
            (self._length, *self._staging.shape), device=network.device
        )
        features = next(network.heads.parameters()).new_empty((*shape, network.features))
        actions: list[int] = []
        outcomes: list[Step] = []
        noise = self._gumbel_noise()
        groups = self._groups()
        acting_seconds = 0.0
        threads = 1 if len(groups) > 1 else torch.get_num_threads()
        with torch.no_grad() if self._graph else network.frozen(), torch_threads(threads):
            deciders = self._deciders(len(groups))
            for step in range(self._length):
                for group, decide in zip(groups, deciders, strict=True):
                    if step:
                        outcomes += [env.receive() for env in self.envs[group]]
                    started = time.perf_counter()
                    seen = self._observe(group, into=observations[step, group])
                    chosen, encoded = decide(seen, noise[step, group])
                    sent = chosen.tolist()  # the step's one host sync
                    acting_seconds += time.perf_counter() - started
                    for env, action in zip(self.envs[group], sent, strict=True):
                        env.send(action)
                    features[step, group] = encoded
                    actions += sent
            outcomes += [env.receive() for env in self.envs]
        steps = self._trajectories(observations, actions, outcomes)
        batch = assess(
            steps, network, self._gamma, self._gae_lambda, features=features.flatten(0, 1)
        )
        games = [
            ((row // steps.envs + 1) * steps.envs, outcome.game)
            for row, outcome in enumerate(outcomes)
            if outcome.game is not None
        ]
        return Rollout(batch, games, acting_seconds)

    def _groups(self) -> list[slice]:
        """The envs that act together.

        With few cores, one half acts on a single thread while the other half emulates, so no core
        waits. With more cores, or a GPU, acting for all at once is quicker.
        """
        count = len(self.envs)
        if self._network.device.type == "cpu" and 1 < torch.get_num_threads() < min(4, count):
            return [slice(0, count // 2), slice(count // 2, count)]
        return [slice(0, count)]

    def _deciders(self, groups: int) -> list[Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]]:
        if self._graph:
            return [self._graph] * groups
        return [partial(self._act, encode) for encode in self._network.encoders(groups)]

    def _gumbel_noise(self) -> Tensor:
        """Drawn on the CPU, so that a run's random state can move between devices."""
        noise = torch.empty(self._length, len(self.envs), self._network.actions)
        noise.exponential_(generator=self._generator).clamp_(min=1e-20)
        return -noise.log().to(self._network.device)

    def _observe(self, group: slice, into: Tensor) -> Tensor:
        host = into if into.is_cpu else self._staging[group]
        np.stack([env.observation for env in self.envs[group]], out=host.numpy())
        return into.copy_(host, non_blocking=True)

    def _act(self, encode: Callable, observations: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """Actions, and the features from which the rest is computed once for the whole batch."""
        features = encode(observations)
        return (self._network.heads["policy"](features) + noise).argmax(-1), features

    def _trajectories(
        self, observations: Tensor, actions: list[int], outcomes: list[Step]
    ) -> Trajectories:
        device, envs = self._network.device, len(self.envs)
        dtype = next(self._network.heads.parameters()).dtype
        rewards, terminated, _, finals, _ = zip(*outcomes, strict=True)
        episode_steps, idle_steps = list(self.episode_steps), list(self.idle_steps)
        for row, step in enumerate(outcomes):
            episode_steps.append(0 if step.ended else episode_steps[row] + 1)
            idle_steps.append(_wait_after(idle_steps[row], step))
        self.episode_steps, self.idle_steps = episode_steps[-envs:], idle_steps[-envs:]
        first = (self._length - 1) * envs
        cut = {first + index: env.observation for index, env in enumerate(self.envs)}
        cut |= {row: final for row, final in enumerate(finals) if final is not None}

        def column(values: Sequence[float], dtype: torch.dtype | None = None) -> Tensor:
            return torch.as_tensor(np.array(values), dtype=dtype, device=device)

        return Trajectories(
            observations=observations.flatten(0, 1),
            actions=column(actions),
            rewards=column(rewards, dtype),
            terminated=column(terminated),
            ended=column([step.ended for step in outcomes]),
            episode_steps=column(episode_steps[:-envs], dtype),
            idle_steps=column(idle_steps[:-envs]),
            cut_rows=column([*cut]),
            cut_observations=torch.as_tensor(np.stack([*cut.values()]), device=device),
            envs=envs,
        )
