"""The [slurm] table: a few keys of our own, and any sbatch option."""

import difflib
import os
import re
import sys
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, NamedTuple

from pydantic import BeforeValidator, ValidationError

from atari_empi.errors import UserError
from atari_empi.runs.parsing import describe, spelled
from atari_empi.settings import Count, Settings
from atari_empi.sweeps import sbatch_names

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
    overridden: set[str]
    """The variables that sbatch must not see, since it would prefer them to the script."""
    clusters: str | None
    asks_for_gpu: bool


def job_options(tables: Sequence[Mapping[str, Any]], arguments: Sequence[str] = ()) -> JobOptions:
    """Later tables override earlier ones, `arguments` override them, and all override variables."""
    own_keys = {spelled(name): name for name in Packing.model_fields}
    ours: dict[str, Any] = {}
    sbatch: dict[str, str | bool] = {"requeue": True, "open-mode": "append"}
    for table in tables:
        given = {sbatch_names.long_name(spelled(k).lstrip("-")): v for k, v in table.items()}
        ours |= {name: given.pop(key) for key, name in own_keys.items() if key in given}
        layer = {key: _value(key, value) for key, value in given.items()}
        sbatch = _without_rivals(sbatch, layer) | layer
    try:
        packing = Packing.model_validate(ours)
    except ValidationError as error:
        raise UserError(f"slurm.{describe(error)}") from None
    typed = _typed_options(arguments)
    sbatch = _without_rivals(sbatch, typed)
    chosen = sbatch | typed
    if chosen.get("array") or chosen.get("wrap"):
        raise UserError("slurm: submit sets array and wrap itself; throttle limits the array")

    def final(option: str) -> str:
        inherited = filter(None, map(os.environ.get, sbatch_names.variables(option)))
        return str(chosen.get(option, next(inherited, "")) or "")

    limit = parse_time(final("time")) if final("time") else None
    sbatch = {"signal": _warning_signal(chosen.get("signal"), limit)} | sbatch
    decided = {"array", "job-name", "output", *sbatch, *typed}
    decided.update(*(sbatch_names.rivals(key) for key, value in chosen.items() if value))
    gpus = [*map(final, sbatch_names.GPU_COUNTS), *re.findall(r"\bgpu\b[^,]*", final("gres"))]
    return JobOptions(
        packing,
        sbatch,
        arguments,
        overridden={variable for key in decided for variable in sbatch_names.variables(key)},
        clusters=final("clusters") or None,
        asks_for_gpu=any(count.rpartition(":")[2] not in ("", "0") for count in gpus),
    )


def _typed_options(arguments: Sequence[str]) -> dict[str, str | bool]:
    """The options among sbatch's arguments: --name=value, --name value, -Xvalue or -X value."""
    options: dict[str, str | bool] = {}
    for word, following in zip(arguments, [*arguments[1:], "-"], strict=False):
        if match := re.fullmatch(r"--([\w-]+)=?(.*)|-(\w)(.*)", word):
            name, value = match.group(1, 2) if match[1] else match.group(3, 4)
            options[sbatch_names.long_name(name)] = value or following.startswith("-") or following
    return options


def _without_rivals(
    earlier: Mapping[str, str | bool], later: Mapping[str, str | bool]
) -> dict[str, str | bool]:
    used = {key for key, value in later.items() if value is not False}
    for key in sorted(used):
        if both := sbatch_names.rivals(key) & used:
            raise UserError(f"slurm: {key} and {min(both)} exclude each other; keep one")
    return {key: value for key, value in earlier.items() if not sbatch_names.rivals(key) & used}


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
