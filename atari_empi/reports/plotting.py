"""The look of every figure."""

import contextlib
import functools
import os
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

# Importing matplotlib fails if MPLBACKEND names a backend that is not installed, as a notebook's
# often does. These figures need no backend, so the caller's is put back only if it exists.
_backend = os.environ.pop("MPLBACKEND", None)
try:
    import matplotlib.style
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
finally:
    if _backend:
        os.environ["MPLBACKEND"] = _backend
if _backend and matplotlib.get_backend(auto_select=False) is None:
    with contextlib.suppress(ValueError):
        matplotlib.rcParams["backend"] = _backend


# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
BLUE, VERMILION, GREEN, PURPLE = "#0072B2", "#D55E00", "#009E73", "#CC79A7"
ORANGE, SKY, BLACK, GREY = "#E69F00", "#56B4E9", "#000000", "#888888"
ALGORITHM_COLOURS = {"empi": BLUE, "trpo": VERMILION, "ppo": GREEN}

_STYLE = {
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#EBEBEB",
    "legend.frameon": False,
    "lines.linewidth": 1.4,
    # Journals refuse Type 3 fonts.
    "pdf.fonttype": 42,
}


def style(changes: Mapping[str, Any] | None = None) -> contextlib.AbstractContextManager[None]:
    """The project's style, whatever the caller's matplotlib settings are."""
    return matplotlib.style.context(["default", _STYLE, dict(changes or {})])


def styled[**Arguments, Result](draw: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    @functools.wraps(draw)
    def wrapper(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        with style():
            return draw(*args, **kwargs)

    return wrapper


def panels(count: int, columns: int) -> tuple[Figure, list[Axes]]:
    columns = min(columns, count)
    rows = -(-count // columns)
    figure = Figure(figsize=(max(5.0, 3.4 * columns), 2.6 * rows + 0.5), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, index + 1) for index in range(count)]


def shared_legend(figure: Figure, columns: int = 3) -> None:
    """One entry for each label, below all the panels."""
    entries: dict[str, Artist] = {}
    for axes in figure.axes:
        handles, labels = axes.get_legend_handles_labels()
        entries |= dict(zip(labels, handles, strict=True))
    if entries:
        figure.legend(entries.values(), entries, loc="outside lower center", ncols=columns)


def _write(figure: Figure, stem: Path, dpi: int) -> tuple[Path, Path]:
    png, pdf = (stem.with_name(stem.name + suffix) for suffix in (".png", ".pdf"))
    # Working out the layout is much of the cost, and saving would do it for each format.
    if layout := figure.get_layout_engine():
        layout.execute(figure)
    figure.set_layout_engine(None)
    figure.savefig(png, dpi=dpi)
    figure.savefig(pdf, metadata={"CreationDate": None})
    return png, pdf


@styled
def save(figure: Figure, stem: Path) -> None:
    """Write `stem`.png and `stem`.pdf."""
    _write(figure, stem, dpi=130)


def rendered(figure: Figure) -> list[bytes]:
    """As PNG and as PDF."""
    with tempfile.TemporaryDirectory() as scratch:
        return [path.read_bytes() for path in _write(figure, Path(scratch, "figure"), dpi=180)]


def literal(text: str) -> str:
    """Keep matplotlib from reading a user's text as mathematics."""
    return text.replace("$", r"\$")
