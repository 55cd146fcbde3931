"""`atari-empi sync` and `workspace`."""

import argparse
import os
from typing import Any

from atari_empi.cli.flags import given_settings, path, value_options
from atari_empi.envs.protocols import PROTOCOLS
from atari_empi.errors import UserError
from atari_empi.runs.parsing import make_config
from atari_empi.tracking.remote import DEFAULT_PROJECT
from atari_empi.tracking.settings import WandbSettings, check_names
from atari_empi.tracking.sync import sync


def add_commands(commands: Any) -> None:
    parser = commands.add_parser("sync", help="upload each run's whole curve to W&B")
    parser.add_argument("folder", type=path, metavar="DIR", help="A folder that holds runs.")
    parser.add_argument(
        "--resend",
        action="store_true",
        help="Give a new id to each run that was deleted in W&B, or has other rows there.",
    )
    corrections = parser.add_argument_group("corrections, which are stored in each run")
    for name, field in WandbSettings.model_fields.items():
        corrections.add_argument(f"--wandb.{name}", **value_options(field))
    parser.set_defaults(run=run_sync)

    parser = commands.add_parser("workspace", help="save the EMPI-against-TRPO panels in W&B")
    add = parser.add_argument
    add("--entity", default=os.environ.get("WANDB_ENTITY"), help="(default: WANDB_ENTITY)")
    add(
        "--project",
        default=os.environ.get("WANDB_PROJECT") or DEFAULT_PROJECT,
        help=f"(default: WANDB_PROJECT, or else {DEFAULT_PROJECT})",
    )
    add("--game", help="Show this game only.")
    add("--protocol", choices=PROTOCOLS, default="classic", help="(default: classic)")
    parser.set_defaults(run=run_workspace)


def run_sync(arguments: argparse.Namespace) -> int:
    given = given_settings(arguments)
    corrections = {}
    if given:
        check_names(settings := make_config(given).wandb)
        corrections = {key: value for key, value in settings if f"wandb.{key}" in given}
    failed = False
    for result in sync(arguments.folder, corrections, arguments.resend):
        print(f"{result.folder.path}: {'FAILED: ' * result.failed}{result.message}", flush=True)
        failed |= result.failed
    return int(failed)


def run_workspace(arguments: argparse.Namespace) -> int:
    from atari_empi.tracking.workspace import save_workspace

    if not arguments.entity:
        raise UserError("entity: name your W&B team with --entity or WANDB_ENTITY")
    game = arguments.game and make_config({"game": arguments.game}).game
    print(save_workspace(arguments.entity, arguments.project, game, arguments.protocol))
    return 0
