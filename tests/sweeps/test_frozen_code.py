import json
import shutil
import subprocess
import sys

import pytest

from atari_empi import RunFolder, UserError
from atari_empi.cli import main
from atari_empi.runs import provenance
from atari_empi.sweeps import frozen_code
from atari_empi.sweeps.experiment import load_experiment
from atari_empi.sweeps.folder import SweepFolder
from atari_empi.sweeps.frozen_code import NextCopy
from tests.helpers import as_toml, run_command, tiny

IDEAS = """
from torch import nn
from atari_empi.algorithms.ppo import PPO
from atari_empi.settings import Settings
from atari_empi.training.estimator import Estimator

class Mine(PPO):
    class Settings(PPO.Settings):
        beta: float = 0.0

class Flat(nn.Sequential):
    class Settings(Settings):
        widths: list[int] = [4]

    def __init__(self, settings):
        super().__init__(nn.Flatten(), nn.Linear(4 * 84 * 84, sum(settings.widths)))

class Echo(Estimator):
    class Settings(Settings):
        times: int = 1

    def __init__(self, settings):
        self.times = settings.times

    def estimate(self, iteration):
        from constants import VERSION

        beta = iteration.algorithm.settings.beta
        return {"echo": self.times * beta, "version": VERSION}
"""
PLUGINS = {"network": "ideas:Flat", "estimators": "ideas:Echo"}


