"""The look of every figure."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import ParamSpec, TypeVar

import matplotlib
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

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
    "savefig.dpi": 130,
    # Journals refuse Type 3 fonts.
    "pdf.fonttype": 42,
}


def styled(draw: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Draw in the project's style, leaving the caller's matplotlib settings alone."""

    @functools.wraps(draw)
    def wrapper(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        with matplotlib.rc_context(_STYLE):  # type: ignore[arg-type]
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


@styled
def save(figure: Figure, stem: Path) -> Path:
    """Write `stem`.png and `stem`.pdf, and return the first."""
    png = stem.with_name(f"{stem.name}.png")
    figure.savefig(png)
    # The layout is settled, and working it out is most of the cost.
    figure.set_layout_engine("none")
    figure.savefig(png.with_suffix(".pdf"), metadata={"CreationDate": None})
    return png


def literal(text: str) -> str:
    """Keep matplotlib from reading a user's text as mathematics."""
    return text.replace("$", r"\$")
