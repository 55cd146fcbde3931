"""Submitting a sweep's runs, and asking SLURM which of them it still holds."""

import itertools
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Collection, Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from atari_empi.errors import UserError
from atari_empi.runs import files
from atari_empi.runs.config import Config
from atari_empi.runs.hardware import CPU_ONLY_BUILD
from atari_empi.runs.parsing import stored_config
from atari_empi.sweeps.folder import SweepFolder
from atari_empi.sweeps.job_options import JobOptions
from atari_empi.sweeps.job_script import job_script

# SQUEUE_STATES and the like would hide jobs. The rest describe a job that this shell is inside,
# and would pass for the limits of the new one.
_MISLEADING = (
    "SQUEUE_",
    "SLURM_CPUS_",
    "SLURM_MEM_PER_",
    "SLURM_GPUS_ON_NODE",
    "SLURM_JOB_GPUS",
)
_SQUEUE = ("squeue", "--me", "--all", "--array", "--noheader", "--format=%i|%K|%T|%o")


class Array(NamedTuple):
    tasks: list[list[str]]
    script: str


def _in_groups[Item](items: Sequence[Item], size: int) -> list[list[Item]]:
    return [list(group) for group in itertools.batched(items, size)]


def plan_arrays(sweep: SweepFolder, names: Sequence[str], options: JobOptions) -> list[Array]:
    tasks = _in_groups(names, options.packing.runs_per_task)
    arrays = _in_groups(tasks, options.packing.tasks_per_array)
    return [Array(array, job_script(sweep, array, options)) for array in arrays]


def _call(*command: str, without: Collection[str] = ()) -> str:
    environment = {
        name: value
        for name, value in os.environ.items()
        if name not in without and not name.startswith(_MISLEADING)
    }
    try:
        done = subprocess.run(command, capture_output=True, text=True, env=environment)
    except FileNotFoundError:
        raise UserError(f"there is no {command[0]} here; use a cluster's login node") from None
    if done.returncode:
        raise UserError(f"{command[0]} failed: {done.stderr.strip()}")
    return done.stdout


def check_wrappers(configs: Collection[Config], options: JobOptions) -> None:
    if _runs_this_python(options) and any(config.wrappers for config in configs):
        from atari_empi.runs import assembly

        assembly.check_wrappers(configs)


def gpu_problem(configs: Collection[Config], options: JobOptions) -> str | None:
    """What a login node can tell. The driver is left for each job to check as it starts."""
    on_gpu = ("cuda", "auto") if options.asks_for_gpu else ("cuda",)
    if _runs_this_python(options) and any(config.device in on_gpu for config in configs):
        import torch

        if not torch.backends.cuda.is_built():
            return f"device: these jobs are to use a GPU, but {CPU_ONLY_BUILD}, or ask for none"
    return None


def _runs_this_python(options: JobOptions) -> bool:
    return not options.packing.setup and options.packing.python == sys.executable


def submit(sweep: SweepFolder, array: Array, options: JobOptions) -> tuple[str, Path]:
    """Returns the job's id and its script."""
    sweep.slurm.mkdir(parents=True, exist_ok=True)
    stamp = f"{datetime.now():%Y%m%d-%H%M%S}-"
    with tempfile.NamedTemporaryFile(dir=sweep.slurm, prefix=stamp, suffix=".sh") as unique:
        script = Path(unique.name)
    files.write_atomically(script, array.script.encode())
    # Written first, so that a job is recognised even if this process dies inside sbatch.
    submission = {"tasks": array.tasks, "clusters": options.clusters}
    files.write_json(script.with_suffix(".json"), submission)
    said = _call(
        "sbatch", "--parsable", *options.arguments, str(script), without=options.overridden
    )
    job, _, cluster = said.strip().partition(";")
    # sbatch may name the cluster unasked, and squeue needs an accounting daemon to look one up.
    taken = {"job": job, "clusters": options.clusters and (cluster or options.clusters)}
    files.write_json(script.with_suffix(".json"), submission | taken)
    return job, script


def _submissions(sweep: SweepFolder) -> Iterator[tuple[str, dict[str, Any]]]:
    for path in sorted(sweep.slurm.glob("*.json")):
        yield path.with_suffix(".sh").name, json.loads(path.read_bytes())


def queued_runs(sweep: SweepFolder) -> dict[str, str]:
    """The runs of tasks that are pending or running, each with its task's id and state."""
    submitted = dict(_submissions(sweep))
    queued: dict[str, str] = {}
    for clusters in {submission.get("clusters") for submission in submitted.values()}:
        where = [f"--clusters={clusters}"] if clusters else []
        listing = _call(*_SQUEUE, *where, without=["SLURM_CLUSTERS"])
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


def unfinished_submitted_runs(sweep: SweepFolder) -> set[str]:
    """Those that may be in a queue that cannot be asked."""
    return {
        name
        for name in task_logs(sweep)
        if sweep.settings_file(name).exists()
        and not sweep.run(name).has_reached(stored_config(sweep.read_plan(name)).steps)
    }
