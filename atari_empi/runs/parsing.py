"""Settings as people write them, in flags or TOML, turned into a Config or a short message."""

import functools
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic.fields import FieldInfo

from atari_empi.algorithms import ALGORITHMS
from atari_empi.errors import UserError, suggestion
from atari_empi.runs.config import Config, flatten
from atari_empi.settings import Settings

MAX_FILE_BYTES = 2**20


@functools.cache
def setting_fields() -> dict[str, FieldInfo]:
    """Every setting, by its dotted name."""
    fields: dict[str, FieldInfo] = {}
    for name, field in Config.model_fields.items():
        if isinstance(field.default, Settings):
            inner = type(field.default).model_fields
            fields |= {f"{name}.{key}": value for key, value in inner.items()}
        else:
            fields[name] = field
    return fields


def spelled(name: str) -> str:
    """A setting's name as flags and messages spell it."""
    return name.replace("_", "-")


def dotted_settings(tables: Mapping[str, Any]) -> dict[str, Any]:
    """Flatten `tables`, accepting hyphens for underscores and refusing unknown names."""
    settings: dict[str, Any] = {}
    for key, value in flatten(tables).items():
        name = key.strip().lower().replace("-", "_")
        if name not in setting_fields():
            known = [spelled(field) for field in setting_fields()]
            in_groups = [field for field in known if field.endswith(f".{spelled(name)}")]
            hint = f"; did you mean {' or '.join(map(repr, in_groups))}?" if in_groups else ""
            raise UserError(f"unknown setting {key!r}{hint or suggestion(spelled(name), known)}")
        if name in settings:
            raise UserError(f"{spelled(name)}: it is set twice")
        settings[name] = value
    return settings


def make_config(settings: Mapping[str, Any]) -> Config:
    """Validate nested or dotted settings. Raises UserError, naming each bad one."""
    given = dotted_settings(settings)
    tables: dict[str, Any] = {}
    for name, value in given.items():
        group, _, key = name.rpartition(".")
        (tables.setdefault(group, {}) if group else tables)[key] = value
    try:
        config = Config.model_validate(tables)
    except ValidationError as error:
        raise UserError(describe(error)) from None
    # Once the algorithm is named, one file may hold the settings of them all.
    if "algo" not in tables and (unused := unused_settings(config, given)):
        raise UserError(f"{spelled(unused[0])}: algo is {config.algo} unless you set it")
    return config


def unused_settings(config: Config, names: Iterable[str]) -> list[str]:
    """Those of the dotted `names` that belong to another algorithm."""
    others = ALGORITHMS.keys() - {config.algo}
    return [name for name in names if name.partition(".")[0] in others]


def describe(error: ValidationError) -> str:
    lines = []
    for problem in error.errors():
        name = spelled(".".join(map(str, problem["loc"])))
        if problem["type"] == "value_error":
            message = str(problem["ctx"]["error"])
        else:
            message = f"{problem['msg'].removeprefix('Input ')}, got {problem['input']!r}"
        lines.append(f"{name}: {message}" if name else message)
    return "\n".join(lines)


def read_toml(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise UserError(f"{path} is larger than the 1 MiB that a settings file may be")
        tables = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text; save it as UTF-8") from error
    except tomllib.TOMLDecodeError as error:
        raise UserError(
            f'{path} is not valid TOML: {error}. Text needs straight quotes, as in steps = "10M".'
        ) from error
    if not tables:
        raise UserError(f"{path} holds no settings")
    return tables
