"""Where every run below a folder stands, those that are only planned included."""

import logging
from pathlib import Path
from typing import NamedTuple

from atari_empi.errors import UserError
from atari_empi.runs import files
from atari_empi.runs.config import Config
from atari_empi.runs.folder import RUN_MARKS, RunFolder, State
from atari_empi.runs.parsing import stored_config
from atari_empi.sweeps import slurm
from atari_empi.sweeps.folder import SweepFolder

log = logging.getLogger(__name__)


class Standing(NamedTuple):
    name: str
    folder: RunFolder
    state: State
    config: Config | None = None
    steps: int = 0
    score: float | None = None
    games: int = 0
    detail: str = ""


def read_standings(root: Path) -> list[Standing]:
    root = root.expanduser().resolve()
    sweeps: dict[Path, SweepFolder | None] = {}
    for path, names in files.walk(root):
        if RUN_MARKS & names:
            sweeps.setdefault(path)
        if "planned" in names:
            sweep = SweepFolder(path)
            sweeps |= {path / plan.stem: sweep for plan in sweep.planned.glob("*.toml")}
    if not sweeps:
        raise UserError(f"there are no runs in {root}")
    return [_standing(root, RunFolder(path), sweeps[path]) for path in sorted(sweeps)]


def _standing(root: Path, folder: RunFolder, sweep: SweepFolder | None) -> Standing:
    name = root.name if folder.path == root else str(folder.path.relative_to(root))
    try:
        status, last = folder.status(), folder.last_metrics()
        started = folder.exists() or bool(last)
        config = folder.manifest().config if started else None
        if sweep:
            # The sweep may since have asked for more steps.
            planned = stored_config(sweep.read_plan(folder.path.name))
            config = planned if config is None or planned.steps > config.steps else config
    except (UserError, OSError) as error:
        return Standing(name, folder, "damaged", detail=str(error))
    state, steps, detail = status.state, last.get("steps", 0), status.error or ""
    if steps < status.saved_steps:
        state, detail = "damaged", "metrics.jsonl ends before the checkpoint"
    elif config and state in ("finished", "stopped"):
        state = "finished" if steps >= config.steps else "stopped"
    if sweep and state in ("pending", "killed", "stopped") and (cause := _failure(sweep, folder)):
        # A run that was refused more steps is as good as it was.
        state, detail = "stopped" if state == "stopped" else "failed", cause
    score, games = last.get("score/mean100"), last.get("score/games", 0)
    return Standing(name, folder, state, config, steps, score, games, detail)


def _failure(sweep: SweepFolder, folder: RunFolder) -> str | None:
    """What the sweep noted of the run's last process, unless the run has been started since."""
    note, status = sweep.failure_file(folder.path.name), folder.status_file
    if not note.exists() or (status.exists() and status.stat().st_mtime > note.stat().st_mtime):
        return None
    return note.read_text(encoding="utf-8")


def with_slurm_states(standings: list[Standing]) -> list[Standing]:
    """Mark the runs that SLURM holds, and explain those whose jobs ended without a word."""
    queued: dict[Path, str] = {}
    logs: dict[Path, Path] = {}
    for sweep in map(SweepFolder, {each.folder.path.resolve().parent for each in standings}):
        try:
            queued |= {sweep.path / name: task for name, task in slurm.queued_runs(sweep).items()}
        except UserError as error:
            log.warning("cannot tell which runs are queued: %s", error)
        else:
            logs |= {sweep.path / name: path for name, path in slurm.task_logs(sweep).items()}

    def explained(standing: Standing) -> Standing:
        path, state = standing.folder.path.resolve(), standing.state
        if path in queued and state not in ("finished", "damaged"):
            # A failure inside a task that is still running its other runs is news.
            current = state == "running" or (state == "failed" and "running" in queued[path])
            return standing if current else standing._replace(state="queued", detail=queued[path])
        if state in ("pending", "killed") and path in logs and logs[path].exists():
            ending = files.last_text_line(logs[path])
            return standing._replace(detail=f"its job ended: {ending} (see {logs[path]})")
        return standing

    return [explained(standing) for standing in standings]
