import dataclasses

import ale_py
import gymnasium
import numpy as np
import pytest

from atari_empi.envs import atari
from atari_empi.envs.atari import AtariEnv
from atari_empi.envs.emulators import Frame, GymnasiumEmulator, NativeEmulator
from atari_empi.envs.protocols import PROTOCOLS
from atari_empi.envs.replay import restore_envs, save_envs
from atari_empi.envs.seeds import MAX_RUN_SEED, audit_seeds, evaluation_seeds, training_seeds
from atari_empi.runs.assembly import start_envs
from atari_empi.runs.parsing import make_config

CLASSIC, STICKY = PROTOCOLS.values()
both_back_ends = pytest.mark.parametrize("kind", [NativeEmulator, GymnasiumEmulator])


class ScriptedEmulator:
    def __init__(self, *frames, action_names=("NOOP", "LEFT")):
        self.action_names, self.sent = list(action_names), []
        self._frames = iter(frames)

    def reset(self, seed):
        return Frame(np.zeros(1), lives=3)

    def send(self, action):
        self.sent.append(action)

    def receive(self):
        return next(self._frames)


def frame(points=0, lives=3, **ending):
    return Frame(np.ones(1), lives, points, points, **ending)


def play(env, actions):
    steps = []
    for action in actions:
        env.send(int(action))
        steps.append(env.receive())
    return steps


@pytest.mark.parametrize("rules", [CLASSIC, STICKY])
def test_the_learner_sees_clipped_rewards_and_the_score_is_raw_and_whole(rules):
    script = [frame(10), frame(50, lives=2), frame(200, lives=0, game_over=True)]
    steps = play(AtariEnv(ScriptedEmulator(*script), rules, [0]), [0] * 3)
    assert [step.reward for step in steps] == [1, 1, 1]
    assert [step.terminated for step in steps] == [False, rules is CLASSIC, True]
    assert [step.game for step in steps] == [None, None, (260, 3, False)]


def test_a_truncated_games_score_does_not_leak_into_the_next():
    emulator = ScriptedEmulator(*[frame(10, out_of_time=True)] * 2)
    for step in play(AtariEnv(emulator, CLASSIC, [0]), [0, 0]):
        assert (step.game, step.terminated, step.truncated) == ((10, 1, True), False, True)
        assert step.final_observation == 1


def test_fire_serves_after_a_reset_and_a_lost_life():
    script = [frame(), frame(), frame(lives=2), frame(lives=2), frame(lives=2)]
    emulator = ScriptedEmulator(*script, action_names=("NOOP", "FIRE"))
    play(AtariEnv(emulator, CLASSIC, [0]), [0, 0, 0])
    assert emulator.sent == [1, 0, 0, 1, 0]


def test_real_breakout_is_served_five_times_without_the_agent_firing():
    steps = play(AtariEnv(NativeEmulator("breakout", CLASSIC), CLASSIC, [0]), [0] * 200)
    end = next(index for index, step in enumerate(steps) if step.game)
    assert sum(step.terminated for step in steps[: end + 1]) == 5


@both_back_ends
@pytest.mark.parametrize("game", ["bank_heist", "frogger"])
def test_the_last_life_ends_with_the_game(kind, game):
    emulator = kind(game, CLASSIC)
    lives = emulator.reset(0).lives
    env, steps = AtariEnv(emulator, CLASSIC, [0]), []
    random = np.random.default_rng(0)
    while not (steps and steps[-1].game):
        steps += play(env, [random.integers(env.action_count)])
    assert steps[-1].terminated
    assert sum(step.terminated for step in steps) == lives


@both_back_ends
def test_the_full_action_set_is_smaller_in_two_games(kind):
    games = ("pong", "skiing", "lost_luggage")
    assert [len(kind(game, STICKY).action_names) for game in games] == [18, 9, 9]


def test_the_no_op_starts_of_each_back_end():
    native, wrapped = NativeEmulator("breakout", CLASSIC), GymnasiumEmulator("breakout", CLASSIC)
    for emulator, counts in ((native, range(30)), (wrapped, range(1, 31))):
        emulator.reset(0)
        starts = [emulator._env.reset()[1]["episode_frame_number"] for _ in range(150)]
        assert (np.min(starts), np.max(starts)) == (counts[0], counts[-1])


@both_back_ends
def test_the_score_goes_on_past_a_full_counter(kind, tmp_path, monkeypatch):
    # The native back end has no way to set RAM. In this Qbert, a cube pays 404,025 instead of 25.
    rom = ale_py.roms.get_rom_path("qbert").read_bytes()
    generous = tmp_path / "qbert.bin"
    generous.write_bytes(rom.replace(bytes.fromhex("95d9a900ca"), bytes.fromhex("95d9a940ca")))
    monkeypatch.setattr(ale_py.roms, "get_rom_path", lambda game: generous)
    env = AtariEnv(kind("qbert", CLASSIC), CLASSIC, [0])
    rewards = [step.reward for step in play(env, [5] * 80) if step.reward]
    assert rewards == [1] * len(rewards)
    assert env.score == 404_025 * len(rewards) > 1_000_000


