"""Whole games with a saved policy, on seeds that it never trained on."""

import dataclasses
import hashlib
import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from atari_empi.envs.atari import AtariEnv
from atari_empi.envs.interface import Game
from atari_empi.envs.protocols import MAX_FRAMES, PROTOCOLS, Rules
from atari_empi.envs.seeds import MAX_RUN_SEED, evaluation_seeds
from atari_empi.errors import UserError
from atari_empi.play import saved_games
from atari_empi.play.policy import SavedPolicy
from atari_empi.play.saved_games import Conditions, SavedGame
from atari_empi.reports.intervals import Interval, mean_interval
from atari_empi.reports.published import has_human_score, human_normalised
from atari_empi.runs import plugins
from atari_empi.runs.assembly import start_envs
from atari_empi.runs.config import Config
from atari_empi.settings import read_count

log = logging.getLogger(__name__)

ENVS = 8
MAX_EPISODES = 10**6


class Scorecard(NamedTuple):
    game: str
    trained_steps: int
    games: list[Game]
    score: Interval
    """The mean over games, with its 95% interval."""
    human_normalised: Interval | None


def game_seed(seed: int, index: int) -> int:
    """For game number `index` of the series `seed`. No run ever trains on it."""
    if not 0 <= seed <= MAX_RUN_SEED:
        raise UserError(f"seed: expected 0 to {MAX_RUN_SEED:,}, got {seed:,}")
    blocks, place = divmod(index, len(evaluation_seeds(seed, 0, 1)))
    return evaluation_seeds((seed + blocks) % (MAX_RUN_SEED + 1), 0, 1)[place]


def play(
    envs: Sequence[AtariEnv],
    seeds: Sequence[int],
    log_probs: Callable[[np.ndarray], np.ndarray],
    greedy: bool,
) -> Iterator[Game]:
    """A game for each of `seeds`, which every env was made with. Its seed decides all of a game.

    They come in that order and not as they end, so that stopping early does not favour short ones.
    """
    waiting, ended, given = iter(range(len(seeds))), dict[int, Game](), 0
    playing: dict[AtariEnv, tuple[int, np.random.Generator]] = {}

    def begin_next_game(env: AtariEnv) -> None:
        if (index := next(waiting, None)) is not None:
            if index:  # a new env has begun the first
                env.restart(seeds_used=index)
            playing[env] = index, np.random.default_rng(seeds[index])

    for env in envs:
        begin_next_game(env)
    while playing:
        rows = log_probs(np.stack([env.observation for env in playing]))
        for (env, (_, chance)), row in zip(playing.items(), rows, strict=True):
            env.send(int((row if greedy else row + chance.gumbel(size=len(row))).argmax()))
        for env in list(playing):
            if game := env.receive().game:
                ended[playing.pop(env)[0]] = game
                begin_next_game(env)
        while given in ended:
            yield ended.pop(given)
            given += 1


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


def _edited_plugins(policy: SavedPolicy) -> dict[str, str]:
    """Today's digest of each plug-in that takes part in play and has changed since training."""
    config, launches = policy.config, policy.folder.manifest().launches
    trained = launches[-1].get("plugins", {}) if launches else {}
    playing = [name for name in (config.network, *config.wrappers) if name in trained]
    today = {name: plugins.digest(plugins.sources(name)) for name in playing}
    return {name: digest for name, digest in today.items() if digest != trained[name]}


def _digest(policy: SavedPolicy, code: Iterable[str]) -> str:
    tensors = policy.network.state_dict().values()
    data = b"".join(each.cpu().flatten().view(torch.uint8).numpy().tobytes() for each in tensors)
    return hashlib.sha256(data + "".join(code).encode()).hexdigest()[:12]


def _games(policy: SavedPolicy, conditions: Conditions, seeds: Sequence[int]) -> Iterator[Game]:
    """Those that are saved already, and the rest as they are played and saved."""
    config, folder, edited = policy.config, policy.folder, _edited_plugins(policy)
    if edited:
        log.warning(
            "%s has changed since %s trained, and plays as it is today. For a sweep's newest copy, "
            "run `python SWEEP/frozen-code evaluate`.",
            ", ".join(edited),
            folder.path,
        )
    weights = _digest(policy, edited.values())
    rules = playing_rules(config, conditions.protocol, conditions.max_frames)
    saved = {
        game.seed: Game(game.score, game.length, game.truncated)
        for game in saved_games.read_evaluations(folder)
        if (game.steps, game.weights, game.conditions) == (policy.steps, weights, conditions)
    }
    unplayed = [seed for seed in seeds if seed not in saved]
    envs = start_envs(config, rules, [unplayed for _ in unplayed[:ENVS]])
    fresh = play(envs, unplayed, policy.log_probs, conditions.greedy)
    about = {"steps": policy.steps, "weights": weights, **conditions._asdict()}
    can_save = True
    for seed in seeds:
        game = saved.get(seed) or next(fresh)
        try:
            if can_save and seed not in saved:
                saved_games.save_game(folder, SavedGame(**about, seed=seed, **game._asdict()))
        except OSError as error:  # someone else's run can be scored all the same
            can_save = False
            log.warning("the games cannot be saved in %s: %s", folder.path, error.strerror)
        yield game


def evaluate(
    run: Path | str,
    episodes: int | str = 30,
    *,
    greedy: bool = False,
    protocol: str | None = None,
    max_frames: int = MAX_FRAMES,
    seed: int | None = None,
    device: str = "auto",
    on_game: Callable[[Game], None] = lambda game: None,
) -> Scorecard:
    """Score `RUN` or `RUN@STEPS` over `episodes` games, which are saved and never played twice.

    `protocol` lends its sticky actions and no-op starts. `seed` chooses the series of games, and is
    by default the run's own.
    """
    if (episodes := read_count("episodes", episodes)) > MAX_EPISODES:
        raise UserError(f"episodes: expected at most {MAX_EPISODES:,}, got {episodes:,}")
    policy = SavedPolicy(run, device)
    config, games = policy.config, []
    seeds = [game_seed(config.seed if seed is None else seed, index) for index in range(episodes)]
    for game in _games(policy, Conditions(protocol or config.protocol, greedy, max_frames), seeds):
        games.append(game)
        on_game(game)
    scores = [game.score for game in games]
    normalised = None
    if has_human_score(config.game):
        normalised = mean_interval(human_normalised(config.game, scores))
    return Scorecard(config.game, policy.steps, games, mean_interval(scores), normalised)
