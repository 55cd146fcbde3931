import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from atari_empi import RunFolder, UserError
from atari_empi.algorithms.settings import DEFAULT_SCALES
from atari_empi.cli import main
from atari_empi.sweeps.backlog import code_to_freeze, config_of, find_backlog, planned_config
from atari_empi.sweeps.folder import SweepFolder
from atari_empi.sweeps.frozen_code import NextCopy
from atari_empi.sweeps.runner import share_out
from atari_empi.sweeps.standings import read_standings
from tests.helpers import COMMAND, as_toml, record_of, run_command, steps_of, tiny, wait_until


def test_cores_and_gpus_are_shared_out():
    slots = share_out(3, [2, 3, 4, 5, 8, 9, 10], 7, ["a", "b"])
    assert slots == [([2, 3], 2, "a"), ([4, 5], 2, "b"), ([8, 9, 10], 3, "a")]
    assert share_out(3, [0, 1], 2, []) == [([0], 1, None), ([0], 1, None), ([1], 1, None)]
    assert [slot.threads for slot in share_out(3, range(64), 12, [])] == [4, 4, 4]


def test_a_sweep_goes_on_past_a_failure_and_skips_what_is_finished(trained, tmp_path, capsys):
    file, out = tmp_path / "experiment.toml", tmp_path / "out"
    grid = "[grid]\nempi.learning-rate = [1e30, 2.5e-4]\n"
    file.write_text(as_toml(tiny()) + grid)
    done = run_command("sweep", file, "--out", out, env=os.environ | {"WANDB_RUN_ID": "shared"})
    assert (done.returncode, done.stdout.splitlines()[-1]) == (1, "1 failed, 1 finished")
    good = RunFolder(out / "breakout-empi-learning_rate=0.00025-seed1")
    assert record_of(good.path)[0] == record_of(trained.path)[0][:3]
    assert good.manifest().wandb_id != "shared"

    main(["status", str(out)])
    _, finished, failed, _ = capsys.readouterr().out.splitlines()
    assert finished.split()[1:4] == ["finished", "192", "100%"]
    assert "failed" in failed
    assert "training diverged in iteration 1" in failed
    assert "1 to train, 1 finished" in run_command("sweep", file, "--out", out, "--dry-run").stdout

    file.write_text(as_toml(tiny(gamma=0.5)) + grid)
    assert "gamma: 0.99 -> 0.5" in run_command("sweep", file, "--out", out).stderr


def test_a_refused_run_leaves_its_folder_as_it_was(trained, tmp_path):
    archived = RunFolder(shutil.copytree(trained.path, tmp_path / "archived"))
    for file in archived.path.glob("*.pt"):
        file.unlink()
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "status.json").write_text("my own")
    before = {file: file.read_bytes() for file in tmp_path.glob("*/*")}
    SweepFolder(tmp_path).write_plan(dict.fromkeys(["archived", "mine"], tiny(steps=1280)))

    assert run_command("work", tmp_path, "archived", "mine").returncode == 1
    after = [*archived.path.iterdir(), *(tmp_path / "mine").iterdir()]
    assert {file: file.read_bytes() for file in after} == before
    extended, mine = read_standings(tmp_path)
    assert (extended.state, "checkpoint" in extended.detail) == ("stopped", True)
    assert (mine.state, "choose another folder" in mine.detail) == ("failed", True)


def test_a_job_that_was_queued_in_format_1_still_trains(tmp_path):
    (tmp_path / "planned").mkdir()
    (tmp_path / "planned" / "old.toml").write_text(as_toml(tiny(steps=64)))
    assert run_command("work", tmp_path, "old").returncode == 0
    assert RunFolder(tmp_path / "old").has_reached(64)


def test_a_removed_line_is_a_change_but_a_moved_default_is_none(trained, tmp_path):
    sweep, settings = SweepFolder(tmp_path), tiny()
    shutil.copytree(trained.path, tmp_path / "run")
    shorter = {name: settings[name] for name in settings.keys() - {"center_frames", "device"}}
    sweep.write_plan({"run": settings})
    with pytest.raises(UserError, match="center-frames: False -> True"):
        config_of(sweep, "run", shorter)
    # The plan never named it, so False was the default when the run began.
    sweep.write_plan({"run": shorter})
    config = config_of(sweep, "run", shorter)
    assert (config.center_frames, config.device) == (False, "auto")


def as_if_begun_by(release, version, trained, path, **settings):
    run = RunFolder(shutil.copytree(trained.path, path))
    stored = json.loads(run.config_file.read_text())
    stored["launches"][0]["packages"]["atari-empi"] = release
    stored["settings"] |= settings
    if version < 3:
        del stored["settings"]["idle_coef"]
    run.config_file.write_text(json.dumps(stored | {"format_version": version}))


