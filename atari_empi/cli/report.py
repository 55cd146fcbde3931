"""`atari-empi report`."""

import argparse
import logging
from collections import Counter
from typing import Any

from atari_empi.cli.flags import path, whole_number

log = logging.getLogger(__name__)


def add_commands(commands: Any) -> None:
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
        elif remark.state == "different code":
            log.warning("different code in %s: %s", remark.run, remark.detail)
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
