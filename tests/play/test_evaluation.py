import shutil
from unittest import mock

import cv2
import numpy as np
import pytest
import torch

from atari_empi import RunFolder, UserError, evaluate
from atari_empi.envs.atari import AtariEnv
from atari_empi.envs.interface import Game, Step
from atari_empi.envs.seeds import training_seeds
from atari_empi.play.evaluation import play, playing_rules
from atari_empi.play.video import record_video


class Fixed:
    observation = np.zeros(1)

    def __init__(self, length, score):
        self._game, self._time = Game(score, length, False), 0

    def send(self, action):
        self._time += 1

    def receive(self):
        return Step(0.0, game=None if self._time % self._game.length else self._game)


def test_short_games_are_not_favoured():
    games = play([Fixed(1, 0), Fixed(100, 100)], lambda frames: [0] * len(frames), episodes=4)
    assert sorted(game.score for game in games) == [0, 0, 100, 100]


def test_a_policy_that_never_serves_ends_at_the_frame_cap(trained, tmp_path):
    run = RunFolder(shutil.copytree(trained.path, tmp_path / "run"))
    run.config_file.write_text(run.config_file.read_text().replace("classic", "sticky"))
    state = torch.load(run.checkpoint_file, weights_only=True)
    only_noop = {"heads.policy.weight": torch.zeros(18, 256), "heads.policy.bias": torch.eye(18)[0]}
    state["trainer"]["network"].update(only_noop)
    torch.save(state, run.checkpoint_file)
    assert evaluate(run.path, 1, greedy=True, max_frames=1200).games == [
        Game(0, 300, truncated=True)
    ]


def test_evaluation_plays_whole_games_and_repeats(trained):
    result = evaluate(trained.path, 2)
    assert result == evaluate(trained.path, 2)
    assert all(game.length > 100 and not game.truncated for game in result.games)
    assert result.human_normalised.value == pytest.approx((result.score.value - 1.7) / 28.8)


def test_no_game_is_played_on_a_training_seed(trained, tmp_path):
    build = AtariEnv.__init__
    with mock.patch.object(AtariEnv, "__init__", autospec=True, side_effect=build) as built:
        evaluate(trained.path, 2, max_frames=100)
        record_video(trained.path, tmp_path / "play.webm", max_frames=100)
    played = {seed for call in built.call_args_list for seed in call.args[-1]}
    assert built.call_count == 3
    assert played.isdisjoint(training_seeds(1, env=0, envs=1))


def test_the_other_protocol_lends_its_stickiness_and_not_its_actions(trained):
    rules = playing_rules(trained.manifest().config, "sticky", 1000)
    assert (rules.sticky_probability, rules.all_actions, rules.fire_to_serve) == (0.25, False, True)


def test_the_video_has_every_frame_in_colour(trained, tmp_path, capfd):
    record_video(trained.path, tmp_path / "play.webm", max_frames=120)
    assert "not supported" not in capfd.readouterr().err
    video = cv2.VideoCapture(str(tmp_path / "play.webm"))
    assert video.get(cv2.CAP_PROP_FRAME_COUNT) == pytest.approx(120, abs=5)
    blue, _, red = video.read()[1][120, 160].astype(int)
    assert red > blue + 80, "Breakout's top row of bricks is red"
    with pytest.raises(UserError, match="webm"):
        record_video(trained.path, tmp_path / "play.mp4")
