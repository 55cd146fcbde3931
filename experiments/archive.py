"""The committed results: one small archive for each finished run, without its checkpoints.

Usage: python -m experiments.archive {pack,unpack} RUNS
"""

import argparse
import shutil
import tarfile
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from atari_empi.errors import UserError
from atari_empi.runs import files, logs
from atari_empi.runs.folder import RunFolder
from atari_empi.sweeps.standings import read_standings

RESULTS = Path(__file__).with_name("results")
SUFFIX = ".tar.xz"


def pack(runs: Path, results: Path = RESULTS) -> Iterator[str]:
    """Archive each finished run below `runs` that has no archive yet, and yield its name."""
    for run in read_standings(runs):
        if run.state != "finished":
            continue
        if len(Path(run.name).parts) != 2:
            raise UserError(f"{run.folder.path} is not at RUNS/EXPERIMENT/RUN, with RUNS = {runs}")
        archive, games = results / f"{run.name}{SUFFIX}", run.folder.episodes_file
        if not archive.exists():
            archive.parent.mkdir(parents=True, exist_ok=True)
            files.write_atomically(archive, _compressed(run.folder))
            yield run.name
        elif _contents(archive)[games.name] != games.read_bytes():
            raise UserError(f"{run.folder.path} differs from {archive}; delete that to replace it")


def unpack(runs: Path, results: Path = RESULTS) -> Iterator[str]:
    """Make a run folder below `runs` of each archive that has none yet, and yield its name."""
    for archive in sorted(results.rglob(f"*{SUFFIX}")):
        name = str(archive.relative_to(results)).removesuffix(SUFFIX)
        if not (runs / name).exists():
            partial = runs / f"{name}.partial"
            partial.mkdir(parents=True, exist_ok=True)
            for file, data in _contents(archive).items():
                (partial / file).write_bytes(data)
            partial.rename(runs / name)
            yield name


def _contents(archive: Path) -> dict[str, bytes]:
    with tarfile.open(archive) as tar:
        return {
            Path(each.name).name: file.read() for each in tar if (file := tar.extractfile(each))
        }


def _compressed(run: RunFolder) -> bytes:
    with tempfile.TemporaryDirectory() as scratch:
        copy = RunFolder(Path(scratch, "run"))
        copy.path.mkdir()
        for file in (run.config_file, run.status_file, run.episodes_file):
            shutil.copy(file, copy.path)
        rows = ({key: _rounded(value) for key, value in row.items()} for row in run.metrics())
        logs.append(copy.metrics_file, rows)
        return Path(shutil.make_archive(str(copy.path), "xztar", copy.path)).read_bytes()


def _rounded(value: Any) -> Any:
    return float(f"{value:.5g}") if isinstance(value, float) else value


if __name__ == "__main__":
    actions = {"pack": pack, "unpack": unpack}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=actions)
    parser.add_argument("runs", type=Path, help="A folder with one subfolder for each experiment.")
    arguments = parser.parse_args()
    try:
        for name in actions[arguments.action](arguments.runs):
            print(f"{arguments.action}ed {name}")
    except UserError as error:
        parser.error(str(error))
