"""Tables and figures as LaTeX floats that fit the page. They need booktabs and graphicx."""

import math
import re
import textwrap
import unicodedata
from collections.abc import Iterator, Sequence

from atari_empi.reports.table import Table, is_bold

_ESCAPES = str.maketrans(
    {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
        # After a row's \\, these two would be read as its arguments.
        "[": "{[}",
        "*": "{*}",
        **{symbol: "\\" + symbol for symbol in "&%$#_{}"},
    }
)
_POINTS_PER_INCH = 72.27
_COLUMN_GAP = 7
# In points: an article's page without a table's rules and gaps, and a line of each size.
_PAGE_HEIGHT, _CAPTION_LINE = 510, 12
_LINE = {r"\footnotesize": 9.5, r"\scriptsize": 8}
# The most that a letter takes in 8-point Computer Modern. Times is narrower.
_WIDEST_LETTER, _BOLD_WIDTH = 8.8, 1.16
_LETTER_POINTS = {
    letter: points
    for letters, points in {
        ".,:il": 2.4,
        " ()Ifjrst": 3.4,
        "0123456789/acegoz": 4.3,
        "JSbdhknpquvxy": 4.8,
        "BCEFLPRTZw": 6.3,
        "-+=±_ADGHKNOQUVXY": 6.7,
        "%m": 7.1,
    }.items()
    for letter in letters
}

Lines = list[str]


def escaped(text: str) -> str:
    def greek(letter: re.Match[str]) -> str:
        name = unicodedata.name(letter[0]).split()[-1].lower().replace("lamda", "lambda")
        return f"$\\{name.capitalize() if letter[0].isupper() else name}$"

    return re.sub("[α-ξπ-ωΓΔΘΛΞΠΣΦΨΩ]", greek, text.translate(_ESCAPES))


def _column_widths(table: Table, cells: Sequence[Sequence[Lines]]) -> list[float]:
    widths = []
    for index, column in enumerate(zip(*cells, strict=True)):
        widest = max(
            sum(_LETTER_POINTS.get(letter, _WIDEST_LETTER) for letter in line)
            for line in set().union(*column)
        )
        bold = any(is_bold(row[index]) for row in table.rows)
        widths.append(widest * (_BOLD_WIDTH if bold else 1) + _COLUMN_GAP)
    return widths


def _wrapped(table: Table, letters: int) -> list[list[Lines]]:
    """The header and the rows, with text broken into lines of at most `letters`."""
    texts = [[table.shown(cell) for cell in row] for row in table.rows]
    numeric = table.numeric
    rows = [
        [
            re.split(r" (?=\()", text) if is_number else textwrap.wrap(text, letters) or [""]
            for text, is_number in zip(row, numeric, strict=True)
        ]
        for row in texts
    ]
    header = []
    for index, name in enumerate(table.header):
        below = [len(line) for row in rows for line in row[index]]
        longest = max([min(letters, max(map(len, name.split()), default=1)), *below])
        header.append(textwrap.wrap(name, longest, break_on_hyphens=False) or [""])
    return [header, *rows]


def _column_groups(widths: Sequence[float], keys: int, room: float) -> list[list[int]]:
    """As many columns as fit, each time behind the key columns."""
    groups = [[*range(keys)]]
    for column in range(keys, len(widths)):
        if len(groups[-1]) > keys and sum(widths[i] for i in [*groups[-1], column]) > room:
            groups.append([*range(keys)])
        groups[-1].append(column)
    return groups


def _fitted(table: Table, room: float) -> tuple[list[list[Lines]], list[list[int]]]:
    """The longest lines that need the fewest groups of columns."""
    layouts = []
    for letters in (60, 44, 30, 22, 16, 12):
        cells = _wrapped(table, letters)
        widths = _column_widths(table, cells)
        groups = _column_groups(widths, table.keys, room)
        overflows = any(sum(widths[i] for i in group) > room for group in groups)
        layouts.append(((overflows, len(groups)), cells, groups))
        if not overflows and len(groups) == 1:
            break
    return min(layouts, key=lambda layout: layout[0])[1:]


