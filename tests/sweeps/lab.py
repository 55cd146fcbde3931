"""A user's folder, with a checkout and plug-ins that a test may edit."""

import shutil
from pathlib import Path

import atari_empi

WRAPPER = """
def wrap(env):
    with open("notes", "a") as notes:
        print({word!r}, file=notes)
    return env
"""


def checkout_in(folder):
    return shutil.copytree(Path(atari_empi.__file__).parent, folder / "atari_empi")


def noted(folder):
    """What the wrappers have written since the last call."""
    lines = set((folder / "notes").read_text().splitlines())
    (folder / "notes").unlink()
    return lines
