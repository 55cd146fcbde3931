"""Other codebases' logs, written by their own writers where those are installed."""

import json
import shutil
import sys
from pathlib import Path

import pytest
from torch.utils.tensorboard import SummaryWriter

from atari_empi import UserError
from atari_empi.reports import published, score_tables
from atari_empi.reports.study import load_studies
from atari_empi.reports.style import read_style
from atari_empi.sweeps.folder import SweepFolder
from tests.reports.records import rows_of, scores, write_run

CLASSIC = read_style({"logs": [{"protocol": "classic"}]})
CLEAN = "algorithm,game,seed,steps,score\nDQN,pong,1,1000,-20.5\nDQN,pong,1,2000000,1234.5\n"


def write_monitors(folder, env_id="PongNoFrameskip-v4", names=("0.monitor.csv", "1.monitor.csv")):
    """Envs take turns to end a game of 40 frames, and the nth game scores n."""
    folder.mkdir(parents=True)
    for env, name in enumerate(names):
        header = json.dumps({"t_start": 1000 + 50 * env, "env_id": env_id})
        games = [f"{n},40,{100 + n - 50 * env}\r\n" for n in range(1 + env, 1001, len(names))]
        (folder / name).write_text(f"#{header}\nr,l,t\r\n{''.join(games)}7,4")


def write_cleanrl(folder, seed, learning_rate=2.5e-4):
    with SummaryWriter(folder / f"PongNoFrameskip-v4__ppo_atari__{seed}__{learning_rate}") as log:
        stated = {"exp_name": "ppo_atari", "env_id": "PongNoFrameskip-v4", "seed": seed}
        lines = [f"|{key}|{value}|" for key, value in (stated | {"lr": learning_rate}).items()]
        log.add_text("hyperparameters", "|param|value|\n|-|-|\n" + "\n".join(lines))
        for game in range(1, 201):
            log.add_scalar("charts/episodic_return", seed * game, 20 * game)
        log.add_scalar("losses/entropy", 1.5, 4090)


def test_monitor_files_are_merged_in_time_and_their_frames_become_steps(tmp_path):
    write_run(tmp_path / "ours", 1, game="pong")
    write_monitors(tmp_path / "ppo/PongNoFrameskip-v4_1")
    shutil.copytree(tmp_path / "ppo/PongNoFrameskip-v4_1", tmp_path / "ppo/PongNoFrameskip-v4_2")
    write_monitors(tmp_path / "a2c-pong-seed3")
    (study,), remarks = load_studies(tmp_path)
    assert scores(*study.comparisons) == {"EMPI": [4], "SB3 A2C": [359.5], "SB3 PPO": [359.5]}
    assert ("ppo/PongNoFrameskip-v4_2", "left out") in [remark[:2] for remark in remarks]
    ends = rows_of(score_tables.at_their_own_ends(study, ""))
    assert [(row["Steps"], row["Score"]) for row in ends] == [(10_000, 950.5)] * 2


def test_a_number_in_a_monitors_folder_is_a_setting_unless_it_counts_runs(tmp_path):
    for name in ("epochs_4", "epochs_8", "a2c/1", "a2c/2", "PPO_1", "PPO_2"):
        write_monitors(tmp_path / name)
    (study,), _ = load_studies(tmp_path)
    labels = [agent.label for agent in study.agents]
    assert labels == ["SB3 A2C", "SB3 EPOCHS 4", "SB3 EPOCHS 8", "SB3 PPO"]


def test_the_message_says_what_to_add_and_adding_it_is_enough(tmp_path):
    write_monitors(tmp_path / "theirs", "ALE/Pong-v5", ["monitor.csv"])
    facts = {"path": "theirs"}
    for key, value in {"unit": "steps", "protocol": "sticky"}.items():
        with pytest.raises(UserError, match=f'path = "theirs" and {key} = '):
            load_studies(tmp_path, style=read_style({"logs": [facts]}))
        facts[key] = value
    (study,), _ = load_studies(tmp_path, style=read_style({"logs": [facts | {"algorithm": "X"}]}))
    assert (study.protocol, study.comparisons[0].steps) == ("sticky", 40_000)
    assert scores(*study.comparisons) == {"X": [950.5]}


