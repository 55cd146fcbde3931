"""The command line's grammar. Each command's module adds its own part."""

import argparse
import re
from collections.abc import Sequence

from atari_empi import __version__
from atari_empi.cli import evaluate, flags, init, report, sweep, tracking, train, verify
from atari_empi.errors import UserError
from atari_empi.runs.parsing import dotted_settings, spelled


def parse(words: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="atari-empi",
        description="Train Atari agents with EMPI, TRPO and PPO, and estimate what each update "
        "could have cost.",
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", dest="command")
    for module in (init, train, verify, sweep, evaluate, report, tracking):
        module.add_commands(commands)

    split = words.index("--") if "--" in words else len(words)
    # `wandb agent` passes --key_name=value.
    ours = [re.sub(r"^--[^=]*", lambda flag: spelled(flag[0]), word) for word in words[:split]]
    arguments, unknown = parser.parse_known_args(ours)
    if arguments.command is None:
        parser.error("name a command; --help lists them")
    takes_settings = arguments.command in ("train", "sweep", "submit")
    if takes_settings:
        arguments.plugin_settings, unknown = flags.take_plugin_flags(unknown)
    if arguments.command == "submit":
        if not arguments.file.exists() and any(word.endswith(".toml") for word in unknown):
            raise UserError(f"{arguments.file} was taken for FILE; put sbatch's options after FILE")
        arguments.sbatch = [*unknown, *words[split + 1 :]]
    elif unknown := [*unknown, *words[split + 1 :]]:
        if takes_settings and unknown[0].startswith("--"):
            dotted_settings({unknown[0][2:].partition("=")[0]: None})  # raises, with a suggestion
        raise UserError(f"{arguments.command} does not take {' '.join(unknown)!r}")
    return arguments
