"""`atari-empi train`."""

import argparse
import contextlib
import logging
import os
from pathlib import Path
from typing import Any

from atari_empi.cli import flags
from atari_empi.cli.output import number
from atari_empi.errors import UserError
from atari_empi.runs import api, restart
from atari_empi.runs.config import flatten
from atari_empi.runs.folder import RunFolder
from atari_empi.runs.parsing import (
    dotted_settings,
    spelled,
    unused_settings,
)
from atari_empi.runs.stopping import EXIT_STOPPED
from atari_empi.runs.toml import read_toml

log = logging.getLogger(__name__)


def add_commands(commands: Any) -> None:
    parser = commands.add_parser(
        "train",
        help="train one agent, or continue its run",
        usage="%(prog)s [--out DIR] [--config FILE] [--SETTING VALUE ...]",
        description="Train one agent. The same command continues a run that was stopped.",
        allow_abbrev=False,
    )
    parser.add_argument(
        "--out",
        type=flags.path,
        metavar="DIR",
        help="The run folder. (default: runs/GAME-ALGO-seedN)",
    )
    parser.add_argument(
        "--config", type=flags.path, metavar="FILE", help="Settings in TOML; flags override them."
    )
    flags.add_setting_flags(parser)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    from atari_empi.cli.progress import TrainingProgress

    tables = read_toml(arguments.config) if arguments.config else {}
    if tables.keys() & {"grid", "slurm"}:
        raise UserError(f"config: {arguments.config} is an experiment; give it to sweep or submit")
    given = flags.given_settings(arguments) | arguments.plugin_settings
    settings = dotted_settings(tables) | given
    folder = RunFolder(arguments.out or _default_folder(settings))
    # A folder that the user did not name may hold another experiment than the one meant.
    config = restart.config_for(folder, settings, inherit=bool(arguments.out))
    for name in unused_settings(config, given):
        log.warning("--%s has no effect on %s", spelled(name), config.algo)
    with contextlib.closing(TrainingProgress(config.steps)) as progress:
        api.train(
            folder.path,
            on_iteration=progress,
            should_stop=arguments.should_stop,
            **flatten(config.used_settings()),
        )

    finished = folder.has_reached(config.steps)
    if last := folder.last_metrics():
        print(_summary(last, finished))
    print(f"Run folder: {folder.path}")
    if not finished:
        print("Run the same command again to continue.")
    return 0 if finished else EXIT_STOPPED


def _default_folder(settings: dict[str, Any]) -> Path:
    config = restart.new_config(settings)
    name = f"{config.game}-{config.algo_name}-seed{config.seed}"
    # The trials of a `wandb agent` differ only in settings that the name leaves out.
    trial = os.environ.get("WANDB_RUN_ID")
    return Path("runs", f"{name}-{trial}" if trial else name)


def _summary(last: dict[str, Any], finished: bool) -> str:
    from atari_empi.cli.progress import duration

    steps, seconds = last["steps"], last["time/elapsed"]
    return (
        f"{'Finished' if finished else 'Stopped'} at {steps:,} steps after {duration(seconds)} "
        f"({steps / seconds:,.0f} steps/s).\n"
        f"Mean score of the last {min(100, last['score/games'])} games: "
        f"{number(last['score/mean100'])}\n"
        f"The most that the last judged update lost, at 95% confidence (an estimate): "
        f"{number(last.get('bound/degradation_95'))}"
    )