def test_an_action_out_of_range_raises_instead_of_hanging():
    with pytest.raises(ValueError, match="action 2"):
        AtariEnv(ScriptedEmulator(), CLASSIC, [0]).send(2)


@pytest.mark.parametrize("game", ["breakout", "qbert"])
def test_the_two_back_ends_show_the_same_pixels(game):
    rules = dataclasses.replace(CLASSIC, max_noops=0)
    native, wrapped = (
        AtariEnv(kind(game, rules), rules, [3]) for kind in (NativeEmulator, GymnasiumEmulator)
    )
    for action in np.random.default_rng(0).integers(native.action_count, size=120):
        np.testing.assert_array_equal(native.observation, wrapped.observation)
        assert play(native, [action]) == play(wrapped, [action])


@pytest.mark.parametrize(
    ("kind", "game", "rules", "steps_between_seeds"),
    [
        (NativeEmulator, "qbert", STICKY, 10_000),
        (NativeEmulator, "breakout", CLASSIC, 300),
        (GymnasiumEmulator, "breakout", CLASSIC, 300),
    ],
)
def test_replay_restores_an_env_across_games(kind, game, rules, steps_between_seeds, monkeypatch):
    monkeypatch.setattr(atari, "STEPS_BETWEEN_SEEDS", steps_between_seeds)
    original, restored = (AtariEnv(kind(game, rules), rules, range(9)) for _ in range(2))
    past, future = np.random.default_rng(1).integers(original.action_count, size=(2, 650))
    assert any(step.game for step in play(original, past))
    assert (original.seeds_used > 0) == (steps_between_seeds == 300)
    assert restore_envs([restored], save_envs([original])) == []
    assert play(original, future[:300]) == play(restored, future[:300])
    np.testing.assert_array_equal(original.observation, restored.observation)


def test_a_replay_that_strays_is_noticed():
    env = AtariEnv(NativeEmulator("breakout", CLASSIC), CLASSIC, range(9))
    play(env, [2] * 10)
    (state,) = save_envs([env])
    assert restore_envs([env], [state | {"actions": state["actions"] + 1}]) == [0]


def test_no_two_runs_or_envs_share_a_seed():
    seeds = [
        seed
        for run in (*range(10), MAX_RUN_SEED)
        for env in range(8)
        for purpose in (training_seeds, evaluation_seeds)
        for seed in purpose(run, env, 8)
    ]
    assert len(set(seeds)) == len(seeds) >= 11 * 8 * 2
    assert min(seeds) >= 0
    assert max(seeds) < 2**31


@pytest.mark.parametrize("envs", [1, 8, 100, 1024])
def test_audits_meet_no_seed_of_training_or_evaluation(envs):
    seeds = {seed for env in range(envs) for seed in audit_seeds(1, env, envs, 5)}
    others = [training_seeds(run, 0, 1) for run in range(3)]
    others += [evaluation_seeds(run, 0, 1) for run in range(3)]
    assert len(seeds) == 512
    assert seeds.isdisjoint(set().union(*others))
    assert len({audit_seeds(1, env, envs, 5)[0] for env in range(envs)}) == min(envs, 512)
    assert max(audit_seeds(MAX_RUN_SEED, 0, envs, 5)) < 2**31


def always_punish(env):
    return gymnasium.wrappers.TransformReward(env, lambda reward: -0.5)


def test_a_wrapper_changes_the_reward_and_not_the_score():
    env = AtariEnv(GymnasiumEmulator("qbert", CLASSIC, [f"{__name__}:always_punish"]), CLASSIC, [0])
    assert {step.reward for step in play(env, [5] * 80)} == {-0.5}
    assert env.score >= 25


def test_envs_that_start_side_by_side_play_as_those_that_start_alone():
    seeds = [[seed] for seed in range(6)]
    together = start_envs(make_config({"game": "phoenix"}), STICKY, seeds)
    alone = [AtariEnv(NativeEmulator("phoenix", STICKY), STICKY, each) for each in seeds]
    for action in np.random.default_rng(0).integers(18, size=100).tolist():
        for env in together + alone:
            env.send(action)
            env.receive()
    screens = [[env.observation.tobytes() for env in envs] for envs in (together, alone)]
    assert screens[0] == screens[1]
    assert len(set(screens[0])) > 1
