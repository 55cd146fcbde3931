"""A CSV of algorithm, game, seed, steps and score, as a script or a spreadsheet saves it."""

import csv
import itertools
import math
import re
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from atari_empi.envs.games import canonical_game
from atari_empi.envs.protocols import FRAME_SKIP, PROTOCOLS
from atari_empi.errors import UserError
from atari_empi.reports.history import Remark, Run
from atari_empi.reports.sources.foreign import Log
from atari_empi.settings import parse_count

# The last three are noticed only so that they are not passed over in silence.
SUFFIXES = (".csv", ".tsv", ".xlsx", ".ods", ".npz")

_NEEDED = ("algorithm", "game", "seed", "steps", "score")
_SYNONYMS = {"algo": "algorithm", "step": "steps", "timesteps": "steps", "env_id": "game"}
_NO_COLUMNS = f"it is not a CSV with the columns {', '.join(_NEEDED)}"
_HEADER_WITHIN_LINES = 20


def _headings(row: list[str]) -> list[str]:
    return [_SYNONYMS.get(word, word) for word in (cell.strip().lower() for cell in row)]


def _cells(path: Path) -> tuple[pd.DataFrame, str]:
    """The text under each heading, by line number; and the delimiter."""
    if path.suffix.lower() not in (".csv", ".tsv"):
        raise UserError(_NO_COLUMNS)
    with path.open(encoding="utf-8-sig", newline="") as file:
        for above, line in enumerate(itertools.islice(file, _HEADER_WITHIN_LINES)):
            for delimiter in ",;\t|":
                lines = itertools.chain([line], file)
                reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
                header = _headings(next(csv.reader([line], reader.dialect), []))
                if {*_NEEDED} <= {*header} | ({"steps"} if "frames" in header else set()):
                    rows = ((above + reader.line_num, row) for row in reader)
                    return _under(header, rows), delimiter
    raise UserError(_NO_COLUMNS)


def _under(header: list[str], rows: Iterator[tuple[int, list[str]]]) -> pd.DataFrame:
    if twice := [name for name in (*_NEEDED, "frames", "protocol") if header.count(name) > 1]:
        raise UserError(f"it has two columns for {twice[0]}")
    width = max(index for index, name in enumerate(header, 1) if name)
    kept = {}
    for line, row in rows:
        cells = [" ".join(cell.split()) for cell in row]
        if any(cells[width:]):
            raise UserError(f"line {line} has more cells than the header")
        if any(cells) and _headings(cells) != header:
            kept[line] = (cells + [""] * width)[:width]
    return pd.DataFrame.from_dict(kept, "index", columns=header[:width], dtype=object)


def _number(text: str, point: str, whole: bool) -> float:
    """`text` with `point` as its decimal mark, or NaN. Other marks must group thousands."""
    text = text.replace("−", "-").removeprefix("'")
    groups = "[ '’_" + ("," if point == "." else ".") + "]"
    if re.fullmatch(rf"[-+]?[1-9]\d{{0,2}}({groups}\d{{3}})+(\{point}\d*)?", text):
        text = re.sub(groups, "", text)
    if re.search(groups, text.removesuffix(" k").removesuffix(" M")):
        return math.nan
    try:
        text = text.replace(point, ".")
        value = float(parse_count(text) if whole else text)
    except ValueError:
        return math.nan
    return value if abs(value) <= 1e12 else math.nan


def _numbers(cells: pd.DataFrame, delimiter: str) -> pd.DataFrame:
    """With the decimal mark under which every cell is a number."""
    readings = [
        cells.apply(lambda c, p=point: c.map(lambda text: _number(text, p, c.name != "score")))
        for point in ".,"
    ]
    best, other = sorted(readings, key=lambda numbers: numbers.isna().sum(axis=None))
    unsure = delimiter != "," and not other.isna().any(axis=None)
    for wrong, problem in (
        (best.isna(), "is not a number of the kind that the column needs"),
        ((best != other) & unsure, "may have a decimal mark or a thousands mark; drop the latter"),
    ):
        for (line, column), _ in wrong.stack().loc[lambda each: each].items():
            raise UserError(f"line {line}: {column} {cells.loc[line, column]!r} {problem}")
    return best


def read(log: Log) -> Iterator[Run | Remark]:
    try:
        cells, delimiter = _cells(log.path)
    except (UnicodeDecodeError, csv.Error) as error:
        raise UserError(f"it is not a CSV in UTF-8; save it as one ({error})") from error
    if cells.empty:
        raise UserError("it has no rows")
    clock = "steps" if "steps" in cells else "frames"
    rows = _numbers(cells[["seed", clock, "score"]], delimiter).astype({"seed": int, clock: int})
    rows["steps"] = rows[clock] // (FRAME_SKIP if (log.facts.unit or clock) == "frames" else 1)
    rows["algorithm"] = cells["algorithm"]
    known: dict[tuple[str, str], tuple[str, str]] = {}
    stated = cells.reindex(columns=["algorithm", "game", "protocol"], fill_value="")
    for line, algorithm, game, protocol in stated.drop_duplicates().itertuples():
        try:
            if not algorithm or protocol.lower() not in ("", *PROTOCOLS):
                raise ValueError("it needs an algorithm, and any protocol is classic or sticky")
            rom = log.facts.game or canonical_game(game)
        except ValueError as error:
            raise UserError(f"line {line}: {error}") from None
        known[game, protocol] = rom, log.facts.protocol or protocol.lower() or log.protocol(game)
    rows[["game", "protocol"]] = [known[g, p] for _, _, g, p in stated.itertuples()]
    for (algo, game, protocol, seed), points in rows.groupby([*stated.columns, "seed"]):
        name = f"{log.name}: {algo}, {game}, seed {seed}"
        yield log.run(algo, game, int(seed), points, name=name, protocol=protocol, at_points=True)
