import pytest

from atari_empi.envs.games import GAME_SETS, canonical_game, games_in, playable_games


@pytest.mark.parametrize(
    ("name", "game"),
    [
        ("Pong", "pong"),
        ("ALE/Pong-v5", "pong"),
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
    assert all(canonical_game(game) == game for game in playable_games())
    sets = {name: set(games_in(name)) for name in GAME_SETS}
    assert {name: len(games) for name, games in sets.items()} == {
        "atari5": 5,
        "trpo7": 7,
        "atari57": 57,
    }
    assert sets["atari5"] | sets["trpo7"] < sets["atari57"] < set(playable_games())


@pytest.mark.parametrize(("name", "hint"), [("brekout", "'breakout'"), ("joust", "two players")])
def test_refusals(name, hint):
    with pytest.raises(ValueError, match=hint):
        canonical_game(name)