def test_cleanrl_runs_are_grouped_by_their_hyperparameters_beside_ours(tmp_path):
    write_run(tmp_path / "ours", 1, game="pong")
    for seed, learning_rate in [(1, 0.1), (2, 0.1), (1, 0.5)]:
        write_cleanrl(tmp_path, seed, learning_rate)
    (study,), remarks = load_studies(tmp_path)
    assert scores(*study.comparisons) == {
        "EMPI": [4],
        "CleanRL ppo_atari lr=0.1": [150.5, 301],
        "CleanRL ppo_atari lr=0.5": [150.5],
    }
    assert (len(study.logging("losses/entropy").agents), remarks) == (2, [])


def test_no_log_is_passed_over_in_silence(tmp_path, monkeypatch):
    write_run(tmp_path / "ours", 1)
    write_cleanrl(tmp_path / "cleanrl", 1)
    monkeypatch.setitem(sys.modules, "tensorboard.util.tensor_util", None)
    for name in ("progress.csv", "scores.xlsx", "0.monitor.csv"):
        (tmp_path / name).write_text("time/fps,loss\n1,2\n")
    (tmp_path / "scores.csv").write_text(CLEAN)
    shutil.copytree(Path(published.__file__).with_name("data"), SweepFolder(tmp_path).code / "data")
    remarks = load_studies(tmp_path)[1]
    assert [remark.state for remark in remarks] == ["not read"] * 5
    for cure in ("pip install tensorboard", 'protocol = "classic" or "sticky"', "the columns"):
        assert cure in repr(remarks)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeffsep=;\r\nAlgorithm;Game;Seed;Steps;Score;\r\n;;;;;\r\n"
        "DQN;Pong;1;2.000.000;1.234,5;\r\nDQN;Pong;1;1.000;−20,5;\r\n",
        'Results\n\nScore, Steps, Seed, Game, Algorithm, Note\n-20.5, 1k, 1, pong, DQN, "a, b"\n'
        '"1,234.5",2.00E+06,1.0,ALE/Pong-v5,DQN \n',
        "algorithm\tgame\tseed\tframes\tscore\nDQN\tpong\t1\t4000\t-20.5\nDQN\tpong\t1\t8M\t1234.5",
    ],
)
def test_a_csv_as_a_spreadsheet_saves_it_reads_like_a_clean_one(text, tmp_path):
    (tmp_path / "scores.csv").write_text(text)
    (study,), _ = load_studies(tmp_path / "scores.csv", style=CLASSIC)
    ((each, agent, (run,)),) = study.groups()
    assert (each.game, agent.label, run.seed) == ("pong", "DQN", 1)
    assert run.games[["steps", "score"]].values.tolist() == [[1000, -20.5], [2e6, 1234.5]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "DQN,pong,1,3000,n/a\n", "line 4: score 'n/a' is not a number"),
        (CLEAN + "DQN,pong,1,3,000,5\n", "line 4 has more cells"),
        (CLEAN + "DQN,ping,1,3000,5\n", "line 4: unknown game 'ping'"),
        ("algorithm;game;seed;steps;score\nDQN;pong;1;5;1.234\n", "'1.234' may have a decimal"),
    ],
)
def test_a_doubtful_cell_is_named(text, message, tmp_path):
    (tmp_path / "scores.csv").write_text(text)
    with pytest.raises(UserError, match=message):
        load_studies(tmp_path, style=CLASSIC)


def test_a_score_from_another_step_does_not_stand_in(tmp_path):
    write_run(tmp_path / "ours", 1, game="pong")
    (tmp_path / "scores.csv").write_text(CLEAN + "C51,pong,1,4000,7\n")
    (study,), remarks = load_studies(tmp_path, style=CLASSIC)
    assert scores(*study.comparisons) == {"EMPI": [4], "C51": [7]}
    assert "it has no score near step 4,096" in repr(remarks)
