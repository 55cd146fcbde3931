from pathlib import Path

import pytest

from atari_empi import UserError
from atari_empi.runs.migrations import PLAN_VERSION
from atari_empi.runs.parsing import make_config
from atari_empi.runs.toml import read_toml
from atari_empi.sweeps.backlog import find_backlog
from atari_empi.sweeps.experiment import load_experiment
from atari_empi.sweeps.folder import SweepFolder
from atari_empi.sweeps.standings import read_standings

ROOT = Path(__file__).parents[2]
GRID = """steps = "1M"
[grid]
algo = ["empi", "ppo"]
game = ["Pong"]
seed = [1, 2]
empi.scale = [0.01, 1]
"""


@pytest.fixture
def load(tmp_path):
    def loaded(text, **overrides):
        (tmp_path / "experiment.toml").write_bytes(text.encode())
        return load_experiment(tmp_path / "experiment.toml", overrides).runs

    return loaded


def test_names_are_readable_and_a_baseline_runs_once(load):
    runs = load(GRID)
    assert sorted(runs) == [
        "pong-empi-scale=0.01-seed1",
        "pong-empi-scale=0.01-seed2",
        "pong-empi-scale=1.0-seed1",
        "pong-empi-scale=1.0-seed2",
        "pong-ppo-seed1",
        "pong-ppo-seed2",
    ]
    assert runs["pong-ppo-seed2"] == {"steps": 10**6, "algo": "ppo", "game": "pong", "seed": 2}


def test_names_survive_a_longer_and_reordered_grid(load):
    longer = (
        GRID.replace("[0.01, 1]", "[1.0, 0.5, 1e-2]").replace("seed = [1, 2]\n", "")
        + "seed = [3, 2, 1]"
    )
    assert load(GRID).items() < load(longer).items()


@pytest.mark.parametrize(
    "saved", ["\ufeff" + GRID, GRID.replace("\n", "\r\n")], ids=["BOM", "CRLF"]
)
def test_a_file_saved_on_windows_gives_the_same_runs(load, saved):
    assert load(saved) == load(GRID)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds no settings"),
        ("[grid]\nsed = [1]", "did you mean 'seed'"),
        ("[gird]\nseed = [1]", "did you mean 'grid'"),
        ("seed = [1, 2]", r"belongs under \[grid\]"),
        ("seed = 1\n[grid]\nseed = [2]", "seed: it is set both"),
        ("algo = 'ppo'\n[grid]\ntrpo.max-kl = [1, 2]", "no run has that algo"),
        ("[grid]\nseed = []", "empty"),
        ("[grid]\ngamma = [0.9, 1.5]", "gamma: should be less than 1"),
        (f"[grid]\ngame = 'atari57'\nseed = {[*range(99)]}\nenvs = {[*range(99)]}", "558,657 runs"),
    ],
    ids=lambda value: value[:20],
)
def test_mistakes_are_named(load, text, message):
    with pytest.raises(UserError, match=message):
        load(text)


def test_awkward_text_stays_out_of_names_and_survives_the_plan(load, tmp_path):
    runs = load("""[grid]\nwandb.project = ['../a "b"', '../a_"b"', "ü\\\\😀"]""")
    assert len(runs) == 3
    sweep = SweepFolder(tmp_path / "sweep")
    sweep.write_plan(runs)
    for name, settings in runs.items():
        assert sweep.run(name).path.resolve().parent == sweep.path
        planned = make_config(sweep.read_plan(name)).wandb
        assert (planned.project, planned.group) == (settings["wandb.project"], "sweep")


def test_flags_override_the_file_and_narrow_its_grid(load):
    assert load(GRID, steps="4k") == load(GRID.replace("1M", "4k"))
    assert load(GRID, seed="2", gamma="0.9") == load("gamma = 0.9\n" + GRID.replace("[1, 2]", "2"))
    assert list(load(GRID, algo="trpo", seed="1")) == ["pong-trpo-seed1"]
    assert len(load("game = 'pong'", game="atari5")) == 5
    with pytest.raises(UserError, match=r"trpo\.max-kl: it is given as a flag, but no run"):
        load(GRID, **{"trpo.max_kl": "1"})


@pytest.mark.parametrize(
    ("edit", "difference"),
    [('gamma = 0.5\nsteps = "1M"', "gamma: 0.99 -> 0.5"), ('steps = "2M"', "1000000 -> 2000000")],
)
def test_a_run_that_waits_for_a_local_sweep_may_not_change(load, tmp_path, edit, difference):
    sweep = SweepFolder(tmp_path / "sweep")
    sweep.write_plan(runs := load(GRID))
    changed = load(GRID.replace('steps = "1M"', edit))
    with sweep.claim(runs):
        assert find_backlog(sweep, runs).to_train == {}
        with pytest.raises(UserError, match=f"is queued or running with other.*\n.*{difference}"):
            find_backlog(sweep, changed)
    assert len(find_backlog(sweep, changed).to_train) == 6


def test_a_plan_of_format_1_keeps_the_defaults_of_its_day(tmp_path):
    sweep = SweepFolder(tmp_path)
    sweep.write_plan({"new": {"seed": 2}})
    assert read_toml(sweep.settings_file("new"))["format-version"] == PLAN_VERSION
    sweep.settings_file("old").write_text('wandb.project = "a/b"\nempi.penalty = "max"\n')
    sweep.settings_file("next").write_text("format-version = 99\n")
    assert {"empi.scale": 0.0025, "empi.epochs": 4}.items() < sweep.read_plan("old").items()
    new, later, old = read_standings(tmp_path)
    assert (new.config.seed, old.state, old.config.wandb.project) == (2, "pending", "a/b")
    assert "upgrade atari-empi" in later.detail


@pytest.mark.parametrize("path", sorted(ROOT.glob("experiments/**/*.toml")), ids=lambda p: p.stem)
def test_the_shipped_experiments_load(path, trained, monkeypatch):
    # Some start from the runs of another experiment.
    monkeypatch.setattr("atari_empi.runs.restart.locate", lambda name: (trained, None))
    sizes = {"atari57": 513, "atari5": 45, "trpo7": 63, "smoke": 3}
    runs = load_experiment(path).runs
    assert len(runs) == sizes[path.stem] if path.stem in sizes else runs
