import errno
import fcntl
import json
import multiprocessing
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from unittest import mock

import pytest
import torch

from atari_empi import RunFolder, UserError, train
from atari_empi.cli import main
from atari_empi.runs import files
from tests.helpers import record_of, steps_of, tiny, wait_until

# Children forked from a server that has imported PyTorch start in no time.
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(["atari_empi.runs.session", "torch._dynamo"])


@pytest.mark.parametrize(
    ("algo", "protocol", "game"),
    [
        ("empi", "classic", "qbert"),
        ("empi", "sticky", "breakout"),
        ("trpo", "classic", "breakout"),
        ("trpo", "sticky", "qbert"),
        ("ppo", "classic", "breakout"),
        ("ppo", "sticky", "qbert"),
    ],
)
def test_a_run_killed_at_random_moments_ends_as_an_unbroken_one(tmp_path, algo, protocol, game):
    settings = tiny(algo=algo, protocol=protocol, game=game, steps=960, checkpoint_every=0.2)
    if (algo, protocol) == ("empi", "sticky"):
        settings |= {"center_frames": True, "frame_gain": "auto"}
    unbroken, broken = train(tmp_path / "unbroken", **settings), RunFolder(tmp_path / "broken")
    chance = random.Random(f"{algo}{protocol}")
    for after in (chance.randrange(64, 320), chance.randrange(400, 640)):
        process = PROCESSES.Process(target=train, args=[broken.path], kwargs=settings)
        process.start()
        wait_until(lambda: steps_of(broken.path) >= after or not process.is_alive())  # noqa: B023
        time.sleep(chance.uniform(0, 0.1))
        process.kill()
        process.join()
        assert broken.status().state == "killed"
    train(broken.path, **settings)
    assert record_of(broken.path) == record_of(unbroken.path)
    assert list(broken.episodes())


def test_the_wait_for_a_reward_is_counted_across_a_restart(tmp_path, monkeypatch):
    monkeypatch.setattr("atari_empi.training.batch.IDLE_AFTER", 20)
    settings = tiny(game="pong", envs=1, steps=192)
    unbroken = train(tmp_path / "unbroken", **settings)
    for steps in (96, 128, 192):
        broken = train(tmp_path / "broken", **settings | {"steps": steps})
    assert record_of(broken.path) == record_of(unbroken.path)
    shares = [line["policy/idle_share"] for line in unbroken.metrics()]
    assert shares[0] == 0 < min(shares[3:])


def stop_at(folder, steps, **settings):
    return train(
        folder, should_stop=lambda: steps_of(folder) >= steps, **tiny(steps=640, **settings)
    )


@pytest.fixture
def copy(trained, tmp_path):
    return RunFolder(shutil.copytree(trained.path, tmp_path / "run"))


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.path.iterdir()}


def test_another_seed_gives_another_record(trained, tmp_path):
    other = train(tmp_path, **tiny(steps=64, seed=2))
    assert record_of(other.path)[0][0] != record_of(trained.path)[0][0]


def test_more_steps_extend_a_run_as_far_as_its_schedule(trained, tmp_path):
    train(tmp_path, **tiny(steps=256))
    train(
        tmp_path,
        **tiny(
            steps=640, checkpoint_every=9, device="auto" if not torch.cuda.is_available() else "cpu"
        ),
    )
    assert record_of(tmp_path) == record_of(trained.path)
    with pytest.raises(UserError, match="past anneal-steps"):
        train(tmp_path, **tiny(steps="11M"))


def test_a_finished_run_is_left_alone(copy):
    before = contents(copy)
    train(copy.path, **tiny(steps=640))
    train(copy.path, **tiny(steps=64))
    with pytest.raises(UserError, match=r"gamma: 0.99 -> 0.9\n  empi.scale: 0.015 -> 0.1"):
        train(copy.path, **tiny(gamma=0.9, **{"empi.scale": 0.1}))
    assert contents(copy) == before


def test_files_without_a_config_are_never_overwritten(copy):
    copy.config_file.unlink()
    with pytest.raises(UserError, match=r"without a config\.json"):
        train(copy.path, **tiny())


def test_a_second_writer_is_refused(copy):
    states = []

    def intrude(metrics):
        states.append(copy.status().state)
        with pytest.raises(UserError, match="another process"):
            train(copy.path, **tiny(steps=1000))

    train(copy.path, on_iteration=intrude, **tiny(steps=704))
    assert states == ["running"]


def test_an_error_in_the_callback_saves_the_run_first(tmp_path):
    with pytest.raises(BrokenPipeError):
        train(tmp_path, on_iteration=mock.Mock(side_effect=BrokenPipeError), **tiny())
    assert RunFolder(tmp_path).status() == ("stopped", 64, None)


def test_ctrl_c_in_the_middle_of_an_update_waits_for_a_safe_point(tmp_path, monkeypatch):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job has none
    monkeypatch.setattr(torch.optim.Adam, "step", lambda _: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path, **tiny(**{"empi.minibatch_size": 64}))
    assert RunFolder(tmp_path).status() == ("stopped", 64, None)


def test_windows_line_ends_and_an_empty_status_do_not_matter(trained, tmp_path):
    run = stop_at(tmp_path, 512)
    run.metrics_file.write_bytes(run.metrics_file.read_bytes().replace(b"\n", b"\r\n"))
    run.status_file.write_text("")
    train(tmp_path, **tiny(steps=640))
    assert record_of(tmp_path) == record_of(trained.path)


