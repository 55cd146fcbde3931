"""Submitting a sweep's runs, and asking SLURM which of them it still holds."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Collection, Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from atari_empi.errors import UserError
from atari_empi.runs import files
from atari_empi.runs.config import Config
from atari_empi.sweeps.folder import SweepFolder
from atari_empi.sweeps.job_options import JobOptions
from atari_empi.sweeps.job_script import job_script

Item = TypeVar("Item")


class Array(NamedTuple):
    tasks: list[list[str]]
    script: str


def _in_groups(items: Sequence[Item], size: int) -> list[list[Item]]:
    return [list(items[first : first + size]) for first in range(0, len(items), size)]


def plan_arrays(sweep: SweepFolder, names: Sequence[str], options: JobOptions) -> list[Array]:
    tasks = _in_groups(names, options.packing.runs_per_task)
    arrays = _in_groups(tasks, options.packing.tasks_per_array)
    return [Array(array, job_script(sweep, array, options)) for array in arrays]


def _call(*command: str) -> str:
    # A user's SQUEUE_STATES or SQUEUE_PARTITION would hide jobs.
    environment = {k: v for k, v in os.environ.items() if not k.startswith("SQUEUE_")}
    try:
        done = subprocess.run(command, capture_output=True, text=True, env=environment)
    except FileNotFoundError:
        raise UserError(f"there is no {command[0]} here; use a cluster's login node") from None
    if done.returncode:
        raise UserError(f"{command[0]} failed: {done.stderr.strip()}")
    return done.stdout


def check_can_submit(configs: Collection[Config], options: JobOptions) -> None:
    """Try the users' wrappers, unless the jobs' Python may differ from this one."""
    same_python = not options.packing.setup and options.packing.python == sys.executable
    if same_python and any(config.wrappers for config in configs):
        from atari_empi.runs.assembly import check_wrappers

        check_wrappers(configs)


def submit(sweep: SweepFolder, array: Array, options: JobOptions) -> tuple[str, Path]:
    """Returns the job's id and its script."""
    sweep.slurm.mkdir(parents=True, exist_ok=True)
    stamp = f"{datetime.now():%Y%m%d-%H%M%S}-"
    with tempfile.NamedTemporaryFile(dir=sweep.slurm, prefix=stamp, suffix=".sh") as unique:
        script = Path(unique.name)
    files.write_atomically(script, array.script.encode())
    # Written first, so that a job is recognised even if this process dies inside sbatch.
    files.write_json(script.with_suffix(".json"), {"tasks": array.tasks})
    job = _call("sbatch", "--parsable", *options.arguments, str(script)).strip().partition(";")[0]
    files.write_json(script.with_suffix(".json"), {"tasks": array.tasks, "job": job})
    return job, script


def _submissions(sweep: SweepFolder) -> Iterator[tuple[str, dict[str, Any]]]:
    for path in sorted(sweep.slurm.glob("*.json")):
        yield path.with_suffix(".sh").name, json.loads(path.read_bytes())


def queued_runs(sweep: SweepFolder) -> dict[str, str]:
    """The runs of tasks that are pending or running, each with its task's id and state."""
    submitted = dict(_submissions(sweep))
    if not submitted:
        return {}
    queued: dict[str, str] = {}
    listing = _call("squeue", "--me", "--all", "--array", "--noheader", "--format=%i|%K|%T|%o")
    for line in listing.splitlines():
        task, index, state, script = (*line.split("|", 3), "", "", "")[:4]
        if submission := submitted.get(Path(script).name):
            queued |= dict.fromkeys(submission["tasks"][int(index)], f"{task} {state.lower()}")
    return queued


def task_logs(sweep: SweepFolder) -> dict[str, Path]:
    """The output of the last task that each run was given to."""
    return {
        name: sweep.slurm / f"{submission['job']}_{index}.out"
        for _, submission in _submissions(sweep)
        if submission.get("job")
        for index, names in enumerate(submission["tasks"])
        for name in names
    }
