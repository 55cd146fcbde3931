"""The errors that are meant for users, and so are shown without a traceback."""

import difflib
from collections.abc import Iterable


class UserError(Exception):
    """A problem whose message names its cause and what to do about it."""


class Diverged(UserError):
    """Training produced a NaN or an infinity."""


class Interrupted(Exception):
    """A stop was requested before there was anything new to save."""


def suggestion(word: str, choices: Iterable[str]) -> str:
    """Return "; did you mean ...?" for the choice nearest to `word`, or nothing."""
    nearest = difflib.get_close_matches(word, list(choices), n=1)
    return f"; did you mean {nearest[0]!r}?" if nearest else ""
