import ale_py
import gymnasium
import pytest
from ale_py import roms

from atari_empi.envs.games import (
    GAME_SETS,
    TWO_PLAYER_GAMES,
    canonical_game,
    check_protocol_is_chosen,
    games_in,
    playable_games,
)
from atari_empi.errors import UserError


@pytest.mark.parametrize(
    ("name", "game"),
    [
        ("Pong", "pong"),
        ("ALE/Pong-v5", "pong"),
        ("ale_py:ALE/Pong-v5", "pong"),
        ("PongNoFrameskip-v4", "pong"),
        (" beam rider ", "beam_rider"),
        ("Montezuma's Revenge", "montezuma_revenge"),
        ("Q*bert", "qbert"),
        ("Ms. Pac-Man", "ms_pacman"),
    ],
)
def test_spellings(name, game):
    assert canonical_game(name) == game


def test_all_104_games_and_every_set_have_valid_names():
    assert len(playable_games()) == 104
    assert {*playable_games(), *TWO_PLAYER_GAMES} == set(roms.get_all_rom_ids())
    assert all(canonical_game(game) == game for game in playable_games())
    sets = {name: set(games_in(name)) for name in GAME_SETS}
    assert {name: len(games) for name, games in sets.items()} == {
        "atari5": 5,
        "trpo7": 7,
        "atari57": 57,
    }
    assert sets["atari5"] | sets["trpo7"] < sets["atari57"] < set(playable_games())


@pytest.mark.parametrize(
    ("name", "hint"),
    [
        ("brekout", "'breakout'"),
        ("joust", "two players"),
        ("ALE/Pong-ram-v5", "pixels; use pong"),
        ("Pong-ramNoFrameskip-v4", "pixels; use pong"),
    ],
)
def test_refusals(name, hint):
    with pytest.raises(ValueError, match=hint):
        canonical_game(name)


def needs_a_protocol(name):
    check_protocol_is_chosen(name, "classic")
    check_protocol_is_chosen(name, "sticky")
    try:
        check_protocol_is_chosen(name, None)
    except UserError as error:
        assert "to sticky" in str(error) and "or classic" in str(error)
        return True
    return False


def test_every_registered_id_that_is_not_classic_needs_a_protocol():
    gymnasium.register_envs(ale_py)
    specs = [spec for spec in gymnasium.registry.values() if "ale_py" in str(spec.entry_point)]
    assert len(specs) > 300
    for spec in specs:
        rules = spec.kwargs["repeat_action_probability"], spec.kwargs["frameskip"]
        assert canonical_game(spec.id) == spec.kwargs["game"]
        assert needs_a_protocol(spec.id) == (rules != (0, 1)), spec.id


def test_older_and_shortened_ids():
    others = ["PongDeterministic-v0", "SpaceInvadersDeterministic-v4", "ALE/Pong", " pong-V5 "]
    assert all(map(needs_a_protocol, others))
    assert not any(map(needs_a_protocol, ["pong", "PongDeterministic-v4", "PongNoFrameskip"]))


def test_a_set_does_not_swallow_an_ids_version():
    assert games_in("Atari-5") == games_in("atari5")
    assert games_in("atari5-v5") == ["atari5-v5"]
