"""The report's figures, each drawn at the width of a page and split where it would be too tall."""

# Before anything here imports matplotlib, which a notebook's MPLBACKEND can break.
from atari_empi.reports import plotting  # noqa: F401
