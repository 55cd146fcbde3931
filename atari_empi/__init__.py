"""Atari agents trained with Easy Monotonic Policy Iteration, beside TRPO and PPO."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from atari_empi.errors import UserError
    from atari_empi.play.evaluation import evaluate
    from atari_empi.play.policy import load_policy
    from atari_empi.reports.reporting import report
    from atari_empi.reports.results import load_results
    from atari_empi.runs.api import train
    from atari_empi.runs.folder import RunFolder

__version__ = "0.6.0"
__all__ = ["RunFolder", "UserError", "evaluate", "load_policy", "load_results", "report", "train"]

_HOMES = {
    "RunFolder": "runs.folder",
    "UserError": "errors",
    "evaluate": "play.evaluation",
    "load_policy": "play.policy",
    "load_results": "reports.results",
    "report": "reports.reporting",
    "train": "runs.api",
}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that the command line can set its signal handlers at once.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return resolve_name(f"{__name__}.{_HOMES[name]}:{name}")
