"""The [slurm] table: a few keys of our own, and any sbatch option."""

import argparse
import difflib
import re
import sys
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, NamedTuple

from pydantic import BeforeValidator, ValidationError

from atari_empi.errors import UserError
from atari_empi.runs.parsing import describe, spelled
from atari_empi.settings import Count, Settings

WARNING_SECONDS = 120

_TIME = re.compile(r"(?:(\d+)-)?(\d+(?::\d+){0,2})")


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


class Packing(Settings):
    setup: Annotated[tuple[str, ...], BeforeValidator(_as_list)] = ()
    """Shell lines that each task runs first."""
    throttle: Count | None = None
    """The most tasks of an array that run at once."""
    runs_per_task: Count = 1
    """Runs that share one task's cores and GPU."""
    tasks_per_array: Count = 1000
    """SLURM's MaxArraySize is 1,001 unless the site changed it."""
    python: str = sys.executable


class JobOptions(NamedTuple):
    packing: Packing
    sbatch: dict[str, str | bool]
    """For the script's #SBATCH lines."""
    arguments: Sequence[str]
    """For sbatch's command line, which overrides the script."""


def job_options(tables: Sequence[Mapping[str, Any]], arguments: Sequence[str] = ()) -> JobOptions:
    """Later tables override earlier ones."""
    given = {spelled(key).lstrip("-"): value for table in tables for key, value in table.items()}
    ours = {
        name: given.pop(spelled(name)) for name in Packing.model_fields if spelled(name) in given
    }
    try:
        packing = Packing.model_validate(ours)
    except ValidationError as error:
        raise UserError(f"slurm.{describe(error)}") from None
    sbatch = {key: _value(key, value) for key, value in given.items()}

    parser = argparse.ArgumentParser(prog="sbatch", add_help=False, allow_abbrev=False)
    for flags in (["--time", "-t"], ["--array", "-a"], ["--signal"], ["--wrap"]):
        defaults = [sbatch[key] for flag in flags if (key := flag.lstrip("-")) in sbatch]
        parser.add_argument(*flags, default=next(iter(defaults), None))
    final, _ = parser.parse_known_args(arguments)
    if final.array or final.wrap:
        raise UserError("slurm: submit sets array and wrap itself; throttle limits the array")
    signal = _warning_signal(final.signal, parse_time(final.time) if final.time else None)
    requeueing: dict[str, str | bool] = {"signal": signal, "requeue": True, "open-mode": "append"}
    return JobOptions(packing, requeueing | sbatch, arguments)


def _value(key: str, value: Any) -> str | bool:
    ours = [spelled(name) for name in Packing.model_fields]
    near = difflib.get_close_matches(key, ours, n=1, cutoff=0.8)
    if near and key not in ("cpus-per-task", "gpus-per-task", "tres-per-task"):
        raise UserError(f"unknown key slurm.{key}; did you mean {near[0]!r}?")
    text = ",".join(map(str, value)) if isinstance(value, list) else str(value)
    if (
        isinstance(value, dict)
        or not re.fullmatch(r"[A-Za-z][\w-]*", key)
        or not text.isprintable()
    ):
        raise UserError(f"slurm.{key}: an sbatch option takes one line of text, a number or true")
    return value if isinstance(value, bool) else text


def parse_time(text: object) -> int | None:
    """Seconds in one of sbatch's time formats; None for no limit."""
    if str(text).upper() in ("UNLIMITED", "INFINITE"):
        return None
    match = _TIME.fullmatch(str(text).strip())
    if not match:
        raise UserError(f'slurm.time: expected minutes, "H:MM:SS" or "D-HH:MM:SS", got {text!r}')
    parts = [int(part) for part in match[2].split(":")]
    units = (3600, 60, 1) if match[1] or len(parts) == 3 else (60, 1)
    seconds = sum(part * unit for part, unit in zip(parts, units, strict=False))
    return int(match[1] or 0) * 86_400 + seconds or None


def _warning_signal(given: object, limit: int | None) -> str:
    if not given:
        return f"B:USR1@{min(WARNING_SECONDS, limit // 4) if limit else WARNING_SECONDS}"
    match = re.fullmatch(r"R?BR?:(?:SIG)?USR1(?:@(\d+))?", str(given), re.IGNORECASE)
    if not match:
        raise UserError(f"slurm.signal: jobs requeue on B:USR1@SECONDS only, got {given!r}")
    if limit and int(match[1] or 60) >= limit:
        raise UserError("slurm.signal: this warning would come as each job starts; raise time")
    return str(given)
