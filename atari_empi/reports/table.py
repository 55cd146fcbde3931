"""A table, and its CSV and Markdown. Text stays text in each."""

import csv
import io
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

INTERVAL = ("95% low", "95% high")


class Score(NamedTuple):
    """A mean over seeds, as a paper's table shows it."""

    mean: float
    error: float
    capped_percent: float
    best: bool


Cell = str | int | float | Score | None


def _absent(cell: Cell) -> bool:
    return cell is None or (isinstance(cell, float) and math.isnan(cell))


def rounded(value: float, digits: int = 3) -> str:
    """That many significant digits, or all the whole ones."""
    return f"{value:,.0f}" if abs(value) >= 999.5 else f"{value:.{digits}g}"


def is_bold(cell: Cell) -> bool:
    return isinstance(cell, Score) and cell.best


def _for_spreadsheet(cell: Cell) -> Cell:
    if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{cell}"
    return None if _absent(cell) else cell


def _markdown_text(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&$~]", r"\\\g<0>", text)


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    caption: str = ""
    keys: int = 1
    """How many leading columns say which row this is."""
    digits: int = 3

    @property
    def numeric(self) -> list[bool]:
        return [not any(isinstance(cell, str) for cell in column) for column in self._columns]

    @property
    def _columns(self) -> list[list[Cell]]:
        return [[row[index] for row in self.rows] for index in range(len(self.header))]

    def shown(self, cell: Cell) -> str:
        if cell is None or _absent(cell):
            return ""
        if isinstance(cell, str):
            return " ".join(cell.split())
        if not isinstance(cell, Score):
            return rounded(cell, self.digits)
        error = "" if _absent(cell.error) else f" ± {rounded(cell.error, max(2, self.digits - 1))}"
        capped = f" ({rounded(cell.capped_percent)}% capped)" if cell.capped_percent > 0 else ""
        return rounded(cell.mean, self.digits) + error + capped

    def with_step_in_caption(self) -> "Table":
        """Without its Steps column, if that has one value."""
        at = self.header.index("Steps") if "Steps" in self.header else None
        if at is None or len(set(self._columns[at])) != 1 or _absent(self.rows[0][at]):
            return self
        return replace(
            self,
            header=[*self.header[:at], *self.header[at + 1 :]],
            rows=[[*row[:at], *row[at + 1 :]] for row in self.rows],
            caption=f"{self.caption} At {self.shown(self.rows[0][at])} steps.",
        )

    def markdown(self) -> str:
        def line(row: Sequence[Cell]) -> str:
            texts = [(_markdown_text(self.shown(cell)), is_bold(cell)) for cell in row]
            return f"| {' | '.join(f'**{text}**' if bold else text for text, bold in texts)} |\n"

        rule = ["---:" if numeric else "---" for numeric in self.numeric]
        caption = self.caption and f"\n{_markdown_text(self.caption)}\n"
        return "".join(map(line, [self.header, rule, *self.rows])) + caption

    def csv(self) -> str:
        """With all the digits, and a column for each number of a Score."""
        columns: list[list[Cell]] = []
        for name, cells in zip(self.header, self._columns, strict=True):
            if any(isinstance(cell, Score) for cell in cells):
                for part, title in enumerate((name, f"{name} error", f"{name} capped %")):
                    columns.append(
                        [title, *(c[part] if isinstance(c, Score) else c for c in cells)]
                    )
            else:
                columns.append([name, *cells])
        text = io.StringIO()
        csv.writer(text).writerows(map(_for_spreadsheet, row) for row in zip(*columns, strict=True))
        return text.getvalue()
