"""Which code and packages a run was started with."""

import itertools
import json
import platform
import subprocess
from collections.abc import Iterable
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Any

from atari_empi import __version__
from atari_empi.runs import plugins
from atari_empi.runs.config import flatten

_PACKAGE_ROOT = Path(__file__).parents[1]
_NOT_TRAINING = {"cli", "play", "reports", "sweeps", "tabular", "tracking"}
_PACKAGES = ("torch", "ale-py", "gymnasium", "numpy", "opencv-python-headless", "wandb")


def git_commit() -> str | None:
    """The checkout's commit, or the one that pip installed from a git URL."""
    if (noted := _PACKAGE_ROOT / "COMMIT").exists():  # a sweep's frozen copy
        return noted.read_text(encoding="utf-8").strip() or None
    if (_PACKAGE_ROOT.parent / ".git").exists():
        try:
            git = ["git", "-C", str(_PACKAGE_ROOT), "rev-parse", "HEAD"]
            return subprocess.run(git, capture_output=True, text=True, check=True).stdout.strip()
        except (OSError, subprocess.CalledProcessError):
            return None
    installed = (
        each.read_text("direct_url.json") for each in metadata.distributions(name="atari-empi")
    )
    origin = json.loads(next(installed, None) or "{}")
    return origin.get("vcs_info", {}).get("commit_id")


def describe_launch(steps: int, own_code: Iterable[str], **placement: Any) -> dict[str, Any]:
    """`source_digest` changes with any edit, committed or not, to code that trains."""
    sources = {name: plugins.sources(name) for name in own_code}
    ours = (
        path
        for path in _PACKAGE_ROOT.rglob("*.py")
        if path.relative_to(_PACKAGE_ROOT).parts[0] not in _NOT_TRAINING
    )
    everything = [*sorted(ours), *itertools.chain(*sources.values())]
    versions = {
        name: found.version for name in _PACKAGES for found in metadata.distributions(name=name)
    }
    return {
        "time": datetime.now(UTC).isoformat(timespec="seconds"),
        "steps": steps,
        "git_commit": git_commit(),
        "source_digest": plugins.digest(everything),
        "plugins": {name: plugins.digest(files) for name, files in sources.items()},
        "packages": {"python": platform.python_version(), "atari-empi": __version__, **versions},
        **placement,
    }


def differences(before: dict[str, Any], after: dict[str, Any]) -> list[str]:
    """One "name: old -> new" for each value that is not the same."""
    old, new = flatten(before), flatten(after)
    return [f"{key}: {old[key]} -> {new[key]}" for key in new if old.get(key, new[key]) != new[key]]