def test_changed_packages_are_reported_and_recorded(copy, caplog):
    stored = json.loads(copy.config_file.read_text())
    stored["launches"][0]["packages"]["torch"] = "1.0"
    copy.config_file.write_text(json.dumps(stored))
    train(copy.path, **tiny(steps=704))
    assert "packages.torch: 1.0 -> " in caplog.text
    assert [launch["steps"] for launch in copy.manifest().launches] == [0, 640]


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize(
    "damage",
    [
        lambda run: run.metrics_file.write_text(
            run.metrics_file.read_text() + '{"iteration": 9, "st'
        ),
        lambda run: os.truncate(run.metrics_file, run.metrics_file.stat().st_size - 30),
        lambda run: os.truncate(run.checkpoint_file, 1000),
        lambda run: flip_a_bit(run.checkpoint_file),
    ],
    ids=["torn line", "short log", "short checkpoint", "flipped bit"],
)
def test_damage_costs_at_most_the_last_interval(trained, tmp_path, damage, caplog):
    caplog.set_level("INFO")
    run = stop_at(tmp_path, 512, checkpoint_every=1e-9)
    assert run.status().state == "stopped"
    damage(run)
    train(tmp_path, **tiny(steps=640))
    assert record_of(tmp_path) == record_of(trained.path)
    assert run.manifest().launches[-1]["steps"] >= 448
    assert "will be done again" in caplog.text or "mended" in caplog.text


def test_with_no_readable_checkpoint_nothing_is_touched(copy):
    flip_a_bit(copy.checkpoint_file)
    flip_a_bit(copy.previous_checkpoint_file)
    before = record_of(copy.path)
    with pytest.raises(UserError, match="no checkpoint to continue from"):
        train(copy.path, **tiny(steps=704))
    assert record_of(copy.path) == before


def test_a_full_disk_in_a_save_keeps_the_checkpoint_before(copy, monkeypatch):
    real_fsync = os.fsync

    def fsync(descriptor):
        if os.fstat(descriptor).st_size > 10**6:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        real_fsync(descriptor)

    monkeypatch.setattr(files.os, "fsync", fsync)
    with pytest.raises(UserError, match=r"No space left.*same command"):
        train(copy.path, **tiny(steps=704))
    assert torch.load(copy.checkpoint_file, weights_only=True)["trainer"]["steps"] == 640
    assert copy.status().state == "failed"
    assert not list(copy.path.glob("*.partial"))


def test_a_newer_format_is_refused(copy):
    stored = json.loads(copy.config_file.read_text())
    copy.config_file.write_text(json.dumps(stored | {"format_version": 99}))
    with pytest.raises(UserError, match="upgrade"):
        train(copy.path, **tiny())


def test_settings_that_are_not_given_come_from_the_run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    run = train("runs/breakout-empi-seed1", **tiny(steps=64, gamma=0.5))
    assert main(["train", "--out", str(run.path), "--steps", "128"]) == 0
    assert (steps_of(run.path), run.manifest().config.gamma) == (128, 0.5)
    assert main(["train", "--steps", "192"]) == 2, "a folder that was not named lends nothing"
    assert "gamma: 0.5 -> 0.99" in capsys.readouterr().err


def test_the_lock_is_a_posix_one_that_other_nodes_see(copy):
    take = "import fcntl, sys; fcntl.lockf(open(sys.argv[1], 'a'), fcntl.LOCK_EX | fcntl.LOCK_NB)"
    command = [sys.executable, "-c", take, copy.path / "writer.lock"]
    with copy.lock():
        assert copy.is_locked()
        assert b"BlockingIOError" in subprocess.run(command, capture_output=True).stderr
    assert subprocess.run(command).returncode == 0


def test_a_job_that_an_earlier_release_started_keeps_its_folder(copy):
    with (copy.path / "writer.lock").open() as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        with pytest.raises(UserError, match="another process"):
            train(copy.path, steps=704)


def test_a_file_system_without_locks_is_named(copy, monkeypatch):
    monkeypatch.setattr(fcntl, "fcntl", mock.Mock(side_effect=OSError(errno.ENOSYS, "no")))
    with pytest.raises(UserError, match="without locking"):
        train(copy.path, steps=704)
    assert copy.status().state == "finished"


def test_an_os_error_from_elsewhere_is_not_blamed_on_the_folder(copy, monkeypatch):
    missing = FileNotFoundError(errno.ENOENT, "No such file", "levels.txt")
    monkeypatch.setattr(torch.optim.Adam, "step", mock.Mock(side_effect=missing))
    with pytest.raises(FileNotFoundError):
        train(copy.path, steps=704)
    assert copy.status().error == f"FileNotFoundError: {missing}"


def test_float32_is_never_tf32_and_cudnn_repeats_itself(tmp_path):
    def switches():
        cudnn = torch.backends.cudnn
        return cudnn.allow_tf32, torch.backends.cuda.matmul.allow_tf32, cudnn.deterministic

    before, seen = switches(), []
    train(tmp_path, on_iteration=lambda _: seen.append(switches()), **tiny(steps=64))
    assert (seen, switches()) == ([(False, False, True)], before)
