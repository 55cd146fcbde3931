"""Game names, however they are spelled."""

import functools
import json
import re
from importlib import metadata

from atari_empi.errors import UserError, suggestion

# ALE lists these, but they need two players and loading one exits the process.
TWO_PLAYER_GAMES = frozenset({"combat", "joust", "maze_craze", "warlords"})


@functools.cache
def playable_games() -> tuple[str, ...]:
    # Importing ale_py would import Gymnasium, which `status` has no time for.
    listing = metadata.distribution("ale-py").locate_file("ale_py/roms/md5.json")
    games = {name.removesuffix(".bin") for name in json.loads(listing.read_text())}
    return tuple(sorted(games - TWO_PLAYER_GAMES))


# Any name matches; a plain one is all `title`.
_GYMNASIUM_ID = re.compile(
    r"(?:ale_py:)?(?P<namespace>ale/)?(?P<title>.*?)(?P<ram>-ram)?"
    r"(?P<skip>noframeskip|deterministic)?(?:-v(?P<version>\d))?",
    re.DOTALL,
)


def _id_parts(name: str) -> re.Match[str]:
    parts = _GYMNASIUM_ID.fullmatch(name.strip().lower())
    assert parts is not None
    return parts


def _letters(name: str) -> str:
    return re.sub(r"['’]s\b|[\W_]", "", name.lower())


def canonical_game(name: str) -> str:
    """Turn `Pong`, `ALE/Pong-v5`, `PongNoFrameskip-v4` or `beam rider` into ALE's ROM name."""
    parts = _id_parts(name)
    letters = _letters(parts["title"])
    games = {game.replace("_", ""): game for game in (*playable_games(), *TWO_PLAYER_GAMES)}
    game = games.get(letters)
    if game is None:
        raise ValueError(f"unknown game {name!r}{suggestion(letters, playable_games())}")
    if game in TWO_PLAYER_GAMES:
        raise ValueError(f"{game} needs two players, so ALE cannot run it")
    if parts["ram"]:
        raise ValueError(f"{name!r} observes the RAM, but agents here see pixels; use {game}")
    return game


def _departure_from_classic(name: str) -> str | None:
    """What Gymnasium means by this id that the default protocol does not do."""
    parts = _id_parts(name)
    if parts["namespace"] or parts["version"] in ("0", "5"):
        return "sticky actions"
    if parts["version"] and not parts["skip"]:
        return "a random frame skip"
    if parts["skip"] == "deterministic" and canonical_game(name) == "space_invaders":
        return "a frame skip of 3"
    return None


def check_protocol_is_chosen(name: str, protocol: str | None) -> None:
    """Refuse a game id that implies other rules than the default, unless a protocol was given."""
    if protocol is None and (departure := _departure_from_classic(name)):
        raise UserError(
            f"game: in Gymnasium {name!r} means {departure}, but here the protocol sets the rules. "
            "Set protocol to sticky (sticky actions, the full action set) or classic (no sticky "
            "actions, the game's own action set); both have a frame skip of 4"
        )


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
