"""Reading a TOML file that a person wrote, within limits that keep it quick."""

import re
import tomllib
from pathlib import Path
from typing import Any

from atari_empi.errors import UserError

MAX_FILE_BYTES = 2**20
MAX_DEPTH = 16

# tomllib's time and memory grow with the square of a key's parts.
_LONG_KEY = re.compile(
    rf"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){{{MAX_DEPTH}}}"""
)
_OTHER_FORMAT = re.compile(r"""^(---|\{|["']?[\w.-]+["']?:(\s|$))""", re.MULTILINE)


def read_toml(path: Path) -> dict[str, Any]:
    text = _read_text(path)
    too_much = UserError(f"{path} nests more than {MAX_DEPTH} deep, or has a number past 64 bits")
    if _LONG_KEY.search(text):
        raise too_much
    try:
        tables = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        hint = "Text needs straight quotes"
        if _OTHER_FORMAT.search(text):
            hint = "It looks like YAML or JSON, and settings are TOML"
        raise UserError(
            f'{path} is not valid TOML: {error}. {hint}, as in steps = "10M".'
        ) from None
    except (RecursionError, ValueError):
        raise too_much from None
    if not _is_modest(tables, MAX_DEPTH):
        raise too_much
    if not tables:
        raise UserError(f"{path} holds no settings")
    return tables


def _read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES:
            raise UserError(f"{path} is larger than the 1 MiB that a settings file may be")
        return data.decode("utf-8-sig")
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text; save it as UTF-8") from error


def _is_modest(value: Any, depth: int) -> bool:
    if isinstance(value, dict | list):
        members = value.values() if isinstance(value, dict) else value
        return depth > 0 and all(_is_modest(member, depth - 1) for member in members)
    return not isinstance(value, int) or value.bit_length() <= 64
