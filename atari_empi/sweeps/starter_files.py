"""The experiment and site files that come with the package."""

import shutil
from collections.abc import Iterator
from pathlib import Path

_PACKAGE = Path(__file__).parents[1]
_PATTERNS = ("experiments/*.toml", "experiments/*.yaml", "slurm/*.toml", "slurm/*.sh")


def copy_starter_files(folder: Path) -> Iterator[tuple[Path, bool]]:
    """Each file's place in `folder`, and whether it was written: one that is there is kept."""
    # A wheel has them inside the package (see pyproject.toml), and a checkout beside it.
    home = _PACKAGE / "starter" if (_PACKAGE / "starter").is_dir() else _PACKAGE.parent
    for source in (file for pattern in _PATTERNS for file in sorted(home.glob(pattern))):
        target = folder / source.relative_to(home)
        target.parent.mkdir(parents=True, exist_ok=True)
        vacant = not (target.exists() or target.is_symlink())
        if vacant:
            shutil.copyfile(source, target)
        yield target, vacant
