"""The real client against a stand-in server, in this process, which spares each call's imports."""

import json
import os
import shutil
from unittest import mock

import pytest
import wandb

from atari_empi import RunFolder, train
from atari_empi.cli import main
from atari_empi.runs.folder import Status
from atari_empi.tracking import mirror, remote
from tests.helpers import tiny


@pytest.fixture
def sync(logged_in, capsys):
    def synced(run, *flags):
        wandb.teardown()
        code = main(["sync", str(run.path), *flags])
        return code, capsys.readouterr().out.removeprefix(f"{run.path}: ").strip()

    with mock.patch.dict(os.environ, logged_in, clear=True):
        yield synced
        wandb.teardown()


@pytest.fixture
def run(trained, tmp_path):
    return store(RunFolder(shutil.copytree(trained.path, tmp_path / "run")), mode="online")


def store(run, **settings):
    manifest = run.manifest()
    run.write_manifest(manifest._replace(config=mirror.with_wandb(manifest.config, settings)))
    return run


def write_rows(run, rows):
    run.metrics_file.write_text("".join(json.dumps(row) + "\n" for row in rows))


def curve(rows):
    return [(row["iteration"], row["policy/kl"]) for row in rows]


def test_many_runs_are_not_sent_under_one_name(server, sync, run, tmp_path):
    shutil.copytree(run.path, tmp_path / "other")
    with mock.patch.dict(os.environ, WANDB_NAME="left over"):
        assert sync(RunFolder(tmp_path))[0] != 0
        assert not server.groups
        assert sync(run)[0] == 0


def test_a_run_that_was_disabled_by_a_variable_stays_private(server, sync, tmp_path):
    settings = tiny(steps=64)
    del settings["wandb.mode"]
    with mock.patch.dict(os.environ, WANDB_MODE="disabled"):
        run = train(tmp_path / "run", **settings)
    assert sync(run)[1].startswith("skipped")
    train(run.path, **settings | {"steps": 128})
    assert sync(run)[1].startswith("skipped")
    assert not server.groups
    assert sync(run, "--wandb.mode=online") == (0, "sent 2 iterations")


def test_a_run_whose_mirror_failed_is_still_sent(sync, tmp_path):
    settings = tiny(steps=64)
    del settings["wandb.mode"]
    with mock.patch.object(wandb, "init", side_effect=RuntimeError):
        run = train(tmp_path / "run", **settings)
    assert sync(run) == (0, "sent 1 iterations")


def test_a_stored_name_can_be_corrected(server, sync, run):
    store(run, project="ALE/Pong-v5", group="kept")
    code, said = sync(run)
    assert (code, "wandb.project: W&B takes no name" in said) == (1, True)
    assert sync(run, "--wandb.project", "still/wrong")[0] == 2
    assert sync(run, "--wandb.project", "pong") == (0, "sent 10 iterations")
    (sent,) = server.upserts.values()
    assert (sent["project"], sent["groupName"]) == ("pong", "kept")
    assert run.manifest().config.wandb.project == "pong"


@pytest.mark.parametrize("resumed_online", [False, True])
def test_abandoned_rows_are_noticed_and_replaced(server, sync, run, resumed_online):
    rows, old_id = list(run.metrics()), run.manifest().wandb_id
    rounded = [row | {"policy/kl": row["policy/kl"] + 1e-10} for row in rows[4:7]]
    write_rows(run, rows[:4] + rounded)
    run.write_status(Status("running"))
    sync(run)
    write_rows(run, rows[:4])
    assert "3 iterations ahead" in sync(run)[1]
    if resumed_online:
        live = mirror.Mirror(run, run.manifest())
        for row in rows[4:]:
            live.log(row)
        live.finish("finished")
        assert len(server.history(old_id)) == 10
    write_rows(run, rows)

    code, said = sync(run)
    assert (code, "rows that the folder does not; --resend" in said) == (1, True)
    assert sync(run, "--resend")[0] == 0
    assert curve(server.history(run.manifest().wandb_id)) == curve(rows)
    assert server.upserts[old_id]["tags"] == ["superseded"]
    assert sync(run, "--resend") == (0, "up to date")


def test_rows_that_were_trained_again_exactly_still_match(sync, run):
    sync(run)
    write_rows(run, [row | {"time/elapsed": 1.0} for row in run.metrics()])
    assert sync(run) == (0, "up to date")


@pytest.mark.parametrize("status", [409, 410])
def test_a_deleted_run_gets_a_new_id_only_when_asked(server, sync, run, status, monkeypatch):
    monkeypatch.setattr(remote, "INIT_SECONDS", 3)
    server.deleted[old_id := run.manifest().wandb_id] = status
    code, said = sync(run)
    assert (code, "--resend" in said, run.manifest().wandb_id) == (1, True, old_id)
    assert sync(run, "--resend")[0] == 0
    assert curve(server.history(run.manifest().wandb_id)) == curve(run.metrics())


def test_a_checkpoint_that_was_too_slow_goes_with_the_next_sync(server, sync, run, monkeypatch):
    monkeypatch.setattr(mirror, "FINISH_SECONDS", 1)
    # What `wait` fetches after the upload, and which we do not use.
    monkeypatch.setattr(wandb.Artifact, "_populate_after_save", lambda *_: None)
    server.artifacts_stall = True
    live = mirror.Mirror(run, store(run, checkpoint=True).manifest())
    live.send_results(run)
    live.finish("finished")
    assert (live.mode, server.artifacts) == ("failed", [])
    server.artifacts_stall = False
    assert sync(run)[1].endswith("the results")
    assert sync(run) == (0, "up to date")
    assert server.artifacts == [f"checkpoint-{run.manifest().wandb_id}"]


def test_a_run_is_shown_as_it_is(server, sync, run):
    def shown():
        server.exit_codes.clear()
        sync(run)
        bucket = server.bucket(run_id := run.manifest().wandb_id)
        return json.loads(bucket["summaryMetrics"])["state"], server.exit_codes.get(run_id)

    for stored, expected in [
        ("stopped", ("stopped", 255)),
        ("running", ("killed", 255)),
        ("failed", ("failed", 1)),
        ("finished", ("finished", 0)),
    ]:
        run.write_status(Status(stored, 640))
        assert shown() == expected
    with run.lock():
        assert shown() == ("running", None)
