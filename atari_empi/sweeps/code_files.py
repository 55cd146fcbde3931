"""The files that make up this package and a user's plug-ins, found without running them."""

import ast
import importlib.util
import json
import os
import sys
from collections.abc import Iterable, Iterator
from importlib import metadata
from pathlib import Path

import atari_empi
from atari_empi.runs import plugins as plugin_code
from atari_empi.runs.folder import RUN_MARKS

_LIBRARY_FOLDERS = {"site-packages", "dist-packages"}
_NOT_CODE = RUN_MARKS | {"planned", "pyvenv.cfg"}


def top_module(name: str) -> str:
    return name.partition(":")[0].partition(".")[0]


def source_files(plugins: Iterable[str]) -> dict[Path, Path]:
    """Each file, by its place on Python's path. A plug-in brings the user's modules it imports."""
    found = dict(_package_files(Path(atari_empi.__file__).parent))
    waiting, seen = set(map(top_module, plugins)), {"atari_empi", *sys.stdlib_module_names}
    while waiting := waiting - seen:
        seen.add(module := waiting.pop())
        for place, file in _module_files(module):
            found[place] = file
            waiting |= _imported_by(file)
    return found


def _module_files(module: str) -> Iterator[tuple[Path, Path]]:
    plugin_code.search_the_current_folder()
    spec = (
        importlib.util.find_spec(module) if module.isidentifier() and module != "__main__" else None
    )
    if not spec:
        return
    roots = spec.submodule_search_locations or ([str(spec.origin)] if spec.has_location else [])
    for root in (Path(each).absolute() for each in roots):
        if root.parent.name not in _LIBRARY_FOLDERS or module in _installed_from_source():
            yield from _package_files(root) if root.is_dir() else [(Path(root.name), root)]


def _package_files(root: Path) -> Iterator[tuple[Path, Path]]:
    for parent, folders, names in os.walk(root, followlinks=True):
        if Path(parent) != root and _NOT_CODE & {*folders, *names}:
            folders.clear()
            continue
        folders[:] = [name for name in folders if not name.startswith((".", "__pycache__"))]
        for file in (Path(parent, name) for name in names if not name.startswith(".")):
            if file.is_file():
                yield file.relative_to(root.parent), file


def _installed_from_source() -> set[str]:
    """The modules that pip took from a folder or a git URL, which are the user's and no library."""
    return {
        top_module(file.parts[0])
        for installed in metadata.distributions()
        if json.loads(installed.read_text("direct_url.json") or "{}").keys()
        & {"dir_info", "vcs_info"}
        for file in installed.files or ()
    }


def _imported_by(file: Path) -> set[str]:
    try:
        nodes = list(ast.walk(ast.parse(file.read_bytes()))) if file.suffix == ".py" else []
    except (SyntaxError, ValueError):  # it cannot be imported, so it imports nothing
        return set()
    whole = [each.name for node in nodes if isinstance(node, ast.Import) for each in node.names]
    parts = [node.module for node in nodes if isinstance(node, ast.ImportFrom) and not node.level]
    return {top_module(str(name)) for name in (*whole, *parts)}
