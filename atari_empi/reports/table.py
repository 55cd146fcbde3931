"""A table, written as CSV, Markdown and LaTeX. Text stays text in each."""

import csv
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

Cell = str | int | float | None

INTERVAL = ("95% low", "95% high")

_LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # After a row's \\, these two would be read as its arguments.
    "[": "{[}",
    "*": "{*}",
    **{symbol: "\\" + symbol for symbol in "&%$#_{}"},
}


def _absent(cell: Cell) -> bool:
    return cell is None or (isinstance(cell, float) and math.isnan(cell))


def rounded(value: float) -> str:
    """Three significant digits, or all the whole ones."""
    return f"{value:,.0f}" if abs(value) >= 999.5 else f"{value:.3g}"


def shown(cell: Cell) -> str:
    if cell is None or _absent(cell):
        return ""
    if isinstance(cell, str):
        return " ".join(cell.split())
    return rounded(cell)


def _for_spreadsheet(cell: Cell) -> Cell:
    if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{cell}"
    return None if _absent(cell) else cell


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]

    @property
    def numeric(self) -> list[bool]:
        return [
            not any(isinstance(row[column], str) for row in self.rows)
            for column in range(len(self.header))
        ]

    def markdown(self) -> str:
        def line(row: Sequence[Cell]) -> str:
            cells = (re.sub(r"[\\`*_\[\]<>|&$~]", r"\\\g<0>", shown(cell)) for cell in row)
            return f"| {' | '.join(cells)} |\n"

        rule = ["---:" if numeric else "---" for numeric in self.numeric]
        return "".join(map(line, [self.header, rule, *self.rows]))

    def latex(self) -> str:
        """A tabular for the booktabs package."""

        def line(row: Sequence[Cell]) -> str:
            return " & ".join(shown(cell).translate(str.maketrans(_LATEX)) for cell in row) + r" \\"

        columns = "".join("r" if numeric else "l" for numeric in self.numeric)
        head = [rf"\begin{{tabular}}{{{columns}}}", r"\toprule", line(self.header), r"\midrule"]
        return "\n".join([*head, *map(line, self.rows), r"\bottomrule", r"\end{tabular}", ""])

    def save(self, stem: Path) -> None:
        stem.with_suffix(".md").write_text(self.markdown(), encoding="utf-8")
        stem.with_suffix(".tex").write_text(self.latex(), encoding="utf-8")
        with stem.with_suffix(".csv").open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows(map(_for_spreadsheet, r) for r in [self.header, *self.rows])
