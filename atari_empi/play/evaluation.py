"""Whole games with a saved policy, on seeds that it never trained on."""

import dataclasses
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from atari_empi.envs.atari import AtariEnv
from atari_empi.envs.interface import Env, Game
from atari_empi.envs.protocols import MAX_FRAMES, PROTOCOLS, Rules
from atari_empi.envs.seeds import evaluation_seeds
from atari_empi.errors import UserError
from atari_empi.play.policy import SavedPolicy
from atari_empi.reports.intervals import Interval, mean_interval
from atari_empi.reports.published import has_human_score, human_normalised
from atari_empi.runs.assembly import make_emulator
from atari_empi.runs.config import Config
from atari_empi.settings import read_count

ENVS = 8


class Evaluation(NamedTuple):
    game: str
    trained_steps: int
    games: list[Game]
    score: Interval
    """The mean over games, with its 95% interval."""
    human_normalised: Interval | None


def play(
    envs: Sequence[Env], act: Callable[[np.ndarray], Sequence[int]], episodes: int
) -> list[Game]:
    """Each env plays a fixed share. Taking the first games to end would favour short ones."""
    remaining = [len(range(index, episodes, len(envs))) for index in range(len(envs))]
    games = []
    while playing := [index for index, left in enumerate(remaining) if left]:
        actions = act(np.stack([envs[index].observation for index in playing]))
        for index, action in zip(playing, actions, strict=True):
            envs[index].send(action)
        for index in playing:
            if game := envs[index].receive().game:
                games.append(game)
                remaining[index] -= 1
    return games


def playing_rules(config: Config, protocol: str | None, max_frames: int) -> Rules:
    """The training rules with `protocol`'s randomness. The actions must stay as trained."""
    if protocol is not None and protocol not in PROTOCOLS:
        raise UserError(f"protocol: expected {' or '.join(PROTOCOLS)}, got {protocol!r}")
    if not 100 <= max_frames <= 10**9:
        raise UserError(f"max-frames: expected 100 to 1,000,000,000, got {max_frames:,}")
    randomness = PROTOCOLS[protocol or config.protocol]
    return dataclasses.replace(
        PROTOCOLS[config.protocol],
        sticky_probability=randomness.sticky_probability,
        max_noops=randomness.max_noops,
        max_frames=max_frames,
    )


def actor(policy: SavedPolicy, greedy: bool) -> Callable[[np.ndarray], list[int]]:
    chance = np.random.default_rng(policy.config.seed)

    def act(observations: np.ndarray) -> list[int]:
        log_probs = policy.log_probs(observations)
        return (log_probs + (not greedy) * chance.gumbel(size=log_probs.shape)).argmax(-1).tolist()

    return act


def evaluate(
    run: Path | str,
    episodes: int | str = 30,
    *,
    greedy: bool = False,
    protocol: str | None = None,
    max_frames: int = MAX_FRAMES,
) -> Evaluation:
    """Play `episodes` games. `protocol` lends its sticky actions and no-op starts."""
    episodes = read_count("episodes", episodes)
    policy = SavedPolicy(run)
    config, rules = policy.config, playing_rules(policy.config, protocol, max_frames)
    envs = [
        AtariEnv(make_emulator(config, rules), rules, evaluation_seeds(config.seed, index, ENVS))
        for index in range(min(ENVS, episodes))
    ]
    games = play(envs, actor(policy, greedy), episodes)
    scores = [game.score for game in games]
    normalised = None
    if has_human_score(config.game):
        normalised = mean_interval(human_normalised(config.game, scores))
    return Evaluation(config.game, policy.steps, games, mean_interval(scores), normalised)
