"""Finding and reading every log below some folders. None is passed over in silence."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import get_args

from atari_empi.errors import UserError
from atari_empi.reports import out_folder
from atari_empi.reports.history import Remark, Run
from atari_empi.reports.sources import cleanrl, own, sb3, spreadsheet
from atari_empi.reports.sources.foreign import Log, Reader, facts_about
from atari_empi.reports.style import ScoreKind, Style
from atari_empi.runs import files
from atari_empi.sweeps.standings import read_standings

Roots = Path | str | Sequence[Path | str]


def root_paths(roots: Roots) -> list[Path]:
    given = [roots] if isinstance(roots, Path | str) else roots
    if not given:
        raise UserError("name at least one folder of runs")
    paths = dict.fromkeys(Path(root).expanduser().resolve() for root in given)
    return [path for path in paths if paths.keys().isdisjoint(path.parents)]


def read_runs(
    roots: Roots, style: Style, scores: ScoreKind, keys: Sequence[str] | None
) -> tuple[list[Run], list[Remark]]:
    """`keys` are the metrics to read, or None for all of them."""
    if scores not in get_args(ScoreKind):
        raise UserError(f"scores: expected training or evaluation, got {scores!r}")
    paths = root_paths(roots)
    # With several trees, a name must say which it is in.
    alike = len({path.name for path in paths}) < len(paths)
    common = Path(os.path.commonpath([path.parent for path in paths]))
    found: list[Run | Remark] = []
    for root in paths:
        above = None if len(paths) == 1 else common if alike else root.parent
        found += _read_tree(root, above, style, scores, keys)
    runs = [each for each in found if isinstance(each, Run)]
    remarks = [each for each in found if isinstance(each, Remark)]
    if not runs and all(remark.state == "not read" for remark in remarks):
        raise UserError("\n".join(f"{remark.run}: {remark.detail}" for remark in remarks))
    if style.games:
        absent = [game for game in style.games if all(run.game != game for run in runs)]
        remarks += [Remark(game, "missing", "the style file names it") for game in absent]
        runs = [run for run in runs if run.game in style.games]
    return runs, remarks


def _read_tree(
    root: Path, above: Path | None, style: Style, scores: ScoreKind, keys: Sequence[str] | None
) -> Iterator[Run | Remark]:
    def name(path: Path) -> str:
        start = above or (root.parent if path == root else root)
        return str(path.relative_to(start)).encode(errors="replace").decode()

    logs = list(_foreign_logs(root))
    try:
        standings = read_standings(root)
    except UserError:
        if not logs:
            raise
        standings = []
    named = [standing._replace(name=name(standing.folder.path)) for standing in standings]
    yield from own.read(named, keys, scores == "evaluation")
    for path, members, read in logs:
        facts = facts_about(name(path), path, style.logs)
        if facts.scores != scores:
            yield Remark(name(path), "left out", f"it holds {facts.scores} scores")
            continue
        within = path.relative_to(root.parent if path == root else root)
        try:
            yield from list(read(Log(name(path), path, within, members, facts)))
        except (UserError, OSError) as error:
            yield Remark(name(path), "not read", str(error))


def _foreign_logs(root: Path) -> Iterator[tuple[Path, list[Path], Reader]]:
    """Each log's own path, its files and what reads them."""
    folders = [(root.parent, {root.name})] if root.is_file() else files.walk(root)
    for folder, names in folders:
        ours = out_folder.receipt(folder.parent) if folder.name == "tables" else {}
        paths = [folder / name for name in sorted(names) if f"tables/{name}" not in ours]
        monitors = [path for path in paths if path.name.endswith("monitor.csv")]
        events = [path for path in paths if ".tfevents." in path.name]
        for members, read in ((monitors, sb3.read), (events, cleanrl.read)):
            if members:
                yield root if root.is_file() else folder, members, read
        for path in paths:
            if path.suffix.lower() in spreadsheet.SUFFIXES and path not in monitors:
                yield path, [path], spreadsheet.read
