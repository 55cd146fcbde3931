"""Ordinary damage to a run folder gives the right result or a refusal, and loses nothing more."""

import csv
import io
import os
import random
import shutil
import zipfile

import pytest
import torch

from atari_empi import RunFolder, UserError, evaluate, load_policy, report, train
from atari_empi.runs import checkpoint, logs
from atari_empi.sweeps.standings import read_standings
from tests.helpers import record_of, sprite_frames, tiny

FILES = (
    "config.json",
    "status.json",
    "metrics.jsonl",
    "episodes.jsonl",
    "checkpoint.pt",
    "checkpoint.previous.pt",
    "writer.lock",
)
HARMS = {
    "deleted": lambda path, chance: path.unlink(missing_ok=True),
    "cut short": lambda path, chance: os.truncate(path, chance.randint(0, path.stat().st_size)),
    "a line behind": lambda path, chance: path.write_bytes(
        b"".join(path.read_bytes().splitlines(keepends=True)[:-1])
    ),
}
SINGLE = [
    [(name, harm)] for name in FILES for harm in HARMS if "json" in name or "line" not in harm
]
_CHANCE = random.Random(0)
SEVERAL = [
    [(name, _CHANCE.choice([*HARMS])) for name in _CHANCE.sample(FILES[1:6], 3)] for _ in range(6)
]


@pytest.fixture(scope="module")
def longer(tmp_path_factory):
    return train(tmp_path_factory.mktemp("longer"), **tiny(steps=704))


@pytest.fixture
def copy(trained, tmp_path):
    return RunFolder(shutil.copytree(trained.path, tmp_path / "run"))


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.path.iterdir() if path.is_file()}


def whole_rows(files):
    lines = (line for name in files if name.endswith(".jsonl") for line in files[name].splitlines())
    return {line for line in lines if line.endswith(b"}")}


def refused(call):
    try:
        call()
    except UserError as error:
        assert any(word in str(error) for word in ("config.json", "checkpoint", ".jsonl"))
        return True
    return False


@pytest.mark.parametrize("harms", SINGLE + SEVERAL, ids=lambda each: ", ".join(map(" ".join, each)))
def test_each_command_is_right_or_refuses_and_nothing_intact_is_lost(
    harms, trained, longer, copy, tmp_path, monkeypatch
):
    monkeypatch.setattr("atari_empi.reports.plotting.rendered", lambda figure: [b"", b""])
    chance, frames = random.Random(str(harms)), sprite_frames(1)
    for name, harm in harms:
        HARMS[harm](copy.path / name, chance)
    before, score = contents(copy), trained.last_metrics()["score/mean100"]

    (standing,) = read_standings(copy.path)
    assert standing.state != "finished" or (standing.steps, standing.score) == (640, score)
    if not report(copy.path, tmp_path / "report").remarks:
        (table,) = tmp_path.glob("report/tables/*-runs.csv")
        (row,) = csv.DictReader(table.read_text().splitlines())
        assert float(row["Score"]) == pytest.approx(score)
    assert contents(copy) == before
    if not refused(lambda: evaluate(copy.path, 1, max_frames=100)):
        assert load_policy(copy.path)(frames).equal(load_policy(trained.path)(frames))

    before, newest = contents(copy), checkpoint.read_newest(copy)
    if refused(lambda: train(copy.path, **tiny(steps=704))):
        assert {"writer.lock": b""} | contents(copy) == {"writer.lock": b""} | before
        assert newest is None or "config.json" in dict(harms)
    else:
        assert record_of(copy.path) == record_of(longer.path)
        assert whole_rows(before) <= whole_rows(contents(copy))
        assert before[newest.path.name] == copy.previous_checkpoint_file.read_bytes()


def test_a_finished_run_gets_its_lost_log_back_without_training(trained, copy):
    copy.episodes_file.unlink()
    os.truncate(copy.metrics_file, copy.metrics_file.stat().st_size - 1)
    train(copy.path)
    for name in ("metrics.jsonl", "episodes.jsonl", "checkpoint.pt"):
        assert contents(copy)[name] == contents(trained)[name]


def test_a_log_that_lacks_more_than_the_checkpoint_holds_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(logs, "TAIL_LINES", 1)
    run = train(tmp_path, **tiny())
    run.metrics_file.write_text(run.metrics_file.read_text().splitlines(keepends=True)[0])
    before = contents(run)
    with pytest.raises(UserError, match="has 1 of the 3 lines"):
        train(tmp_path, steps=256)
    assert contents(run) == before


def test_an_older_network_is_never_scored_in_place_of_the_last(copy):
    copy.checkpoint_file.unlink()
    with pytest.raises(UserError, match=r"640 steps.*run@0"):
        evaluate(copy.path)


def test_an_archived_run_cannot_be_extended_and_stays_as_it_is(copy):
    for path in (*copy.path.glob("*.pt"), copy.path / "writer.lock"):
        path.unlink()
    before = contents(copy)
    train(copy.path)
    with pytest.raises(UserError, match="no checkpoint to continue from"):
        train(copy.path, steps=704)
    assert contents(copy) == before


def test_a_flipped_bit_in_the_zip_directory_is_damage_or_harmless(tmp_path):
    run, weights = RunFolder(tmp_path), {"a": torch.randn(40), "b": torch.randn(40)}
    checkpoint.save(run, weights, [])
    whole = run.checkpoint_file.read_bytes()
    start, damaged = zipfile.ZipFile(io.BytesIO(whole)).start_dir, 0
    for bit in random.Random(0).sample(range(8 * start, 8 * len(whole)), 1500):
        data = bytearray(whole)
        data[bit // 8] ^= 1 << bit % 8
        run.checkpoint_file.write_bytes(data)
        if saved := checkpoint.read(run.checkpoint_file):
            assert all(saved.state["trainer"][name].equal(weights[name]) for name in weights)
        damaged += saved is None
    assert damaged > 300


@pytest.mark.parametrize(
    "name",
    ["status.json", "config.json.partial", "checkpoint.previous.pt", "video.webm", "snapshots"],
)
def test_a_users_file_under_one_of_our_names_is_never_overwritten(name, tmp_path):
    (tmp_path / name).write_text("mine")
    with pytest.raises(UserError, match=f"{name} exists"):
        train(tmp_path, **tiny())
    assert contents(RunFolder(tmp_path)) == {name: b"mine"}
