"""Game names, however they are spelled."""

import functools
import re

from atari_empi.errors import suggestion

# ALE lists these, but they need two players and loading one exits the process.
TWO_PLAYER_GAMES = frozenset({"combat", "joust", "maze_craze", "warlords"})


@functools.cache
def playable_games() -> tuple[str, ...]:
    from ale_py import roms

    return tuple(sorted(set(roms.get_all_rom_ids()) - TWO_PLAYER_GAMES))


def _letters(name: str) -> str:
    name = re.sub(r"^ale/|(noframeskip|deterministic)?(-v\d)?$|['’]s\b", "", name.strip().lower())
    return re.sub(r"[\W_]", "", name)


def canonical_game(name: str) -> str:
    """Turn `Pong`, `ALE/Pong-v5`, `PongNoFrameskip-v4` or `beam rider` into ALE's ROM name."""
    games = {game.replace("_", ""): game for game in (*playable_games(), *TWO_PLAYER_GAMES)}
    game = games.get(_letters(name))
    if game is None:
        raise ValueError(f"unknown game {name!r}{suggestion(_letters(name), playable_games())}")
    if game in TWO_PLAYER_GAMES:
        raise ValueError(f"{game} needs two players, so ALE cannot run it")
    return game
