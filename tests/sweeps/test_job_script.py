import os
import subprocess
from pathlib import Path

import pytest

from atari_empi import UserError
from atari_empi.cli import main
from atari_empi.sweeps.folder import SweepFolder
from atari_empi.sweeps.job_options import job_options, parse_time
from atari_empi.sweeps.slurm import plan_arrays

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize(
    ("text", "seconds"),
    [(5, 300), ("5:30", 330), ("1:00:01", 3601), ("1-2", 93_600), ("1-0:01", 86_460), ("0", None)],
)
def test_sbatch_time_formats(text, seconds):
    assert parse_time(text) == seconds


def test_the_warning_always_comes_inside_the_time_limit():
    assert job_options([{"time": "8:00:00"}]).sbatch["signal"] == "B:USR1@120"
    assert job_options([{"time": "8:00:00"}], ["-t", "2"]).sbatch["signal"] == "B:USR1@30"


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"time": 2, "signal": "B:USR1@120"}, "as each job starts"),
        ({"time": "2h"}, "slurm.time"),
        ({"array": "0-3"}, "throttle"),
        ({"throtle": 3}, "did you mean 'throttle'"),
        ({"throttle": 0}, "slurm.throttle"),
        ({"mem": "1G", "mem_per_gpu": "1G"}, "mem and mem-per-gpu exclude each other"),
        ({"comment": "a\nrm -rf b"}, "one line"),
    ],
)
def test_bad_options_are_named(table, message):
    with pytest.raises(UserError, match=message):
        job_options([table])


def test_the_warning_allows_for_a_limit_in_a_variable(monkeypatch):
    monkeypatch.setenv("SBATCH_TIMELIMIT", "2")
    assert job_options([]).sbatch["signal"] == "B:USR1@30"
    assert job_options([{"t": 4}]).sbatch["signal"] == "B:USR1@60"


@pytest.mark.parametrize(
    ("tables", "arguments", "left"),
    [
        ([{"c": 4, "mem": "1G"}, {"cpus-per-gpu": 2}], [], {"mem", "cpus-per-gpu"}),
        ([{"cpus-per-gpu": 2, "mem": "1G"}], ["-c4", "--mem-per-gpu", "1G"], set()),
        ([{"hint": "nomultithread"}, {"threads-per-core": 1}], [], {"threads-per-core"}),
        ([{"mem": "1G"}, {"mem-per-cpu": False}], [], {"mem", "mem-per-cpu"}),
    ],
)
def test_an_option_displaces_its_earlier_rivals(tables, arguments, left):
    assert job_options(tables, arguments).sbatch.keys() - job_options([]).sbatch.keys() == left


@pytest.mark.parametrize(
    ("table", "arguments", "asks"),
    [
        ({"gres": "tmp:10G,gpu:a100:2"}, [], True),
        ({"gres": "gpu"}, [], True),
        ({}, ["-G", "1"], True),
        ({"gpus-per-node": 1}, ["--gpus-per-node=0"], False),
        ({"gres": "gpu:1", "partition": "gpu"}, ["--gres=none"], False),
    ],
)
def test_a_request_for_gpus_is_recognised(table, arguments, asks):
    assert job_options([table], arguments).asks_for_gpu == asks


def test_a_job_on_another_cluster_is_queued_once(tmp_path, monkeypatch, capsys):
    # Stand-ins: a second cluster needs SLURM's accounting daemon and its database.
    programs = {
        "sbatch": f'echo "7_0|0|PENDING|${{@: -1}}" >> {tmp_path}/queue; echo "7;other"',
        "squeue": f"[[ $* != *--clusters=other* ]] || cat <(echo CLUSTER: other) {tmp_path}/queue",
    }
    for name, text in programs.items():
        (tmp_path / name).write_text(f"#!/bin/bash\n{text}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    (file := tmp_path / "far.toml").write_text('[slurm]\nclusters = ["near", "other"]')
    for _ in range(2):
        assert main(["submit", str(file), "--out", str(tmp_path / "out")]) == 0
    assert len((tmp_path / "queue").read_text().splitlines()) == 1

    # From a machine that cannot see the queue, the plan is safe all the same.
    (tmp_path / "squeue").write_text("#!/bin/bash\nexit 1\n")
    assert main(["sweep", str(file), "--out", str(tmp_path / "out"), "--steps=4k"]) == 2
    assert "may be queued" in capsys.readouterr().err


def test_runs_are_packed_into_tasks_and_arrays(tmp_path):
    options = job_options([{"runs_per_task": 2, "tasks-per-array": 2, "throttle": 7}])
    arrays = plan_arrays(SweepFolder(tmp_path), "abcde", options)
    assert [array.tasks for array in arrays] == [[["a", "b"], ["c", "d"]], [["e"]]]
    assert "#SBATCH --array=0-1%7\n" in arrays[0].script


def test_a_failing_set_up_line_stops_the_task(tmp_path):
    def output(setup):
        options = job_options([{"python": "echo", "setup": setup}])
        (array,) = plan_arrays(SweepFolder(tmp_path / "$(x) 'y'"), "ab", options)
        environment = os.environ | {"SLURM_ARRAY_TASK_ID": "1"}
        return subprocess.run(
            ["bash", "-c", array.script], env=environment, capture_output=True
        ).stdout

    out = f"{tmp_path}/$(x) 'y'"
    assert output("echo ready").decode() == f"ready\n{out}/frozen-code work {out} b\n"
    assert output("false") == b""


def test_a_job_stays_private_where_no_variable_is_exported(tmp_path, monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "disabled")
    options = job_options([{"python": "true", "setup": "echo $WANDB_MODE"}])
    (array,) = plan_arrays(SweepFolder(tmp_path), "a", options)
    assert subprocess.check_output(["/bin/bash", "-c", array.script], env={}) == b"disabled\n"


@pytest.mark.parametrize("site", ["cpu", "gpu", "preemptible"])
def test_a_dry_run_shows_the_sites_script_and_writes_nothing(site, tmp_path, capsys):
    files = [str(ROOT / "experiments/smoke.toml"), "--site", str(ROOT / f"slurm/{site}.toml")]
    assert (
        main(["submit", *files, "--out", str(tmp_path / "out"), "--dry-run", "--qos", "low"]) == 0
    )
    script, remarks = capsys.readouterr()
    assert script.startswith("#!/bin/bash\n#SBATCH --job-name=out\n")
    assert "--time=0:15:00" not in script
    assert "--qos low" in remarks
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("command", ["sweep", "submit"])
def test_a_missing_wrapper_is_found_before_anything_starts(command, tmp_path, capsys):
    file = tmp_path / "experiment.toml"
    file.write_text('backend = "gymnasium"\nwrappers = "no_such:wrapper"')
    assert main([command, str(file), "--out", str(tmp_path / "out"), "--dry-run"]) == 2
    assert "wrappers: cannot load 'no_such:wrapper'" in capsys.readouterr().err