def test_a_run_of_format_1_with_no_plan_outlives_a_change_of_default(
    trained, tmp_path, monkeypatch
):
    as_if_begun_by("0.1.0", 1, trained, tmp_path / "run")
    monkeypatch.setitem(DEFAULT_SCALES, "rms", 0.5)
    assert find_backlog(SweepFolder(tmp_path), {"run": tiny()}).states == {"run": "finished"}


@pytest.mark.parametrize(
    ("release", "gain", "idle_coef"),
    [("0.2.1", 1, 0), ("0.4.0", "auto", 0), ("0.10.0", "auto", 0.02)],
)
def test_a_sweep_keeps_the_defaults_that_it_began_with(trained, tmp_path, release, gain, idle_coef):
    sweep, settings = SweepFolder(tmp_path), tiny(center_frames=True)
    expected = {"center_frames": True, "frame_gain": gain, "idle_coef": idle_coef}
    as_if_begun_by(release, 3, trained, tmp_path / "begun", **expected)
    runs = {"begun": settings, "waiting": settings | {"seed": 2}}
    sweep.write_plan(runs | {"begun": settings | expected})
    for config in (config_of(sweep, "begun", settings), planned_config(sweep, "waiting")):
        assert (config.frame_gain, config.idle_coef) == (gain, idle_coef)
        assert config.audit_every > 0
    assert not find_backlog(sweep, {"waiting": runs["waiting"] | expected}, ["waiting"]).to_train


def test_a_line_that_gave_an_earlier_default_cannot_just_be_taken_out(trained, tmp_path):
    sweep = SweepFolder(tmp_path)
    as_if_begun_by("0.5.0", 3, trained, tmp_path / "run", idle_coef=0.0)
    sweep.write_plan({"run": tiny(idle_coef=0)})
    with pytest.raises(UserError, match=r"idle-coef: 0\.0 -> 0\.02"):
        find_backlog(sweep, {"run": tiny()})


@pytest.mark.parametrize(("version", "line"), [(2, {"idle_coef": 0}), (3, {})])
def test_frozen_code_is_given_no_run_that_it_cannot_read(trained, tmp_path, version, line):
    sweep = SweepFolder(tmp_path)
    as_if_begun_by("0.4.0", version, trained, tmp_path / "run", idle_coef=0.0)
    NextCopy(sweep, ()).write()
    backlog = find_backlog(sweep, {"run": tiny(steps="1k", **line)})
    assert code_to_freeze(sweep, backlog, update_code=False) is None
    (sweep.code / "1/atari_empi/runs/migrations.py").write_text("FORMAT_VERSION = 2\n")
    with pytest.raises(UserError, match="newer than this sweep's code"):
        code_to_freeze(sweep, backlog, update_code=False)
    assert code_to_freeze(sweep, backlog, update_code=True)


def test_a_grid_may_start_from_other_runs(trained, tmp_path):
    shutil.copytree(trained.path, tmp_path / "parent")
    settings = tiny(steps=64)
    del settings["network"]
    (tmp_path / "next.toml").write_text(as_toml(settings) + '[grid]\ninit-from = ["parent"]')
    assert run_command("sweep", "next.toml", cwd=tmp_path).returncode == 0
    child = RunFolder(tmp_path / "runs/next/breakout-empi-init_from=parent-seed1")
    assert child.manifest().config.network == "small"


def test_stopping_a_sweep_saves_its_runs_and_starts_no_more(tmp_path, capsys):
    (tmp_path / "long.toml").write_text(as_toml(tiny(steps="1M")) + "[grid]\nseed = [1, 2, 3]\n")
    out = tmp_path / "runs" / "long"
    with subprocess.Popen([*COMMAND, "sweep", "long.toml", "--jobs", "2"], cwd=tmp_path) as process:
        try:
            runs = [out / f"breakout-empi-seed{seed}" for seed in (1, 2)]
            wait_until(lambda: all(map(steps_of, runs)) or process.poll())
        finally:
            process.send_signal(signal.SIGINT)
    assert process.returncode == 75
    main(["status", str(out)])
    assert capsys.readouterr().out.splitlines()[-1] == "2 stopped, 1 pending"


def test_status_gives_the_whole_cause_of_a_crash_in_a_local_wrapper(tmp_path, capsys):
    (tmp_path / "crashing.py").write_text(
        "import gymnasium\n"
        "class Wrapper(gymnasium.RewardWrapper):\n"
        "    calls = 0\n"
        "    def reward(self, reward):\n"
        "        self.calls += 1\n"
        "        assert self.calls < 9, 'the cause\\nand a footnote'\n"
        "        return reward\n"
    )
    settings = tiny(backend="gymnasium", wrappers="crashing:Wrapper")
    (tmp_path / "crash.toml").write_text(as_toml(settings))
    command = [Path(sys.executable).with_name("atari-empi"), "sweep", "crash.toml"]
    assert subprocess.run(command, cwd=tmp_path).returncode == 1
    main(["status", str(tmp_path)])
    assert "AssertionError: the cause and a footnote" in capsys.readouterr().out
