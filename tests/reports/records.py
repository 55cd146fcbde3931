"""Run folders with known scores, and ways to read a report back."""

import csv

from atari_empi.runs.folder import Manifest, RunFolder, Status
from atari_empi.runs.logs import append
from atari_empi.runs.parsing import make_config

ESTIMATES = (
    "policy/tv",
    "policy/kl",
    "bound/surrogate",
    "bound/worst_case_degradation",
    "bound/kl_worst_case",
)


def write_run(
    path, score, iterations=4, state="finished", capped=0, code="abc", logged=None, **settings
):
    """Each iteration ends 100 games, which score `score` times its number.

    `logged` maps more keys to their value in each iteration.
    """
    config = make_config({"steps": 4096, **settings})
    folder = RunFolder(path)
    path.mkdir(parents=True)
    folder.write_manifest(Manifest(config, "id", [{"source_digest": code}]))
    for i in range(1, iterations + 1):
        steps = i * config.batch_size
        game = {"steps": steps, "score": score * i, "length": 1}
        append(folder.episodes_file, [game | {"truncated": n < capped} for n in range(100)])
        row = {
            "iteration": i,
            "steps": steps,
            "time/elapsed": 60 * i,
            "score/mean100": score * i,
            "score/games": 100 * i,
            **dict.fromkeys(ESTIMATES, i / 100),
            **{key: values[i - 1] for key, values in (logged or {}).items()},
        }
        if i > 1:
            row |= {"bound/holdout_gain": i, "bound/holdout_gain_se": 3}
        append(folder.metrics_file, [row])
    folder.write_status(Status(state, steps))
    return folder


def scores(comparison):
    return {
        a.label: [run.score_at(comparison.steps) for run in runs]
        for a, runs in comparison.runs.items()
    }


def rows_of(table):
    return [dict(zip(table.header, row, strict=True)) for row in table.rows]


def exported(folder, name):
    return list(csv.DictReader((folder / f"tables/{name}.csv").read_text().splitlines()))
