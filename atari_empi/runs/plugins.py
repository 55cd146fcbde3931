"""The user's own code, named as module:name."""

import hashlib
import importlib.util
import inspect
import pkgutil
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from atari_empi.errors import UserError
from atari_empi.settings import Settings


def group_name(plugin: str) -> str:
    """What its settings are called: my.code:KLPO has klpo.beta."""
    return plugin.rpartition(":")[2].rpartition(".")[2].lower()


def search_the_current_folder() -> None:
    # `python -m` looks there and the atari-empi command does not.
    if "" not in sys.path:
        sys.path.append("")


def load(plugin: str, setting: str) -> Any:
    """Import what `setting` names."""
    search_the_current_folder()
    try:
        return pkgutil.resolve_name(plugin)
    except (ImportError, AttributeError, ValueError, SyntaxError) as error:
        raise UserError(
            f"{setting}: cannot load {plugin!r}: {error}. Write module:name, for a module that is "
            "installed or in the current folder."
        ) from error


def load_subclass(plugin: str, setting: str, base: type) -> Any:
    kind = load(plugin, setting)
    if not (isinstance(kind, type) and issubclass(kind, base)):
        raise UserError(f"{setting}: {plugin} must subclass {base.__module__}.{base.__name__}")
    if inspect.isabstract(kind):
        lacking = ", ".join(sorted(vars(kind)["__abstractmethods__"]))
        raise UserError(f"{setting}: {plugin} must define {lacking}")
    return kind


def build(plugin: str, setting: str, groups: Mapping[str, Any]) -> Any:
    """Call it with its settings if it has a `Settings` class, and else with nothing."""
    make, kind = load(plugin, setting), settings_class(plugin, setting)
    if hasattr(make, "state_dict") and not isinstance(make, type):
        raise UserError(
            f"{setting}: {plugin} is built already; name a function or class that builds it"
        )
    arguments = [kind.model_validate(groups.get(group_name(plugin), {}))] if kind else []
    try:
        inspect.signature(make).bind(*arguments)
    except TypeError as error:
        given = "its settings" if kind else "no arguments"
        raise UserError(f"{setting}: {plugin} cannot be called with {given}: {error}") from None
    return make(*arguments)


def settings_class(plugin: str, setting: str) -> type[Settings] | None:
    kind = getattr(load(plugin, setting), "Settings", None)
    if kind is not None and not (isinstance(kind, type) and issubclass(kind, Settings)):
        raise UserError(f"{setting}: {plugin}.Settings must subclass atari_empi.settings.Settings")
    for name, field in kind.model_fields.items() if kind else ():
        if name != name.lower() or isinstance(
            field.get_default(call_default_factory=True), Mapping | Settings
        ):
            raise UserError(
                f"{setting}: {plugin}.Settings.{name} needs a lower-case name and a plain value"
            )
    return kind


def sources(plugin: str) -> list[Path]:
    """The Python files of its top-level module or package, found without running them."""
    search_the_current_folder()
    name = plugin.partition(":")[0].partition(".")[0]
    if name == "__main__":  # a script, or a notebook with no file at all
        script = Path(getattr(sys.modules[name], "__file__", None) or "")
        return [script] if script.is_file() else []
    spec = importlib.util.find_spec(name)
    if spec and spec.submodule_search_locations:
        return sorted(f for top in spec.submodule_search_locations for f in Path(top).rglob("*.py"))
    return [Path(spec.origin)] if spec and spec.has_location and spec.origin else []


def digest(files: list[Path]) -> str:
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()[:12]
