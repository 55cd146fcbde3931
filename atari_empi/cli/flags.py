"""A flag for every setting. Values stay text here; the settings themselves validate them."""

import argparse
import contextlib
import typing
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal

from pydantic.fields import FieldInfo

from atari_empi.runs.parsing import plugin_group_of, setting_fields, spelled
from atari_empi.settings import parse_count


def _is_switch(field: FieldInfo) -> bool:
    return field.annotation in (bool, bool | None)


def choices(field: FieldInfo) -> tuple[str, ...]:
    if _is_switch(field):
        return ("true", "false")
    kind: Any = field.annotation
    if type(None) in typing.get_args(kind):
        kind, _ = typing.get_args(kind)
    return typing.get_args(kind) if typing.get_origin(kind) is Literal else ()


def value_options(field: FieldInfo) -> dict[str, Any]:
    """How argparse takes a setting: left out unless given, and a switch may stand alone."""
    options = {"default": argparse.SUPPRESS, "metavar": "|".join(choices(field)) or "VALUE"}
    return options | ({"nargs": "?", "const": "true"} if _is_switch(field) else {})


def explanation(field: FieldInfo) -> str:
    return " ".join(str(field.description).split())


def default_text(field: FieldInfo) -> str:
    """The default as a user would type it; empty where the explanation gives it."""
    return "" if field.default in (None, ()) else str(field.default).lower()


def add_setting_flags(parser: argparse.ArgumentParser) -> None:
    groups: dict[str, Any] = {}
    for name, field in setting_fields().items():
        title = f"{name.rpartition('.')[0] or 'run'} settings"
        if title not in groups:
            groups[title] = parser.add_argument_group(title)
        default = default_text(field)
        text = explanation(field) + (f" (default: {default})" if default else "")
        groups[title].add_argument(
            f"--{spelled(name)}", dest=name, help=text.replace("%", "%%"), **value_options(field)
        )


def given_settings(arguments: argparse.Namespace) -> dict[str, str]:
    return {name: value for name, value in vars(arguments).items() if name in setting_fields()}


def path(text: str) -> Path:
    """Shells leave the ~ in --out=~/runs alone."""
    return Path(text).expanduser()


def whole_number(least: int, most: int) -> Callable[[str], int]:
    """An argparse type that reads counts as the settings do."""

    def read(text: str) -> int:
        with contextlib.suppress(ValueError):
            if least <= (count := parse_count(text)) <= most:
                return count
        raise argparse.ArgumentTypeError(f"expected {least:,} to {most:,}, got {text!r}")

    return read


def take_plugin_flags(words: Sequence[str]) -> tuple[dict[str, str], list[str]]:
    """The settings of plug-ins among words that no flag claimed, and the words left over."""
    parser = argparse.ArgumentParser(prog="atari-empi", add_help=False, allow_abbrev=False)
    for flag in {word.partition("=")[0] for word in words if word.startswith("--")}:
        if plugin_group_of(name := flag[2:].lower().replace("-", "_")):
            parser.add_argument(flag, dest=name, nargs="?", const="true")
    settings, others = parser.parse_known_args(words)
    return vars(settings), others
