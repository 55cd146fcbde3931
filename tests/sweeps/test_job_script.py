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
        ({"comment": "a\nrm -rf b"}, "one line"),
    ],
)
def test_bad_options_are_named(table, message):
    with pytest.raises(UserError, match=message):
        job_options([table])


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

    assert output("echo ready").decode() == f"ready\n-m atari_empi work {tmp_path}/$(x) 'y' b\n"
    assert output("false") == b""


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
    assert "wrappers: cannot apply" in capsys.readouterr().err
