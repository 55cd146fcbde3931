import numpy as np
import pytest

from atari_empi.envs.emulators import GymnasiumEmulator, NativeEmulator
from atari_empi.envs.protocols import PROTOCOLS

CLASSIC = PROTOCOLS["classic"]


def play(emulator, actions):
    for action in actions:
        emulator.send(int(action))
        frame = emulator.receive()
        yield frame
        if frame.game_over:
            emulator.reset(None)


@pytest.mark.parametrize(
    ("game", "digits", "full"),
    [
        ("qbert", {0xD9: 0x99, 0xDA: 0x99, 0xDB: 0x75}, 999_975),
        ("asterix", {0xDE: 0x99, 0xDF: 0x99, 0xE0: 0x50}, 999_950),
        ("breakout", {0xCC: 0x09, 0xCD: 0x99}, 999),
        ("frogger", {0xCC: 0x99, 0xCE: 0x99}, 9_999),
        ("keystone_kapers", {0x9B: 0x99, 0x9C: 0x50}, 9_950),
        ("king_kong", {0x82: 0x99, 0x83: 0x75}, 9_975),
        ("tutankham", {0x9A: 0x99, 0x9C: 0x99}, 9_999),
        ("carnival", {0xAD: 0x99, 0xAE: 0x99}, 99_990),
        ("mr_do", {0x82: 0x99, 0x83: 0x99}, 99_990),
        ("turmoil", {0x89: 0x99, 0x8A: 0x99}, 99_990),
        ("wizard_of_wor", {0x86: 0x99, 0x88: 0x79}, 799_900),
        ("wizard_of_wor", {0x86: 0x99, 0x88: 0x99}, 199_900),
        ("atlantis", {0xA1: 0x99, 0xA2: 0x99, 0xA3: 0x99}, 99_999_900),
        # ALE itself mends these two.
        ("asteroids", {0xBD: 0x99, 0xBE: 0x99}, 99_990),
        ("space_invaders", {0xE6: 0x99, 0xE8: 0x95}, 9_995),
    ],
)
def test_a_full_counter_wins_the_same_points_as_an_empty_one(game, digits, full):
    emulator = GymnasiumEmulator(game, CLASSIC)
    actions = np.random.default_rng(0).integers(len(emulator.action_names), size=2_000)
    actions = actions.repeat(8 if game == "keystone_kapers" else 1)  # it must run to score
    emulator.reset(0)
    frames = enumerate(play(emulator, actions))
    time, expected = next((time, frame.points) for time, frame in frames if frame.points)

    emulator.reset(0)
    list(play(emulator, actions[: time - 1]))
    for address, value in digits.items():
        emulator._atari.ale.setRAM(address - 0x80, value)
    filling, wrapping = play(emulator, actions[time - 1 : time + 1])
    assert filling.points == full
    assert wrapping.points == wrapping.reward == expected


@pytest.mark.parametrize(("game", "first_digits"), [("hero", 0xB7), ("kung_fu_master", 0x98)])
def test_a_counter_that_fills_with_symbols_stops_at_a_million(game, first_digits):
    emulator = GymnasiumEmulator(game, CLASSIC)
    actions = np.random.default_rng(0).integers(len(emulator.action_names), size=500).repeat(8)
    emulator.reset(0)
    time = next(time for time, frame in enumerate(play(emulator, actions)) if frame.points)

    emulator.reset(0)
    list(play(emulator, actions[: time - 1]))
    for offset, value in enumerate([0x99, 0x99, 0x90]):
        emulator._atari.ale.setRAM(first_digits + offset - 0x80, value)
    _filling, *rest = play(emulator, actions[time - 1 : time + 50])
    assert [frame.points for frame in rest] == [1_000_000 - 999_990, *[0] * 49]


@pytest.mark.parametrize("kind", [NativeEmulator, GymnasiumEmulator])
def test_a_real_loss_stays_a_loss(kind):
    """Skiing's missed gates, charged at the finish, are thousands of points in one step."""
    emulator = kind("skiing", CLASSIC)
    frame = emulator.reset(0)
    while not frame.game_over:
        emulator.send(0)
        frame = emulator.receive()
    assert frame.points < -2_000
