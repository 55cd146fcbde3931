"""The sbatch script for one array of a sweep's runs."""

import os
import re
import shlex
from collections.abc import Sequence
from importlib import resources

from atari_empi.errors import UserError
from atari_empi.sweeps.folder import SweepFolder
from atari_empi.sweeps.job_options import JobOptions

_SETUP_MARK = "# Set-up lines, such as `module load`, go here.\n"


def _directive(key: str, value: str | bool) -> str:
    if value is True:
        return f"#SBATCH {'-' if len(key) == 1 else '--'}{key}"
    text = str(value)
    if not re.fullmatch(r"[\w@%+=:,./-]+", text):
        # sbatch has its own quoting, which is not the shell's.
        text = '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'
    return f"#SBATCH -{key} {text}" if len(key) == 1 else f"#SBATCH --{key}={text}"


def job_script(sweep: SweepFolder, tasks: Sequence[Sequence[str]], options: JobOptions) -> str:
    """job.sh, with its options, set-up and command filled in. Task i trains `tasks[i]`."""
    if "\\" in str(sweep.path) or not str(sweep.path).isprintable():
        raise UserError("out: SLURM cannot write logs to a path with a backslash or a line break")
    packing = options.packing
    directives = {
        "job-name": sweep.path.name,
        "array": f"0-{len(tasks) - 1}" + (f"%{packing.throttle}" if packing.throttle else ""),
        "output": str(sweep.slurm).replace("%", "%%") + "/%A_%a.out",
        **options.sbatch,
    }
    work = shlex.join([packing.python, str(sweep.code), "work", str(sweep.path)])
    wandb_mode = os.environ.get("WANDB_MODE")
    filling = [
        # Or, where the site has sbatch export nothing, a private run would go online.
        *([f"export WANDB_MODE={shlex.quote(wandb_mode)}"] if wandb_mode else []),
        *packing.setup,
        "case $SLURM_ARRAY_TASK_ID in",
        *(f"    {index}) runs=({shlex.join(names)}) ;;" for index, names in enumerate(tasks)),
        "esac",
        f'set -- {work} "${{runs[@]}}"',
    ]
    template = resources.files(__package__).joinpath("job.sh").read_text(encoding="utf-8")
    _, _, body = template.partition("\n\n")
    header = [_directive(key, value) for key, value in directives.items() if value is not False]
    return "\n".join(
        ["#!/bin/bash", *header, "", body.replace(_SETUP_MARK, "\n".join([*filling, ""]))]
    )
