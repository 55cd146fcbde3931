"""Settings as people write them, in flags or TOML, turned into a Config or a short message."""

import functools
import os
import reprlib
from collections.abc import Iterable, Mapping
from typing import Any

from pydantic import TypeAdapter, ValidationError
from pydantic.fields import FieldInfo

from atari_empi.algorithms import ALGORITHMS
from atari_empi.algorithms.settings import SETTINGS, AlgorithmSettings
from atari_empi.envs.games import check_protocol_is_chosen
from atari_empi.errors import UserError, suggestion
from atari_empi.runs import plugins
from atari_empi.runs.aliases import OUR_NAMES
from atari_empi.runs.config import NETWORKS, Config, flatten, nest
from atari_empi.settings import Settings, Words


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
    """Flatten `tables`, accepting hyphens for underscores and refusing unknown names.

    A name in a group that is not ours may be a plug-in's, and is left for `make_config` to judge.
    """
    settings: dict[str, Any] = {}
    for key, value in flatten(tables).items():
        name = key.strip().lower().replace("-", "_")
        if name not in setting_fields() and not plugin_group_of(name):
            raise _unknown(key, setting_fields())
        if name in settings:
            raise UserError(f"{spelled(name)}: it is set twice")
        settings[name] = os.fspath(value) if isinstance(value, os.PathLike) else value
    return settings


def plugin_group_of(name: str) -> str | None:
    """The group of a dotted name, unless it is one of ours."""
    group, dot, _ = name.partition(".")
    return group if dot and group not in Config.model_fields else None


def _unknown(key: str, names: Iterable[str]) -> UserError:
    known, typed = [spelled(name) for name in names], spelled(key.strip().lower())
    group, dot, last = typed.rpartition(".")
    meant = group + dot + OUR_NAMES.get(last, last)
    matches = [name for name in known if name == meant or name.endswith(f".{meant}")]
    hint = f"; did you mean {' or '.join(map(repr, matches))}?" if matches else ""
    return UserError(f"unknown setting {key[:80]!r}{hint or suggestion(typed[:80], known)}")


def make_config(settings: Mapping[str, Any], inherited: Mapping[str, Any] | None = None) -> Config:
    """Validate nested or dotted settings, importing any plug-ins. Raises UserError.

    `inherited` dotted settings stand in for those that are not given.
    """
    given, inherited = dotted_settings(settings), inherited or {}
    merged = {**inherited, **given}
    kinds = _plugin_settings(merged)
    own = [f"{group}.{name}" for group, kind in kinds.items() for name in kind.model_fields]
    for name in given.keys() - setting_fields().keys() - {*own}:
        raise _unknown(name, [*setting_fields(), *own])
    tables = nest({k: v for k, v in merged.items() if k in setting_fields() or k in own})
    for group, kind in kinds.items():
        tables[group] = _validated(kind, tables.get(group, {}), group).model_dump(mode="json")
        if group == plugins.group_name(str(tables.get("algo"))) and tables.get("trunk") in (
            None,
            "None",
        ):
            algorithm = plugins.load(ALGORITHMS.get(tables["algo"], tables["algo"]), "algo")
            tables["trunk"] = getattr(algorithm, "default_trunk", algorithm.Settings.default_trunk)
    config = _validated(Config, tables)
    if "game" in given:
        check_protocol_is_chosen(given["game"], merged.get("protocol"))
    # Once the algorithm is named, one file may hold the settings of them all.
    if "algo" not in tables and (unused := unused_settings(config, given)):
        raise UserError(f"{spelled(unused[0])}: algo is {config.algo} unless you set it")
    return config


def stored_config(settings: Mapping[str, Any]) -> Config:
    """Dotted settings that this package wrote. Nothing is imported, and plug-ins are trusted."""
    return _validated(Config, nest(settings))


def _validated(kind: type[Settings], table: Mapping[str, Any], group: str = "") -> Any:
    try:
        return kind.model_validate(table)
    except ValidationError as error:
        raise UserError(describe(error, group)) from None


def _plugin_settings(settings: Mapping[str, Any]) -> dict[str, type[Settings]]:
    """The `Settings` class of each plug-in that has one, by the name of its group."""
    try:
        estimators = TypeAdapter(Words).validate_python(settings.get("estimators"))
    except ValidationError as error:
        raise UserError(describe(error, "estimators")) from None
    named = [("estimators", name, name) for name in estimators if name != "None"]
    for setting, choices, ours in (("algo", ALGORITHMS, SETTINGS), ("network", NETWORKS, NETWORKS)):
        name = str(settings.get(setting, Config.model_fields[setting].default))
        if name not in choices and ":" not in name:
            raise UserError(
                f"{setting}: expected {', '.join(choices)} or module:name, got "
                f"{reprlib.repr(name)}{suggestion(name.lower(), choices)}"
            )
        if name not in ours:
            named.append((setting, name, choices.get(name, name)))

    kinds: dict[str, type[Settings]] = {}
    for setting, name, plugin in named:
        kind, group = plugins.settings_class(plugin, setting), plugins.group_name(name)
        if setting == "algo" and not (kind and issubclass(kind, AlgorithmSettings)):
            raise UserError(
                f"algo: {name} must subclass atari_empi.algorithms.base.Algorithm, and its "
                "Settings must subclass AlgorithmSettings"
            )
        if kind and (group in kinds or group in Config.model_fields):
            raise UserError(
                f"{setting}: the settings of {name} would be {group}.*, which is taken; rename it"
            )
        if kind:
            kinds[group] = kind
    return kinds


def unused_settings(config: Config, names: Iterable[str]) -> list[str]:
    """Those of the dotted `names` that belong to another of our algorithms."""
    others = SETTINGS.keys() - {config.algo}
    return [name for name in names if name.partition(".")[0] in others]


def describe(error: ValidationError, group: str = "") -> str:
    lines = []
    for problem in error.errors():
        name = spelled(".".join(map(str, [group, *problem["loc"]]))).strip(".")
        if problem["type"] == "value_error":
            message = str(problem["ctx"]["error"])
        else:
            message = (
                f"{problem['msg'].removeprefix('Input ')}, got {reprlib.repr(problem['input'])}"
            )
        lines.append(f"{name}: {message}" if name else message)
    return "\n".join(lines)
