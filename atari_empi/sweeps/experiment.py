"""An experiment file, expanded into named and validated runs."""

import contextlib
import hashlib
import itertools
import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import TypeAdapter, ValidationError

from atari_empi.envs.games import games_in
from atari_empi.errors import UserError, suggestion
from atari_empi.runs import plugins, restart
from atari_empi.runs.config import Config, flatten
from atari_empi.runs.parsing import dotted_settings, plugin_group_of, setting_fields, spelled
from atari_empi.runs.toml import read_toml
from atari_empi.settings import Words

MAX_RUNS = 100_000
_MAX_NAME_LENGTH = 180
_PLUGIN_SETTINGS = {"algo", "network", "estimators"}
_WORDS = TypeAdapter(Words)

Grid = dict[str, list[Any]]


class Experiment(NamedTuple):
    runs: dict[str, dict[str, Any]]
    """Each run's dotted settings, by the name of its folder."""
    slurm: dict[str, Any]


def load_experiment(path: Path, overrides: Mapping[str, Any] | None = None) -> Experiment:
    """`overrides` are dotted settings. One that is under [grid] becomes its only value there."""
    tables = read_toml(path)
    try:
        return _expand(tables, overrides or {})
    except UserError as error:
        raise UserError(f"{path}: {error}") from error


def _expand(tables: dict[str, Any], overrides: Mapping[str, Any]) -> Experiment:
    slurm, grids = tables.pop("slurm", {}), tables.pop("grid", {})
    grids = grids if isinstance(grids, list) else [grids]
    if not grids or not all(isinstance(table, dict) for table in (slurm, *grids)):
        raise UserError("grid and slurm must be tables, written as [grid] and [slurm]")
    for key, value in tables.items():
        if isinstance(value, dict) and (hint := suggestion(key.lower(), ("grid", "slurm"))):
            raise UserError(f"unknown table [{key}]{hint}")
    fixed = dotted_settings(tables)
    for name, value in fixed.items():
        field = setting_fields().get(name)
        if isinstance(value, list) and field and field.default != ():
            raise UserError(f"{spelled(name)}: a list of values to try belongs under [grid]")

    axes = [_axes(grid, fixed, overrides) for grid in grids]
    count = sum(math.prod(map(len, grid.values())) for grid in axes)
    if count > MAX_RUNS:
        raise UserError(f"the grid has {count:,} runs, and the limit is {MAX_RUNS:,}")
    points = [
        dict(zip(grid, values, strict=True))
        for grid in axes
        for values in itertools.product(*grid.values())
    ]
    # An algorithm that is overridden away still accounts for its settings in the file.
    written = [{name: value} for grid in grids for name, value in _values(grid)]
    groups = set().union(*map(_plugin_groups, [fixed, overrides, *written]))
    runs = _plan_runs({**fixed, **overrides}, points, groups)
    crossed = () if overrides.keys() & _PLUGIN_SETTINGS else set().union(*axes)
    for name in sorted({*crossed, *overrides} - set().union(*runs.values())):
        place = "given as a flag" if name in overrides else "under [grid]"
        raise UserError(f"{spelled(name)}: it is {place}, but no run has that algo")
    return Experiment(runs, slurm)


def _values(table: Mapping[str, Any]) -> list[tuple[str, Any]]:
    return [(name, value) for name, values in _axes(table, {}, {}).items() for value in values]


def _axes(table: Mapping[str, Any], fixed: Mapping[str, Any], overrides: Mapping[str, Any]) -> Grid:
    grid = {
        name: values if isinstance(values, list) else [values]
        for name, values in dotted_settings(table).items()
    }
    for name, values in grid.items():
        if name in fixed:
            raise UserError(f"{spelled(name)}: it is set both above [grid] and under it")
        if not values:
            raise UserError(f"{spelled(name)}: its list under [grid] is empty")
    grid |= {name: [overrides[name]] for name in grid.keys() & overrides.keys()}
    single = overrides.get("game", fixed.get("game"))
    if games := grid.get("game") if single is None else [single]:
        grid["game"] = [game for name in games for game in games_in(str(name))]
    return grid


def _plugin_groups(settings: Mapping[str, Any]) -> set[str]:
    """The groups of settings that the plug-ins named in `settings` may have."""
    named: list[str] = []
    for setting in settings.keys() & _PLUGIN_SETTINGS:
        with contextlib.suppress(ValidationError):  # the run's own validation explains it
            named += _WORDS.validate_python(settings[setting])
    return set(map(plugins.group_name, named))


def _plan_runs(
    fixed: Mapping[str, Any], points: list[dict[str, Any]], groups: set[str]
) -> dict[str, dict[str, Any]]:
    """Points that differ only in the settings of code that they do not use are one run."""
    runs: dict[str, dict[str, Any]] = {}
    configs: dict[str, Config] = {}
    for crossed in points:
        given = {**fixed, **crossed}
        unused = groups - _plugin_groups(given)
        config = restart.new_config(
            {name: value for name, value in given.items() if plugin_group_of(name) not in unused}
        )
        resolved = flatten(config.used_settings())
        settings = {name: resolved[name] for name in given if name in resolved}
        name = _run_name(config, {key: settings[key] for key in crossed if key in settings})
        if configs.setdefault(name, config).used_settings() != config.used_settings():
            raise UserError(f"two different runs would be called {name}; rename a plug-in")
        runs[name] = settings
    return runs


def _run_name(config: Config, crossed: Mapping[str, Any]) -> str:
    telling = sorted(crossed.keys() - {"game", "algo", "seed"})
    own = f"{config.algo_name}."
    parts = [f"{name.removeprefix(own)}={_text(crossed[name])}" for name in telling]
    return _folder_name("-".join([config.game, config.algo_name, *parts, f"seed{config.seed}"]))


def _text(value: Any) -> str:
    if isinstance(value, list):
        return ",".join(map(str, value))
    return str(value).lower() if isinstance(value, bool) else str(value)


def _folder_name(name: str) -> str:
    safe = re.sub(r"[^A-Za-z0-9_.,=+-]", "_", name)[:_MAX_NAME_LENGTH]
    return name if safe == name else f"{safe}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"
