"""Messages and tables for the terminal."""

import io
import logging
import sys
from collections.abc import Iterable, Sequence

from atari_empi.reports.table import rounded


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # sys.stderr is looked up each time because a progress bar replaces it.
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        print(prefix + record.getMessage(), file=sys.stderr, flush=True)


def show_log_messages() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a path need not be UTF-8
    logger = logging.getLogger("atari_empi")
    logger.handlers = [_Messages()]
    logger.setLevel(logging.INFO)


def number(value: float | None) -> str:
    return "-" if value is None else rounded(value)


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    from rich.console import Console
    from rich.table import Column, Table

    table = Table(*(Column(name, overflow="fold") for name in header), box=None, pad_edge=False)
    for row in rows:
        table.add_row(*row)
    # Off a terminal, each row stays on one line for grep. Names and errors are never markup.
    width = None if sys.stdout.isatty() else 10_000
    console = Console(markup=False, emoji=False, highlight=False, width=width)
    console.print(table)
