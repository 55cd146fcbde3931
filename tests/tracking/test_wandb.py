import json
import os
import re
import shutil
import subprocess
import sys
from unittest import mock

import psutil
import pytest
import wandb

from atari_empi import RunFolder, train
from atari_empi.tracking.mirror import new_wandb_id
from tests.helpers import COMMAND, as_flags, record_of, run_command, steps_of, tiny, wait_until

OFFLINE = {"wandb.mode": "offline"}


def read_offline_run(folder):
    (run,) = (folder / "wandb").glob("offline-run-*")
    command = [sys.executable, "-m", "wandb", "leet", "inspect", "--json", run]
    return [json.loads(line) for line in subprocess.check_output(command).splitlines()]


def test_with_no_login_a_real_offline_run_mirrors_the_record_with_no_traffic(
    server, logged_in, tmp_path
):
    del logged_in["WANDB_API_KEY"]
    settings = tiny(algo="trpo") | {
        "wandb.group": "g",
        "wandb.tags": "a,b",
        "wandb.video": "true",
        "wandb.checkpoint": "true",
    }
    del settings["wandb.mode"]
    done = run_command(
        "train",
        "--out",
        tmp_path / "run",
        *as_flags(settings),
        env=logged_in | {"WANDB_PROJECT": "p"},
    )
    assert done.returncode == 0, done.stderr
    assert server.requests == []

    records = read_offline_run(tmp_path / "run")
    run = next(record["run"] for record in records if "run" in record)
    assert (run["project"], run["run_group"], run["tags"]) == ("p", "g", ["a", "b"])
    axes = [r["metric"]["step_metric"] for r in records if "glob_name" in r.get("metric", {})]
    assert axes == ["steps"]
    rows = [record["history"]["item"] for record in records if "history" in record]
    for row, metrics in zip(rows[:-1], RunFolder(tmp_path / "run").metrics(), strict=True):
        assert metrics.items() <= row.items()
    assert rows[-1]["video._type"] == "video-file"
    assert [record["artifact"]["type"] for record in records if "artifact" in record] == ["model"]


@pytest.mark.parametrize("stage", ["init", "log", "finish"])
def test_a_failure_in_wandb_is_only_a_warning(stage, trained, tmp_path, monkeypatch, caplog):
    init = mock.MagicMock()
    broken = init if stage == "init" else getattr(init.return_value, stage)
    broken.side_effect = RuntimeError("the helper died")
    monkeypatch.setattr(wandb, "init", init)
    run = train(tmp_path, **tiny(**OFFLINE))
    assert caplog.text.count("the helper died") == 1
    assert run.status() == ("finished", 192, None)
    assert record_of(tmp_path)[0] == record_of(trained.path)[0][:3]


def test_the_death_of_wandbs_helper_leaves_one_warning(tmp_path):
    command = [*COMMAND, "train", f"--out={tmp_path}", *as_flags(tiny(steps="1M", **OFFLINE))]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            wait_until(lambda: steps_of(tmp_path))
            for helper in psutil.Process(process.pid).children(recursive=True):
                helper.kill()
            died_at = steps_of(tmp_path)
            wait_until(lambda: steps_of(tmp_path) > died_at + 640)
        finally:
            process.terminate()
        said = process.stderr.read()
    assert process.returncode == 75
    complaints = [line for line in said.splitlines() if re.search("(?i)w&b|wandb|error", line)]
    assert len(complaints) == 1, said
    assert complaints[0].startswith("warning: W&B could not")


def test_one_run_id_goes_to_one_folder_even_under_an_agent(tmp_path):
    settings = tiny(steps=64, **OFFLINE)
    script = f"from atari_empi import train\nfor out in 'a/1', 'b/1': train(out, **{settings})"
    trial = os.environ | {"WANDB_RUN_ID": "trial", "WANDB_SWEEP_ID": "search"}
    subprocess.run([sys.executable, "-c", script], env=trial, cwd=tmp_path, check=True)
    ids = []
    for folder in (tmp_path / "a/1", tmp_path / "b/1"):
        run = next(record["run"] for record in read_offline_run(folder) if "run" in record)
        assert run["run_id"] == RunFolder(folder).manifest().wandb_id
        ids.append(run["run_id"])
    assert ids[0] == "trial" != ids[1]
    with mock.patch.dict(os.environ, WANDB_RUN_ID="trial"):
        assert new_wandb_id(RunFolder(tmp_path / "a/2")) not in ids


def test_a_restart_from_another_shell_goes_to_the_same_project(tmp_path, monkeypatch):
    monkeypatch.setattr(wandb, "init", init := mock.MagicMock())
    with mock.patch.dict(os.environ, WANDB_PROJECT="paper", WANDB_ENTITY="lab"):
        train(tmp_path, **tiny(steps=64, **OFFLINE))
    train(tmp_path, **tiny(steps=128, **OFFLINE))
    places = [(call.kwargs["entity"], call.kwargs["project"]) for call in init.call_args_list]
    assert places == [("lab", "paper")] * 2


def test_a_failed_video_leaves_the_run_finished(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("cv2.VideoWriter", None)
    assert train(tmp_path, **tiny(steps=64, **{"wandb.video": True})).status().state == "finished"
    assert "no video was made" in caplog.text


def test_sync_and_online_restarts_build_one_whole_curve(server, logged_in, trained, tmp_path):
    # No offline files at all: the worst that `kill -9` can do to them.
    run = RunFolder(shutil.copytree(trained.path, tmp_path / "sweep" / "run"))
    whole = run.metrics_file.read_text()

    def iterations():
        assert list(server.groups) == [run.manifest().wandb_id]
        return [row["iteration"] for row in server.history(run.manifest().wandb_id)]

    run.metrics_file.write_text("".join(whole.splitlines(keepends=True)[:4]))
    assert "sent 4" in run_command("sync", run.path, "--wandb.mode=online", env=logged_in).stdout
    assert "up to date" in run_command("sync", run.path.parent, env=logged_in).stdout
    assert iterations() == [1, 2, 3, 4]

    run.metrics_file.write_text(whole)
    settings = tiny(steps=768) | {"wandb.mode": "online", "wandb.group": "sweep"}
    assert (
        run_command("train", "--out", run.path, *as_flags(settings), env=logged_in).returncode == 0
    )
    assert iterations() == list(range(1, 13))
    assert list(server.groups.values()) == ["sweep"]
    assert not [request for request in server.requests if request.startswith("CONNECT")]


def test_sync_says_when_it_is_offline(trained):
    done = run_command("sync", trained.path)
    assert (done.returncode, "wandb login" in done.stderr) == (2, True)


def test_the_workspace_plots_logged_metrics_against_steps(server, logged_in, trained):
    done = run_command("workspace", "--entity", "team", "--game", "Pong", env=logged_in)
    assert done.returncode == 0, done.stderr
    sections = server.view["section"]["panelBankConfig"]["sections"]
    panels = [panel["config"] for section in sections for panel in section["panels"]]
    assert {panel["xAxis"] for panel in panels} == {"steps"}
    plotted = {metric for panel in panels for metric in panel["metrics"]}
    assert "bound/worst_case_degradation" in plotted
    assert plotted - trained.last_metrics().keys() == {"bound/trpo_worst_case", "audit/gain"}
