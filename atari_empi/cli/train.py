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
from atari_empi.runs.folder import RunFolder
from atari_empi.runs.parsing import (
    dotted_settings,
    make_config,
    read_toml,
    spelled,
    unused_settings,
)
from atari_empi.runs.stopping import EXIT_STOPPED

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
    settings = dotted_settings(tables) | flags.given_settings(arguments)
    folder = RunFolder(arguments.out or _default_folder(settings))
    config = restart.config_for(folder, settings)
    for name in unused_settings(config, flags.given_settings(arguments)):
        log.warning("--%s has no effect on %s", spelled(name), config.algo)
    with contextlib.closing(TrainingProgress(config.steps)) as progress:
        api.train(folder.path, on_iteration=progress, should_stop=arguments.should_stop, **settings)

    finished = folder.has_reached(config.steps)
    if last := folder.last_metrics():
        print(_summary(last, finished))
    print(f"Run folder: {folder.path}")
    if not finished:
        print("Run the same command again to continue.")
    return 0 if finished else EXIT_STOPPED


def _default_folder(settings: dict[str, Any]) -> Path:
    config = make_config(settings)
    name = f"{config.game}-{config.algo}-seed{config.seed}"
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
        f"The last update's worst-case degradation (an estimate): "
        f"{number(last['bound/worst_case_degradation'])}"
    )
