"""The run folders of atari-empi itself."""

import contextlib
import dataclasses
import functools
import itertools
import math
import multiprocessing
import signal
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pandas as pd

from atari_empi.errors import UserError
from atari_empi.play.saved_games import read_evaluations
from atari_empi.reports.history import Remark, Run
from atari_empi.runs import hardware
from atari_empi.runs.folder import RunFolder
from atari_empi.sweeps.folder import SweepFolder
from atari_empi.sweeps.standings import Standing

# About two seconds of reading.
STEPS_FOR_A_JOB = 400_000_000
_CHUNK_BYTES = 2**18

Columns = dict[str, np.ndarray]


def _columns(path: Path, keys: Sequence[str]) -> Columns:
    """Only these keys are decoded, which halves the time that a large sweep takes to read."""
    names = {f"field{index}": key for index, key in enumerate(keys)}
    line = msgspec.defstruct("Line", [(n, Any, math.nan) for n in names], rename=names, gc=False)
    decoder, parts = msgspec.json.Decoder(line), [np.empty(0)]
    with contextlib.suppress(FileNotFoundError), path.open("rb") as file:
        while chunk := file.read(_CHUNK_BYTES) + file.readline():
            try:
                lines = decoder.decode_lines(chunk[: chunk.rfind(b"\n") + 1])
            except msgspec.DecodeError as error:
                raise UserError(f"{path} is damaged: {error}") from error
            values = [*itertools.chain.from_iterable(map(msgspec.structs.astuple, lines))]
            try:
                parts.append(np.fromiter(values, float, len(values)))
            except (TypeError, ValueError):  # a user's own key may hold text
                parts.append(pd.to_numeric(pd.Series(values), errors="coerce").to_numpy(float))
    return dict(zip(keys, np.concatenate(parts).reshape(-1, len(keys)).T, strict=True))


def _read_log(path: Path, keys: Sequence[str]) -> Columns:
    log = _columns(path, keys)
    if not (np.diff(log["steps"], prepend=0) >= 0).all():
        raise UserError(f"the steps in {path.name} are missing or out of order")
    return log | {"steps": log["steps"].astype(int)}


def _read_logs(folder: RunFolder, keys: Sequence[str] | None) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The metrics as far as the games go, and the games."""
    metrics = _read_log(
        folder.metrics_file, [*dict.fromkeys(["steps", "score/games", *(keys or ())])]
    )
    games = _read_log(folder.episodes_file, ("steps", "score", "truncated"))
    # A copy taken mid-run has each file as it was at another moment.
    counts, played = metrics["score/games"], len(games["steps"])
    rows = int((~(counts > played)).sum())
    lost = games["steps"].searchsorted(metrics["steps"][:rows], "right") < counts[:rows]
    if not rows or lost.any() or (not played and counts[-1] > 1) or np.isnan(games["score"]).any():
        raise UserError(f"{folder.episodes_file.name} lacks games that the metrics count")
    if keys is None:
        every_key = pd.DataFrame(itertools.islice(folder.metrics(), rows))
        return every_key, pd.DataFrame([*folder.episodes()] or games)
    # Half the memory for a large sweep, and none for a key that was never logged.
    logged = {
        k: metrics[k][:rows].astype(np.float32) for k in keys if not np.isnan(metrics[k]).all()
    }
    games["truncated"] = games["truncated"] == 1
    return pd.DataFrame(logged | {"steps": metrics["steps"][:rows]}), pd.DataFrame(games)


def _load(standing: Standing, keys: Sequence[str] | None) -> Run:
    folder = standing.folder
    metrics, games = _read_logs(folder, keys)
    manifest, steps = folder.manifest(), int(metrics["steps"].iloc[-1])
    config, sweep = manifest.config, SweepFolder(folder.path.resolve().parent)
    frozen = sweep.settings_file(folder.path.resolve().name).exists() and sweep.newest_copy()

    def over_launches(key: str) -> tuple[str, ...]:
        return tuple(dict.fromkeys(launch.get(key, "unknown") for launch in manifest.launches))

    return Run(
        standing.name,
        config.algo_name.upper(),
        config.game,
        config.protocol,
        config.seed,
        steps,
        metrics,
        games,
        finished=standing.state == "finished" and steps >= standing.steps,
        settings=config.defining_settings(),
        config=config,
        code="+".join(digest[:7] for digest in over_launches("source_digest")),
        sweep=sweep.path if frozen else None,
        precisions=over_launches("precision"),
    )


def _evaluated(run: Run, standing: Standing) -> Iterator[Run | Remark]:
    """The run once for each way in which it was evaluated, since those are never pooled."""
    saved = [game for game in read_evaluations(standing.folder) if game.steps <= standing.steps]
    if not saved:
        yield Remark(run.name, "left out", "it has no evaluation; run `atari-empi evaluate`")
    for rules in dict.fromkeys(game.conditions for game in saved):
        rows = [game.model_dump(exclude={"weights"}) for game in saved if game.conditions == rules]
        games = pd.DataFrame(rows).sort_values("steps", kind="stable")
        steps = int(games["steps"].iloc[-1])
        yield dataclasses.replace(
            run,
            steps=steps,
            games=games,
            at_points=True,
            conditions=rules.departures_from(run.protocol),
            finished=run.finished and steps >= run.steps,
        )


def _read_run(
    standing: Standing, keys: Sequence[str] | None, evaluation: bool
) -> Iterator[Run | Remark]:
    state, detail = standing.state, standing.detail
    try:
        if state != "damaged" and standing.steps:
            run = _load(standing, keys)
            yield from _evaluated(run, standing) if evaluation else [run]
            if run.steps < standing.steps:
                behind = "Its games end before its metrics, as in a copy taken mid-run."
                yield Remark(run.name, "unfinished", f"at {run.steps:,} steps. {behind}")
                return
            detail = f"at {run.steps:,} steps. {detail}".strip()
    except (UserError, OSError) as error:
        state, detail = "damaged", str(error)
    if state != "finished":
        yield Remark(standing.name, "missing" if state == "pending" else state, detail)


def _read_whole_run(standing: Standing, **options: Any) -> list[Run | Remark]:
    return list(_read_run(standing, **options))


def read(
    standings: Sequence[Standing], keys: Sequence[str] | None, evaluation: bool
) -> list[Run | Remark]:
    """`keys` are the metrics to read, or None for all of them."""
    read_one = functools.partial(_read_whole_run, keys=keys, evaluation=evaluation)
    jobs = min(hardware.allotted_cpus(), sum(each.steps for each in standings) // STEPS_FOR_A_JOB)
    if jobs < 2:
        return [*itertools.chain(*map(read_one, standings))]
    # Forked, since a spawned process would run the caller's script again.
    deaf_to_ctrl_c = (signal.SIGINT, signal.SIG_IGN)
    with multiprocessing.get_context("fork").Pool(jobs, signal.signal, deaf_to_ctrl_c) as pool:
        return [*itertools.chain(*pool.imap(read_one, standings))]