@pytest.fixture(autouse=True)
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "ideas", raising=False)

    def written(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        monkeypatch.syspath_prepend(tmp_path)  # which makes Python look again

    written({"ideas.py": IDEAS, "constants.py": "VERSION = 1"})
    return written


def freeze(sweep, *plugins, update=False):
    """The user's files in the newest copy."""
    if (code := NextCopy(sweep, plugins)).is_due(update):
        code.write()
    copy = sweep.code / str(sweep.newest_copy())
    found = {str(path.relative_to(copy)): path for path in copy.rglob("*") if path.is_file()}
    return {k: v.read_text() for k, v in found.items() if not k.startswith(("atari_empi", "PLUG"))}


def test_a_plugin_brings_the_users_modules_and_data_but_no_library_or_run(
    write, tmp_path, monkeypatch
):
    monkeypatch.setattr(frozen_code, "LARGEST_COPIED_BYTES", 50_000)
    kept = {
        "lab/nets.py": "import numpy, json\nfrom . import parts\ndef f():\n    import helper",
        "lab/parts.py": "broken (",
        "lab/data/large": "x" * 50_001,
        "helper.py": "from constants import VERSION",
        "constants.py": "",
    }
    write(kept | {"lab/runs/a/metrics.jsonl": "", "lab/.git/HEAD": "", "unrelated.py": ""})
    sweep = SweepFolder(tmp_path / "lab" / "sweep")
    with sweep.planning():
        assert freeze(sweep, "lab.nets:f", "gymnasium.wrappers:ClipReward") == kept
    assert (sweep.code / "1/lab/data/large").is_symlink()


def test_a_plugin_that_pip_installed_from_a_folder_is_copied_too(write, tmp_path, monkeypatch):
    write(
        {
            "site-packages/own/__init__.py": "import library",
            "site-packages/library.py": "",
            "site-packages/own-1.dist-info/RECORD": "own/__init__.py,,",
            "site-packages/own-1.dist-info/direct_url.json": '{"dir_info": {}}',
        }
    )
    monkeypatch.syspath_prepend(tmp_path / "site-packages")
    assert list(freeze(SweepFolder(tmp_path / "sweep"), "own:f")) == ["own/__init__.py"]


def test_only_an_update_lets_an_edit_in(write, tmp_path, caplog):
    sweep = SweepFolder(tmp_path / "sweep")
    write({"first.py": "1", "second.py": "1"})
    freeze(sweep, "first:f")
    assert freeze(sweep, "second:f") == {"first.py": "1", "second.py": "1"}
    write({"first.py": "22"})
    assert freeze(sweep, "first:f")["first.py"] == "1"
    assert "changed since this sweep began (first.py)" in caplog.text
    with pytest.raises(UserError, match=r"lacks first:g\. Give --update-code"):
        freeze(sweep, "first:g")
    (tmp_path / "second.py").unlink()
    assert freeze(sweep, "first:g", update=True) == {"first.py": "22", "second.py": "1"}
    assert (sweep.newest_copy(), (sweep.code / "2/first.py").read_text()) == (3, "1")


def test_the_code_is_not_settled_until_a_run_has_begun(write, tmp_path, monkeypatch):
    write({"plan.toml": as_toml(PLUGINS)})
    # A queue that loses every job.
    monkeypatch.setattr("atari_empi.sweeps.slurm._call", lambda *_, **__: "")
    for text in ("VERSION = 1", "VERSION = 22"):
        write({"constants.py": text})
        assert main(["submit", "plan.toml"]) == 0
    assert (tmp_path / "runs/plan/frozen-code/2/constants.py").read_text() == "VERSION = 22"


def test_a_plugins_settings_multiply_only_its_own_runs(write, tmp_path):
    grid = """mine.epochs = 2
    [grid]
    algo = ["empi", "ideas:Mine"]
    mine.beta = [1, 2]
    """
    write({"grid.toml": grid, "twin.py": IDEAS})
    names = ["breakout-empi-seed1", "breakout-mine-beta=1.0-seed1", "breakout-mine-beta=2.0-seed1"]
    assert list(load_experiment(tmp_path / "grid.toml").runs) == names
    assert list(load_experiment(tmp_path / "grid.toml", {"algo": "empi"}).runs) == names[:1]
    for edit, message in [
        (("mine.beta", "mine.betta"), "did you mean 'mine.beta'"),
        (("mine.beta", "main.beta"), "unknown setting 'main.beta'"),
        (('"empi"', '"twin:Mine"'), "two different runs would be called breakout-mine"),
    ]:
        write({"grid.toml": grid.replace(*edit)})
        with pytest.raises(UserError, match=message):
            load_experiment(tmp_path / "grid.toml")


def test_a_local_sweep_trains_its_plugins_as_they_were(write, tmp_path):
    settings = tiny(algo="ideas:Mine", steps=64, **PLUGINS) | {"mine.minibatch_size": 32}
    write({"plan.toml": as_toml(settings) + "[grid]\nmine.beta = [3]\nflat.widths = [[2, 3]]\n"})
    run = RunFolder("runs/plan/breakout-mine-flat.widths=2,3-beta=3.0-seed1")
    assert run_command("sweep", "plan.toml", "--echo.times=2").returncode == 0
    write({"constants.py": "VERSION = 22"})
    done = run_command("sweep", "plan.toml", "--echo.times", "2", "--steps=128")
    assert "keep the old code unless you give --update-code" in done.stderr
    assert [(row["echo"], row["version"]) for row in run.metrics()] == [(6, 1), (6, 1)]
    first, second = run.manifest().launches
    assert first["source_digest"] == second["source_digest"]
    assert first["git_commit"] == provenance.git_commit()


def test_status_imports_no_plugin_and_no_large_library(write, monkeypatch):
    monkeypatch.setattr("atari_empi.sweeps.slurm._call", lambda *_, **__: "")
    write({"plan.toml": as_toml({"algo": "ideas:Mine", **PLUGINS})})
    assert main(["submit", "plan.toml", "--mine.beta", "2", "--hold"]) == 0
    script = (
        "import json, sys\nfrom atari_empi.cli import main\n"
        "main(['status', 'runs'])\nprint(json.dumps([*sys.modules]))"
    )
    shutil.rmtree("runs/plan/slurm")  # or status would ask a real squeue
    *table, modules = subprocess.check_output([sys.executable, "-c", script]).splitlines()
    assert table[1].split()[:2] == [b"plan/breakout-mine-seed1", b"pending"]
    heavy = {"ideas", "torch", "wandb", "pandas", "matplotlib", "scipy"}
    assert not heavy & set(json.loads(modules))
