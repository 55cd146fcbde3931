"""`atari-empi init`."""

import argparse
from typing import Any

from atari_empi.cli.flags import path
from atari_empi.sweeps.starter_files import copy_starter_files


def add_commands(commands: Any) -> None:
    parser = commands.add_parser("init", help="write the experiment and site files into a folder")
    parser.add_argument("folder", type=path, metavar="DIR", help="Files that it has are kept.")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    for file, written in copy_starter_files(arguments.folder):
        print(f"{'wrote' if written else 'kept '} {file}")
    return 0
