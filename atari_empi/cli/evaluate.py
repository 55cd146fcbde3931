"""`atari-empi evaluate`."""

from __future__ import annotations

import argparse
import contextlib
import json
import logging
import math
import sys
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from atari_empi.cli.flags import path, whole_number
from atari_empi.cli.output import number, print_table
from atari_empi.envs.protocols import MAX_FRAMES, PROTOCOLS
from atari_empi.envs.seeds import MAX_RUN_SEED
from atari_empi.errors import UserError

if TYPE_CHECKING:
    from atari_empi.play.evaluation import Scorecard
    from atari_empi.play.tree import Outcome
    from atari_empi.reports.intervals import Interval

log = logging.getLogger(__name__)

_OPTIONS = ("greedy", "protocol", "max_frames", "seed", "device")


def add_commands(commands: Any) -> None:
    parser = commands.add_parser("evaluate", help="play and save whole games with saved policies")
    add = parser.add_argument
    add("folder", type=path, metavar="DIR", help="A run, RUN@STEPS, or a folder of runs.")
    add("--episodes", type=whole_number(1, 10**6), default=30, metavar="N", help="(default: 30)")
    add("--snapshots", action="store_true", help="Also play every snapshot.")
    add("--greedy", action="store_true", help="Take the likeliest action instead of sampling.")
    add("--protocol", choices=PROTOCOLS, help="Use its sticky actions and no-op starts.")
    add(
        "--max-frames",
        type=whole_number(100, 10**9),
        default=MAX_FRAMES,
        metavar="N",
        help=f"Cut a game off here. (default: {MAX_FRAMES:,})",
    )
    add(
        "--seed",
        type=whole_number(0, MAX_RUN_SEED),
        metavar="N",
        help="Which series of games to play. (default: each run's own seed)",
    )
    add("--device", choices=("auto", "cpu", "cuda"), default="auto", help="(default: auto)")
    add("--jobs", type=whole_number(1, 1024), metavar="N", help="Policies to play at once.")
    add("--json", action="store_true", help="Print a JSON list with an object for each policy.")
    add("--video", type=path, metavar="FILE", help="Also film one game, as a .webm file.")
    parser.set_defaults(run=run_evaluate)


@contextlib.contextmanager
def _progress(total: int) -> Iterator[Callable[[int], None]]:
    """A bar on a terminal, and now and then a line anywhere else."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    from atari_empi.cli.progress import SECONDS_BETWEEN_LINES

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    on_terminal, printed_at = sys.stderr.isatty(), time.monotonic()
    bar = Progress(*columns, console=Console(stderr=True), transient=True, disable=not on_terminal)
    task = bar.add_task("Games", total=total)

    def show(played: int) -> None:
        nonlocal printed_at
        bar.update(task, completed=played)
        if not on_terminal and time.monotonic() - printed_at >= SECONDS_BETWEEN_LINES:
            printed_at = time.monotonic()
            log.info("%s of %s games", f"{played:,}", f"{total:,}")

    with bar:
        yield show


def run_evaluate(arguments: argparse.Namespace) -> int:
    from atari_empi.play.tree import evaluate_all, policies_in

    options = {name: getattr(arguments, name) for name in _OPTIONS}
    policies = policies_in(arguments.folder, arguments.snapshots)
    if arguments.video:
        if policies[1:]:
            raise UserError(f"video: name one run or snapshot, and not {len(policies):,}")
        from atari_empi.play.video import record_video

        game = record_video(policies[0], arguments.video, **options)
        filmed = f"Video of a game that scored {number(game.score)}: {arguments.video}"
        print(filmed, file=sys.stderr if arguments.json else sys.stdout, flush=True)
    with _progress(len(policies) * arguments.episodes) as show:
        played = evaluate_all(
            policies, arguments.jobs, show, episodes=arguments.episodes, **options
        )
    outcomes = dict(zip(policies, played, strict=True))
    results = {policy: each for policy, each in outcomes.items() if not isinstance(each, str)}
    if arguments.json:
        print(json.dumps([_as_json(*pair) for pair in outcomes.items()], indent=2))
    elif results and not policies[1:]:
        _print_one(*results.values(), max_frames=arguments.max_frames)
    elif results:
        header = ("run", "game", "steps", "games", "capped", "score", "human-normalised")
        print_table(header, [(policy, *_as_row(result)) for policy, result in results.items()])
    if failures := {policy: each for policy, each in outcomes.items() if isinstance(each, str)}:
        named = (why if policy in why else f"{policy}: {why}" for policy, why in failures.items())
        raise UserError("\n".join(named))
    return 0


def _with_interval(estimate: Interval | None, words: str = "") -> str:
    if estimate is None:
        return "-"
    ends = f" ({words}{number(estimate.low)} to {number(estimate.high)})"
    return number(estimate.value) + ("" if math.isnan(estimate.low) else ends)


def _capped(result: Scorecard) -> int:
    return sum(game.truncated for game in result.games)


def _print_one(result: Scorecard, *, max_frames: int) -> None:
    print(f"{result.game} after {result.trained_steps:,} steps, {len(result.games):,} game(s)")
    print(f"Mean score: {_with_interval(result.score, '95% interval ')}")
    if result.human_normalised:
        print(f"Human-normalised: {_with_interval(result.human_normalised, '95% interval ')}")
    if capped := _capped(result):
        print(f"{capped:,} game(s) were truncated at {max_frames:,} frames.")


def _as_row(result: Scorecard) -> tuple[str, ...]:
    counts = (f"{count:,}" for count in (result.trained_steps, len(result.games), _capped(result)))
    return result.game, *counts, *map(_with_interval, (result.score, result.human_normalised))


def _as_json(policy: str, outcome: Outcome) -> dict[str, Any]:
    def interval(estimate: Interval | None) -> dict[str, float | None] | None:
        return estimate and {k: None if math.isnan(v) else v for k, v in estimate._asdict().items()}

    if isinstance(outcome, str):
        return {"run": policy, "error": outcome}
    return {
        "run": policy,
        "game": outcome.game,
        "steps": outcome.trained_steps,
        "score": interval(outcome.score),
        "human_normalised": interval(outcome.human_normalised),
        "games": [game._asdict() for game in outcome.games],
    }
