"""An experiment file, expanded into named and validated runs."""

import hashlib
import itertools
import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from atari_empi.envs.games import games_in
from atari_empi.errors import UserError, suggestion
from atari_empi.runs.config import flatten
from atari_empi.runs.parsing import dotted_settings, make_config, setting_fields, spelled
from atari_empi.runs.toml import read_toml

MAX_RUNS = 100_000
_MAX_NAME_LENGTH = 180

Grid = dict[str, list[Any]]


class Experiment(NamedTuple):
    runs: dict[str, dict[str, Any]]
    """Each run's dotted settings, by the name of its folder."""
    slurm: dict[str, Any]


def load_experiment(path: Path) -> Experiment:
    tables = read_toml(path)
    try:
        return _expand(tables)
    except UserError as error:
        raise UserError(f"{path}: {error}") from error


def _expand(tables: dict[str, Any]) -> Experiment:
    slurm, grids = tables.pop("slurm", {}), tables.pop("grid", {})
    grids = grids if isinstance(grids, list) else [grids]
    if not grids or not all(isinstance(table, dict) for table in (slurm, *grids)):
        raise UserError("grid and slurm must be tables, written as [grid] and [slurm]")
    for key, value in tables.items():
        if isinstance(value, dict) and (hint := suggestion(key.lower(), ("grid", "slurm"))):
            raise UserError(f"unknown table [{key}]{hint}")
    fixed = dotted_settings(tables)
    for name, value in fixed.items():
        if isinstance(value, list) and setting_fields()[name].default != ():
            raise UserError(f"{spelled(name)}: a list of values to try belongs under [grid]")

    axes = [_axes(grid, fixed) for grid in grids]
    count = sum(math.prod(map(len, grid.values())) for grid in axes)
    if count > MAX_RUNS:
        raise UserError(f"the grid has {count:,} runs, and the limit is {MAX_RUNS:,}")
    # Combinations that differ only in another algorithm's settings get one name, so run once.
    runs = dict(
        _plan_run(fixed, dict(zip(grid, values, strict=True)))
        for grid in axes
        for values in itertools.product(*grid.values())
    )
    if idle := set().union(*axes) - set().union(*runs.values()):
        raise UserError(f"{spelled(min(idle))}: it is under [grid], but no run has that algo")
    return Experiment(runs, slurm)


def _axes(table: Mapping[str, Any], fixed: Mapping[str, Any]) -> Grid:
    grid = {
        name: values if isinstance(values, list) else [values]
        for name, values in dotted_settings(table).items()
    }
    for name, values in grid.items():
        if name in fixed:
            raise UserError(f"{spelled(name)}: it is set both above [grid] and under it")
        if not values:
            raise UserError(f"{spelled(name)}: its list under [grid] is empty")
    if games := [fixed["game"]] if "game" in fixed else grid.get("game"):
        grid["game"] = [game for name in games for game in games_in(str(name))]
    return grid


def _plan_run(fixed: Mapping[str, Any], crossed: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
    given = {**fixed, **crossed}
    config = make_config(given)
    resolved = flatten(config.used_settings())
    settings = {name: resolved[name] for name in given if name in resolved}
    telling = sorted(crossed.keys() & settings.keys() - {"game", "algo", "seed"})
    parts = [f"{name.removeprefix(f'{config.algo}.')}={_text(settings[name])}" for name in telling]
    return _folder_name(
        "-".join([config.game, config.algo, *parts, f"seed{config.seed}"])
    ), settings


def _text(value: Any) -> str:
    if isinstance(value, list):
        return ",".join(value)
    return str(value).lower() if isinstance(value, bool) else str(value)


def _folder_name(name: str) -> str:
    safe = re.sub(r"[^A-Za-z0-9_.,=+-]", "_", name)[:_MAX_NAME_LENGTH]
    return name if safe == name else f"{safe}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"
