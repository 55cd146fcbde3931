"""Whole games with a saved policy, on seeds that it never trained on."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from atari_empi.envs.atari import AtariEnv
from atari_empi.envs.interface import Env, Game
from atari_empi.envs.protocols import MAX_FRAMES
from atari_empi.envs.seeds import evaluation_seeds
from atari_empi.play.policy import SavedPolicy
from atari_empi.reports.intervals import Interval, mean_interval
from atari_empi.reports.published import has_human_score, human_normalised
from atari_empi.runs.assembly import make_emulator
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
    policy = SavedPolicy(run, greedy)
    config, rules = policy.config, policy.rules(protocol, max_frames)
    envs = [
        AtariEnv(make_emulator(config, rules), rules, evaluation_seeds(config.seed, index, ENVS))
        for index in range(min(ENVS, episodes))
    ]
    with policy.network.frozen():
        games = play(envs, policy.act, episodes)
    scores = [game.score for game in games]
    normalised = None
    if has_human_score(config.game):
        normalised = mean_interval(human_normalised(config.game, scores))
    return Evaluation(config.game, policy.steps, games, mean_interval(scores), normalised)
