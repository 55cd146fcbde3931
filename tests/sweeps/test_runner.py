import os
import signal
import subprocess
import sys
from pathlib import Path

from atari_empi import RunFolder
from atari_empi.cli import main
from atari_empi.sweeps.runner import share_out
from tests.helpers import COMMAND, as_toml, record_of, run_command, steps_of, tiny, wait_until


def test_cores_and_gpus_are_shared_out():
    slots = share_out(3, [2, 3, 4, 5, 8, 9, 10], ["a", "b"])
    assert slots == [([2, 3], "a"), ([4, 5], "b"), ([8, 9, 10], "a")]
    assert share_out(3, [0, 1], []) == [([0], None), ([0], None), ([1], None)]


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
