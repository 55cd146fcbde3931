import shutil
from unittest import mock

import cv2
import numpy as np
import pytest
import torch

from atari_empi import RunFolder, UserError, evaluate, train
from atari_empi.envs.atari import AtariEnv
from atari_empi.envs.interface import Game, Step
from atari_empi.envs.seeds import MAX_RUN_SEED, training_seeds
from atari_empi.play.evaluation import game_seed, play, playing_rules
from atari_empi.play.saved_games import evaluations_file, read_evaluations
from atari_empi.play.video import record_video
from tests.helpers import tiny


class Counting:
    """A game lasts as many steps as its seed, and scores as much."""

    observation = np.zeros(1)

    def __init__(self, seeds):
        self._seeds = seeds
        self.restart(0)

    def restart(self, seeds_used):
        self._seed, self._time = self._seeds[seeds_used], 0

    def send(self, action):
        self._time += 1

    def receive(self):
        over = self._time == self._seed
        return Step(0.0, game=Game(self._seed, self._time, False) if over else None)


@pytest.fixture
def run(trained, tmp_path):
    unplayed = shutil.ignore_patterns("evaluations.jsonl")
    return RunFolder(shutil.copytree(trained.path, tmp_path / "run", ignore=unplayed))


def only_noop(run, actions):
    state = torch.load(run.checkpoint_file, weights_only=True)
    state["trainer"]["network"].update(
        {
            "heads.policy.weight": torch.zeros(actions, 256),
            "heads.policy.bias": 99 * torch.eye(actions)[0],
        }
    )
    torch.save(state, run.checkpoint_file)


def test_games_played_with_an_edited_network_never_pass_for_the_trained_ones(
    tmp_path, monkeypatch, caplog
):
    code = "from torch import nn\ndef net(): return nn.Sequential(nn.AvgPool2d(21), nn.Flatten())\n"
    (file := tmp_path / "pooling.py").write_text(code)
    monkeypatch.syspath_prepend(tmp_path)
    run = train(tmp_path / "run", **tiny(steps=64, network="pooling:net"))

    def saved_as():
        caplog.clear()
        evaluate(run.path, 1, max_frames=100)
        return read_evaluations(run)[0].weights, "pooling:net has changed" in caplog.text

    trained, warned = saved_as()
    file.write_text(code.replace("Avg", "Max"))
    edited, warned_of_the_edit = saved_as()
    assert (warned, warned_of_the_edit, edited == trained) == (False, True, False)
    file.write_text(code)
    assert saved_as() == (trained, False)


def test_short_games_are_not_favoured_even_if_play_stops_early():
    seeds = [100, 1, 2, 50, 3]
    games = play([Counting(seeds), Counting(seeds)], seeds, lambda frames: frames, greedy=True)
    assert [game.score for game in games] == seeds


def test_a_policy_that_never_serves_ends_at_the_frame_cap(run):
    run.config_file.write_text(run.config_file.read_text().replace("classic", "sticky"))
    only_noop(run, actions=18)
    assert evaluate(run.path, 1, greedy=True, max_frames=1200).games == [
        Game(0, 300, truncated=True)
    ]


def test_a_game_follows_from_its_seed_and_is_played_once(run):
    whole = evaluate(run.path, 3)
    assert all(game.length > 100 and not game.truncated for game in whole.games)
    assert len(set(whole.games)) > 1
    assert whole.human_normalised.value == pytest.approx((whole.score.value - 1.7) / 28.8)
    file = evaluations_file(run)
    record = file.read_text()
    file.write_text(record[: record.index("\n") + 20])  # killed while saving the second
    assert evaluate(run.path, 3) == whole
    assert file.read_text() == record
    with mock.patch.object(AtariEnv, "send", side_effect=AssertionError):
        assert evaluate(run.path, 2).games == whole.games[:2]


def test_other_conditions_seeds_or_weights_are_played_anew(run):
    for options in ({}, {"greedy": True}, {"seed": 5}, {"protocol": "sticky"}):
        evaluate(run.path, 1, max_frames=100, **options)
    assert len(read_evaluations(run)) == 4
    only_noop(run, actions=4)
    evaluate(run.path, 1, max_frames=100)
    assert len(read_evaluations(run)) == 1
    assert len(evaluations_file(run).read_text().splitlines()) == 5


def test_a_run_that_cannot_be_written_to_is_scored_all_the_same(run, caplog):
    evaluations_file(run).symlink_to(run.path / "no such folder" / "file")
    assert len(evaluate(run.path, 2, max_frames=100).games) == 2
    assert caplog.text.count("cannot be saved") == 1


def test_no_game_is_played_on_a_training_seed(run, tmp_path):
    build = AtariEnv.__init__
    with mock.patch.object(AtariEnv, "__init__", autospec=True, side_effect=build) as built:
        evaluate(run.path, 2, max_frames=100)
        record_video(run.path, tmp_path / "play.webm", max_frames=100)
    many = [game_seed(1, index) for index in range(3000)]
    assert {seed for call in built.call_args_list for seed in call.args[-1]} == {*many[:2]}
    assert len(set(many)) == 3000
    assert all(set(many).isdisjoint(training_seeds(seed, env=0, envs=1)) for seed in range(9))
    assert game_seed(MAX_RUN_SEED, 3000) < 2**31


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


def test_a_video_replaces_an_earlier_one_and_never_a_users_file(trained, tmp_path):
    for frames in (200, 100):
        record_video(trained.path, tmp_path / "play.webm", max_frames=frames)
    video = cv2.VideoCapture(str(tmp_path / "play.webm"))
    assert sum(iter(video.grab, False)) == pytest.approx(100, abs=5)
    (tmp_path / "talk.webm").write_text("my talk")
    with pytest.raises(UserError, match="may be yours"):
        record_video(trained.path, tmp_path / "talk.webm")
    assert (tmp_path / "talk.webm").read_text() == "my talk"