def _pages(heights: Sequence[int], most: int) -> Iterator[range]:
    """Runs of rows of about equal height."""
    share = sum(heights) / max(1, math.ceil(sum(heights) / most))
    start = used = 0
    for row, height in enumerate(heights):
        if used and (used >= share or used + height > most):
            yield range(start, row)
            start, used = row, 0
        used += height
    yield range(start, len(heights))


def _cell(lines: Lines, side: str, anchor: str, bold: bool = False) -> str:
    texts = [escaped(line) for line in lines]
    if side == "r":
        texts = [re.sub(r"^-(?=\d)", "$-$", text) for text in texts]
    if bold:
        texts[0] = rf"\textbf{{{texts[0]}}}"
    if len(texts) == 1:
        return texts[0]
    stacked = r"\\".join(texts)
    return rf"\begin{{tabular}}[{anchor}]{{@{{}}{side}@{{}}}}{stacked}\end{{tabular}}"


def _float(kind: str, body: Sequence[str]) -> str:
    return "\n".join([rf"\begin{{{kind}}}[htbp]", r"\centering", *body, rf"\end{{{kind}}}", ""])


def table_floats(table: Table, name: str, width: float) -> str:
    """One float, or several where the table is wider than `width` inches or longer than a page."""
    (header, *rows), groups = _fitted(table, width * _POINTS_PER_INCH + _COLUMN_GAP)
    sides = ["r" if numeric else "l" for numeric in table.numeric]
    caption, floats = escaped(table.caption), list[str]()
    room = _PAGE_HEIGHT - _CAPTION_LINE * math.ceil((len(table.caption) + 25) / (15 * width))
    for group in groups:
        heights = [max(len(row[i]) for i in group) for row in rows]
        header_height = max(len(header[i]) for i in group)
        # The smaller type is used only where it keeps the table on one page.
        fitting = [size for size in _LINE if _LINE[size] * (header_height + sum(heights)) <= room]
        size = [*fitting, *_LINE][0]
        for page in _pages(heights, max(1, int(room / _LINE[size]) - header_height)):
            lines = [
                [_cell(rows[r][i], sides[i], "t", is_bold(table.rows[r][i])) for i in group]
                for r in page
            ]
            label = "" if floats else rf"\label{{tab:{name}}}"
            body = [
                rf"\caption{{{'Continued. ' * bool(floats)}{caption}}}{label}\smallskip",
                size,
                rf"\setlength{{\tabcolsep}}{{{_COLUMN_GAP / 2}pt}}",
                rf"\begin{{tabular}}{{@{{}}{''.join(sides[i] for i in group)}@{{}}}}",
                r"\toprule",
                " & ".join(_cell(header[i], sides[i], "b") for i in group) + r" \\",
                r"\midrule",
                *(" & ".join(line) + r" \\" for line in lines),
                r"\bottomrule",
                r"\end{tabular}",
            ]
            floats.append(_float("table", body))
    return "\n".join(floats)


def figure_float(name: str, caption: str) -> str:
    picture = rf"\includegraphics[width=\linewidth]{{figures/{name}.pdf}}"
    return _float("figure", [picture, rf"\caption{{{escaped(caption)}}}\label{{fig:{name}}}"])


def article(parts: Sequence[str], width: float) -> str:
    preamble = [
        r"\documentclass{article}",
        r"\usepackage{booktabs,graphicx}",
        rf"\setlength{{\textwidth}}{{{width}in}}",
        rf"\setlength{{\oddsidemargin}}{{{(6.5 - width) / 2:.2f}in}}",
        r"\begin{document}",
    ]
    return "\n".join([*preamble, *parts, r"\end{document}", ""])
