"""`atari-empi evaluate` and `report`."""

from __future__ import annotations

import argparse
import logging
import math
from collections import Counter
from typing import TYPE_CHECKING, Any

from atari_empi.cli.flags import path, whole_number
from atari_empi.cli.output import number
from atari_empi.envs.protocols import MAX_FRAMES, PROTOCOLS

if TYPE_CHECKING:
    from atari_empi.reports.intervals import Interval

log = logging.getLogger(__name__)


def add_commands(commands: Any) -> None:
    parser = commands.add_parser("evaluate", help="play whole games with a run's saved policy")
    add = parser.add_argument
    add("folder", type=path, metavar="RUN", help="A run folder.")
    add("--episodes", type=whole_number(1, 10**6), default=30, metavar="N", help="(default: 30)")
    add("--greedy", action="store_true", help="Take the likeliest action instead of sampling.")
    add("--protocol", choices=PROTOCOLS, help="Use its sticky actions and no-op starts.")
    add(
        "--max-frames",
        type=whole_number(100, 10**9),
        default=MAX_FRAMES,
        metavar="N",
        help=f"Cut a game off here. (default: {MAX_FRAMES:,})",
    )
    add("--video", type=path, metavar="FILE", help="Also film one game, as a .webm file.")
    parser.set_defaults(run=run_evaluate)

    parser = commands.add_parser("report", help="turn trees of runs into figures and tables")
    add = parser.add_argument
    add(
        "folders",
        type=path,
        nargs="+",
        metavar="DIR",
        help="Runs, or folders with runs below them. Stable-Baselines3's Monitor files, CleanRL's "
        "TensorBoard logs and CSV files of scores are read too.",
    )
    add("--out", type=path, metavar="DIR", help="(default: report/ in the first DIR)")
    add("--at-steps", type=whole_number(1, 10**12), metavar="N", help="Compare runs at this step.")
    add(
        "--scores",
        choices=("training", "evaluation"),
        default="training",
        help="Score the last training games (default), or those that `evaluate` saved.",
    )
    add("--metric", action="append", metavar="KEY", help="Also plot this logged key; repeatable.")
    add("--style", type=path, metavar="FILE", help="Choose agents, games, labels and width.")
    parser.set_defaults(run=run_report)


def _with_interval(estimate: Interval) -> str:
    ends = f" (95% interval {number(estimate.low)} to {number(estimate.high)})"
    return number(estimate.value) + ("" if math.isnan(estimate.low) else ends)


def run_evaluate(arguments: argparse.Namespace) -> int:
    from atari_empi.play.evaluation import evaluate
    from atari_empi.play.video import record_video

    options = {name: getattr(arguments, name) for name in ("greedy", "protocol", "max_frames")}
    if arguments.video:
        game = record_video(arguments.folder, arguments.video, **options)
        print(f"Video of a game that scored {number(game.score)}: {arguments.video}", flush=True)
    result = evaluate(arguments.folder, arguments.episodes, **options)
    print(f"{result.game} after {result.trained_steps:,} steps, {len(result.games):,} game(s)")
    print(f"Mean score: {_with_interval(result.score)}")
    if result.human_normalised:
        print(f"Human-normalised: {_with_interval(result.human_normalised)}")
    if truncated := sum(game.truncated for game in result.games):
        print(f"{truncated:,} game(s) were truncated at {arguments.max_frames:,} frames.")
    return 0


def run_report(arguments: argparse.Namespace) -> int:
    from atari_empi.reports.reporting import report

    options = {
        "scores": arguments.scores,
        "metrics": arguments.metric or (),
        "style": arguments.style,
    }
    result = report(arguments.folders, arguments.out, arguments.at_steps, **options)
    for remark in result.remarks:
        if remark.state == "not read":
            log.warning("%s was not read: %s", remark.run, remark.detail)
    if states := Counter(remark.state for remark in result.remarks):
        counts = ", ".join(f"{count} {state}" for state, count in states.items())
        print(f"The report begins with the runs to know about ({counts}).")
    if not result.learning_curves:
        print("No run has a score to compare yet.")
    print(f"Report: {result.page}")
    for title, paths in (
        ("Learning curve", result.learning_curves),
        ("Degradation plot", result.degradation_plots),
    ):
        if paths:
            more = f", and {len(paths) - 1} more beside it" if len(paths) > 1 else ""
            print(f"{title}: {paths[0]}{more}")
    return 0
