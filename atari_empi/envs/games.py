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


GAME_SETS = {
    # Aitchison et al. (2023).
    "atari5": "battle_zone double_dunk name_this_game phoenix qbert",
    # Schulman et al. (2015).
    "trpo7": "beam_rider breakout enduro pong qbert seaquest space_invaders",
    "atari57": """
        alien amidar assault asterix asteroids atlantis bank_heist battle_zone beam_rider berzerk
        bowling boxing breakout centipede chopper_command crazy_climber defender demon_attack
        double_dunk enduro fishing_derby freeway frostbite gopher gravitar hero ice_hockey jamesbond
        kangaroo krull kung_fu_master montezuma_revenge ms_pacman name_this_game phoenix pitfall
        pong private_eye qbert riverraid road_runner robotank seaquest skiing solaris
        space_invaders star_gunner surround tennis time_pilot tutankham up_n_down venture
        video_pinball wizard_of_wor yars_revenge zaxxon
    """,
}


def games_in(name: str) -> list[str]:
    """The games of the set called `name`, or else just `name`."""
    members = GAME_SETS.get(_letters(name))
    return members.split() if members else [name]
