"""The copy of the code that a sweep's runs train with, whatever becomes of the original.

Copies are numbered and never changed, since a running process imports from its own as it goes.
"""

import filecmp
import logging
import re
import shutil
from collections.abc import Collection
from pathlib import Path

from atari_empi.errors import UserError
from atari_empi.runs import files, provenance
from atari_empi.sweeps.code_files import source_files, top_module
from atari_empi.sweeps.folder import SweepFolder

log = logging.getLogger(__name__)

LARGEST_COPIED_BYTES = 2**24

_COMMIT = Path("atari_empi", "COMMIT")
_PLUGINS = Path("PLUGINS")


def frozen_format(sweep: SweepFolder) -> int:
    """The latest format that the sweep's newest copy can open."""
    copy = sweep.code / str(sweep.newest_copy())
    source = (copy / "atari_empi" / "runs" / "migrations.py").read_text(encoding="utf-8")
    return int(re.findall(r"^FORMAT_VERSION = (\d+)", source, re.MULTILINE)[0])


class NextCopy:
    """What a sweep's newest copy would become, if it were made again now."""

    def __init__(self, sweep: SweepFolder, plugins: Collection[str]) -> None:
        self._folder = sweep.code
        self._last = sweep.newest_copy()
        newest = sweep.code / str(self._last)
        old = {
            path.relative_to(newest): path
            for path in newest.rglob("*")
            if path.is_file() and "__pycache__" not in path.parts[len(newest.parts) :]
        }
        listed = old.pop(_PLUGINS).read_text(encoding="utf-8").split() if old else []
        self._plugins = sorted({*listed, *plugins})
        self._added = sorted({*plugins} - {*listed})

        present = source_files(self._plugins)
        for each in (old, present):
            each.pop(_COMMIT, None)
        # Another experiment's plug-in may be out of sight from here, and its runs still need it.
        in_sight = _modules(present)
        self._files = {k: v for k, v in old.items() if _module(k) not in in_sight} | present
        in_both = _modules(old) & in_sight
        self._changed = [
            str(place)
            for place in sorted(old.keys() | present.keys())
            if _module(place) in in_both and not _same(old.get(place), present.get(place))
        ]

    def is_due(self, update: bool) -> bool:
        """Only `update` lets an edit into a sweep that has started."""
        if update or not self._changed:
            return bool(not self._last or self._changed or self._added)
        edited = ", ".join(self._changed[:3]) + (" and more" if self._changed[3:] else "")
        news = f"the code has changed since this sweep began ({edited})"
        if self._added:
            raise UserError(
                f"{news}, and its copy lacks {self._added[0]}. Give --update-code to go on with "
                "today's code, or choose another folder."
            )
        log.warning("%s. Its runs keep the old code unless you give --update-code.", news)
        return False

    def write(self) -> None:
        partial = self._folder / "partial"
        shutil.rmtree(partial, ignore_errors=True)
        for place, source in self._files.items():
            (partial / place).parent.mkdir(parents=True, exist_ok=True)
            if source.stat().st_size > LARGEST_COPIED_BYTES:
                (partial / place).symlink_to(source.resolve())
            else:
                shutil.copy(source, partial / place)
        (partial / _COMMIT).write_text(provenance.git_commit() or "", encoding="utf-8")
        (partial / _PLUGINS).write_text("\n".join(self._plugins), encoding="utf-8")
        launcher = Path(__file__).with_name("launcher.py").read_bytes()
        files.write_atomically(self._folder / "__main__.py", launcher)
        partial.rename(self._folder / str(self._last + 1))


def _module(place: Path) -> str:
    return top_module(place.parts[0])


def _modules(places: Collection[Path]) -> set[str]:
    return set(map(_module, places))


def _same(old: Path | None, new: Path | None) -> bool:
    return bool(old and new and filecmp.cmp(old, new))
