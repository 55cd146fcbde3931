import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from atari_empi import RunFolder, bounds
from atari_empi.cli import commands, flags, main
from atari_empi.runs.parsing import setting_fields, spelled
from atari_empi.tabular import race
from tests.helpers import COMMAND, as_toml, record_of, run_command, steps_of, tiny, wait_until

DOCS = Path(__file__).parents[2] / "docs"


def test_help_explains_every_setting_without_importing_pytorch():
    command = [sys.executable, "-X", "importtime", *COMMAND[1:], "train", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert not re.search(r"\| +(torch|wandb|matplotlib)$", done.stderr, re.MULTILINE)
    for name, field in setting_fields().items():
        assert f"--{spelled(name)}" in done.stdout
        assert field.description


def test_flags_work_as_wandb_agent_passes_them():
    arguments = commands.parse(
        ["train", "--trpo.max_kl=0.02", "--center_frames=False", "--game", "a_b"]
    )
    expected = {"trpo.max_kl": "0.02", "center_frames": "False", "game": "a_b"}
    assert flags.given_settings(arguments) == expected


def test_a_mistyped_flag_gets_one_line_and_a_suggestion(tmp_path):
    done = run_command("train", "--gama", "0.9", cwd=tmp_path)
    assert done.returncode == 2
    assert done.stderr == "atari-empi: unknown setting 'gama'; did you mean 'gamma'?\n"
    assert not list(tmp_path.iterdir())


def test_an_sbatch_value_that_is_taken_for_the_file_is_explained(capsys):
    assert main(["submit", "--partition", "gpu", "atari5.toml"]) == 2
    assert "gpu was taken for FILE; put sbatch's options after" in capsys.readouterr().err


def test_each_stop_signal_saves_and_the_same_command_continues(trained, tmp_path):
    (tmp_path / "settings.toml").write_text(as_toml(tiny(seed=7)))
    command = [*COMMAND, "train", "--config", "settings.toml", "--seed=1", "--steps", "1M"]
    run = RunFolder(tmp_path / "runs" / "breakout-empi-seed1")
    signal.signal(signal.SIGHUP, signal.SIG_DFL)  # in case the tests run under nohup
    for steps, name in [(128, "SIGINT"), (256, "SIGHUP"), (384, "SIGTERM"), (640, "SIGUSR1")]:
        steps = max(steps, steps_of(run.path) + 1)
        with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as process:
            try:
                wait_until(lambda: steps_of(run.path) >= steps or process.poll())  # noqa: B023
            finally:
                process.send_signal(signal.Signals[name])
            output = process.communicate()[0]
        assert process.returncode == 75
        assert re.search(r"steps  score .* worst case .*/s  ETA .*\n(.*\n)*Stopped at", output)
        assert "\x1b" not in output
        assert run.status() == ("stopped", steps_of(run.path), None)
    assert record_of(run.path)[0][:10] == record_of(trained.path)[0]


def test_evaluate_and_report_say_what_they_found(trained, tmp_path, capsys):
    assert main(["evaluate", str(trained.path), "--episodes", "2", "--max-frames", "200"]) == 0
    assert re.search(
        r"Mean score: .*interval.*\nHuman-normalised: .*\n2 game", capsys.readouterr().out
    )
    assert main(["report", str(trained.path), "--out", str(tmp_path)]) == 0
    named = dict(line.split(": ") for line in capsys.readouterr().out.splitlines())
    assert list(named) == ["Report", "Learning curve", "Degradation plot"]
    assert all(Path(path).exists() for path in named.values())


@pytest.mark.parametrize("broken", [False, True])
def test_verify_fails_only_on_a_violation(broken, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(race, "MAX_ITERATIONS", 3)
    if broken:
        monkeypatch.setattr(bounds, "tv_bound_from_kl", lambda kl: (kl / 4).sqrt())
    assert main(["verify", "--out", str(tmp_path), "--cases", "20", "--updates", "2"]) == broken
    assert bool(re.search(r"Eq. 14 +100 +0 ", capsys.readouterr().out)) != broken
    assert {path.stem for path in tmp_path.glob("*.png")} == {"returns", "bounds", "calibration"}


def test_the_settings_page_has_every_setting_and_its_default():
    page = (DOCS / "settings.md").read_text()
    for name, field in setting_fields().items():
        default = flags.default_text(field)
        assert (
            f"| `{spelled(name)}` | {default and f'`{default}`'} | {flags.explanation(field)}"
            in page
        )


def test_the_metrics_page_has_every_key(trained):
    page = (DOCS / "metrics.md").read_text()
    assert [key for key in trained.last_metrics() if f"`{key}`" not in page] == []
