import shutil

import pytest

from atari_empi.errors import UserError
from atari_empi.runs.folder import RunFolder, Status
from atari_empi.runs.logs import append
from atari_empi.sweeps.backlog import find_backlog
from atari_empi.sweeps.experiment import load_experiment
from atari_empi.sweeps.folder import SweepFolder
from atari_empi.sweeps.standings import read_standings
from experiments.archive import RESULTS, pack, unpack


def test_a_finished_run_comes_back_to_five_digits_without_its_checkpoint(trained, tmp_path):
    original = RunFolder(shutil.copytree(trained.path, tmp_path / "runs" / "study" / "scale=0.5"))
    unfinished = RunFolder(shutil.copytree(trained.path, tmp_path / "runs" / "study" / "other"))
    unfinished.write_status(Status("failed", 0, "out of memory"))
    assert list(pack(tmp_path / "runs", tmp_path / "results")) == ["study/scale=0.5"]
    assert list(unpack(tmp_path / "back", tmp_path / "results")) == ["study/scale=0.5"]

    copy = RunFolder(tmp_path / "back" / "study" / "scale=0.5")
    for kept, row in zip(copy.metrics(), original.metrics(), strict=True):
        assert kept == {key: value and pytest.approx(value, rel=1e-4) for key, value in row.items()}
    assert copy.episodes_file.read_bytes() == original.episodes_file.read_bytes()
    assert copy.manifest() == original.manifest()
    assert not copy.checkpoint_file.exists()


def test_neither_a_run_nor_an_archive_is_overwritten(trained, tmp_path):
    runs, results = tmp_path / "runs", tmp_path / "results"
    run = RunFolder(shutil.copytree(trained.path, runs / "study" / "run"))
    assert list(pack(runs, results)) == ["study/run"]
    assert list(pack(runs, results)) == list(unpack(runs, results)) == []
    assert run.metrics_file.read_bytes() == trained.metrics_file.read_bytes()

    append(run.episodes_file, [{"steps": 640, "score": 1, "length": 1}])
    with pytest.raises(UserError, match="differs from"):
        list(pack(runs, results))
    with pytest.raises(UserError, match="RUNS/EXPERIMENT/RUN"):
        list(pack(runs / "study", results))


def test_an_unpacking_that_failed_is_done_again(tmp_path):
    whole = next(RESULTS.glob("pong/*")).read_bytes()
    archive = tmp_path / "run.tar.xz"
    archive.write_bytes(whole[: len(whole) // 2])
    with pytest.raises(EOFError):
        list(unpack(tmp_path / "runs", tmp_path))
    archive.write_bytes(whole)
    assert list(unpack(tmp_path / "runs", tmp_path)) == ["run"]
    assert [(run.name, run.state) for run in read_standings(tmp_path / "runs")] == [
        ("run", "finished")
    ]


def test_each_committed_result_is_a_run_that_its_experiment_would_skip(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # some start from others, named by this path
    assert list(unpack(tmp_path / "runs" / "results"))
    for folder in tmp_path.glob("runs/results/*"):
        runs = load_experiment(RESULTS.with_name(f"{folder.name}.toml")).runs
        states = find_backlog(SweepFolder(folder), runs).states
        finished = {name for name, state in states.items() if state == "finished"}
        assert finished == {run.name for run in read_standings(folder)}
