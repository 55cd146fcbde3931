import json
import re
import shutil
from importlib.metadata import version
from pathlib import Path

import pytest
import yaml
from wandb.sdk.launch.sweeps.utils import create_sweep_command_args

from atari_empi import train
from atari_empi.cli import commands, flags, main
from atari_empi.runs.parsing import make_config
from atari_empi.sweeps.cost import rough_cost
from atari_empi.sweeps.standings import read_standings
from tests.helpers import tiny

ROOT = Path(__file__).parents[2]


def test_init_writes_every_file_and_keeps_the_users(tmp_path, capsys):
    (tmp_path / "slurm").mkdir()
    (tmp_path / "slurm/gpu.toml").write_text("mine")
    assert main(["init", str(tmp_path)]) == 0
    assert f"kept  {tmp_path}/slurm/gpu.toml\n" in capsys.readouterr().out
    ours = [*ROOT.glob("experiments/*.*ml"), *ROOT.glob("slurm/*")]
    expected = {str(file.relative_to(ROOT)): file.read_text() for file in ours}
    written = {str(file.relative_to(tmp_path)): file.read_text() for file in tmp_path.glob("*/*")}
    assert written == expected | {"slurm/gpu.toml": "mine"}


def test_version(capsys):
    with pytest.raises(SystemExit):
        main(["--version"])
    assert capsys.readouterr().out == f"atari-empi {version('atari-empi')}\n"


def test_the_wandb_sweep_gives_flags_that_train_takes(trained):
    search = yaml.safe_load((ROOT / "experiments/wandb-sweep.yaml").read_text())
    trial = {
        name: {"value": each.get("value") or each.get("max") or each["values"][0]}
        for name, each in search["parameters"].items()
    }
    words = create_sweep_command_args({"args": trial})["args"]
    config = make_config(flags.given_settings(commands.parse([search["command"][1], *words])))
    assert (config.steps, config.empi.scale, config.empi.learning_rate) == (300_000, 0.1, 1.25e-4)
    assert search["metric"]["name"] in trained.last_metrics()


def test_a_dry_run_states_its_cost_and_what_that_rests_on(tmp_path, capsys):
    words = ["sweep", str(ROOT / "experiments/pong.toml"), "--out", str(tmp_path / "out")]
    assert main([*words, "--dry-run", "--steps", str(514 * 3600)]) == 0
    cost = capsys.readouterr().out.splitlines()[-1]
    assert re.match(r"Roughly 3.0 hours in all, 1.0 for the longest run.* 514 steps/s", cost)
    assert not (tmp_path / "out").exists()


def test_hours_go_by_the_sweeps_own_runs(trained, tmp_path):
    shutil.copytree(trained.path, tmp_path / "begun")
    last = trained.last_metrics() | {"time/elapsed": 3600}
    (tmp_path / "begun/metrics.jsonl").write_text(json.dumps(last) + "\n")
    to_train = dict.fromkeys(["begun", "new"], make_config(tiny(steps=1920)))
    hours, measured, _ = rough_cost(to_train, read_standings(tmp_path))
    assert (hours, measured) == (pytest.approx([2, 3]), 2)


@pytest.mark.parametrize("algo", ["empi", "trpo"])
def test_the_disk_estimate_is_near_a_real_folder(algo, tmp_path):
    settings = tiny(algo=algo, keep_every=64, checkpoint_every=1e-9)
    train(tmp_path, **settings)
    real = sum(file.stat().st_size for file in tmp_path.rglob("*.*"))
    assert real <= rough_cost({"run": make_config(settings)}, []).disk_bytes < 1.4 * real
