"""What the figures share: page sizes, panels, the legend and each agent's line."""

import itertools
import math
import textwrap
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, LogLocator, MaxNLocator, NullLocator

from atari_empi.reports import plotting
from atari_empi.reports.agents import Agent
from atari_empi.reports.intervals import t_half_width

POINTS = 7
# In inches. The height leaves room for a caption on an article's page.
MOST_HEIGHT, LINE_HEIGHT, LETTER_WIDTH = 6.6, 0.125, 0.064
FEWEST_SEEDS_FOR_A_BAND = 5

STYLE = {
    "font.size": POINTS,
    "axes.titlesize": POINTS + 1,
    "axes.titlepad": 3,
    "axes.linewidth": 0.6,
    "figure.titlesize": POINTS + 1,
    "figure.labelsize": POINTS,
    "grid.linewidth": 0.5,
    "lines.linewidth": 1.1,
    "lines.markersize": 3,
    **{f"{axis}tick.major.{name}": 2 for axis in "xy" for name in ("size", "pad")},
}

_SPARE_COLOURS = (plotting.PURPLE, plotting.ORANGE, plotting.SKY, plotting.BLACK)
_DASHES = ("-", "--", "-.", (0, (5, 1, 1, 1, 1, 1)))
# Positive values mix in white, and negative ones black.
_SHADES = (0.0, 0.45, -0.55)


def _lines(agents: Sequence[Agent]) -> dict[Agent, dict[str, Any]]:
    """A built-in algorithm always has its colour; agents of one colour differ in dash and shade."""
    others = dict.fromkeys(a.algo for a in agents if a.algo not in plotting.ALGORITHM_COLOURS)
    colours = dict(zip(others, itertools.cycle(_SPARE_COLOURS))) | plotting.ALGORITHM_COLOURS
    uses: Counter[str] = Counter()
    lines = {}
    for agent in agents:
        colour = colours[agent.algo]
        dashes, shade = _DASHES[uses[colour] % len(_DASHES)], _SHADES[uses[colour] % len(_SHADES)]
        uses[colour] += 1
        mixed = np.multiply(to_rgb(colour), 1 - abs(shade)) + max(shade, 0)
        lines[agent] = {"color": tuple(mixed), "linestyle": dashes}
    return lines


def wrapped(text: str, inches: float) -> str:
    return plotting.literal(textwrap.fill(text, max(1, int(inches / LETTER_WIDTH))))


def paged[Item](items: Sequence[Item], most: int, multiple: int = 1) -> list[Sequence[Item]]:
    """As few pages as hold `most` items each, about equally full."""
    pages = math.ceil(len(items) / max(1, most))
    size = math.ceil(len(items) / max(1, pages) / multiple) * multiple
    return [items[start : start + size] for start in range(0, len(items), size or 1)]


class Look:
    def __init__(self, agents: Sequence[Agent], width: float) -> None:
        self.width = width
        self.lines = _lines(agents)

    def keys(self, agents: Iterable[Agent]) -> list[Line2D]:
        return [Line2D([], [], label=agent.label, **self.lines[agent]) for agent in agents]

    def figure(self, height: float, keys: Sequence[Line2D] = ()) -> Figure:
        """`height` is without the legend, which goes on top."""
        labels, columns, legend_height = self._legend(keys)
        size = (self.width, min(MOST_HEIGHT, height + legend_height))
        figure = Figure(figsize=size, layout="constrained")
        if keys:
            figure.legend(keys, labels, loc="outside upper center", ncols=columns)
        return figure

    def _legend(self, keys: Sequence[Line2D]) -> tuple[list[str], int, float]:
        labels = [wrapped(str(key.get_label()), self.width - 0.7) for key in keys]
        longest = max((len(line) for label in labels for line in label.split("\n")), default=0)
        columns = max(1, int(self.width / (0.5 + LETTER_WIDTH * longest)))
        lines = math.ceil(sum(label.count("\n") + 1 for label in labels) / columns)
        return labels, columns, 0.15 * lines + 0.1 * bool(keys)

    def grid(
        self,
        titles: Sequence[str],
        keys: Sequence[Line2D],
        x: str,
        y: str,
        columns: int = 0,
        tall: bool = False,
    ) -> tuple[list[Figure], list[Axes]]:
        """A panel for each title, over as many pages as that takes."""
        wanted = columns or (len(titles) if len(titles) <= 3 else math.ceil(math.sqrt(len(titles))))
        columns = min(wanted, int(self.width / 1.35))
        width = self.width / columns
        height = 2.0 if tall else min(2.4, 0.45 + 0.45 * width)
        rows = max(1, int((MOST_HEIGHT - 0.2 - self._legend(keys)[2]) / height))
        figures, panels = [], []
        for page in paged(titles, rows * columns, columns):
            rows = math.ceil(len(page) / columns)
            figure = self.figure(rows * height + 0.2, keys)
            cells = figure.add_gridspec(rows, columns)
            for index, title in enumerate(page):
                axes = figure.add_subplot(cells[index])
                # A stated height spares matplotlib from measuring the ticks to find one.
                axes.set_title(wrapped(title, width - 0.25), y=1, size=POINTS + (width > 2))
                for axis, ticks in ((axes.xaxis, 2 + width), (axes.yaxis, 3 + 1.5 * height)):
                    axis.set_major_locator(MaxNLocator(int(ticks), steps=[1, 2, 2.5, 5, 10]))
                    axis.set_major_formatter(short_number)
                panels.append(axes)
            figure.supxlabel(x)
            if y:
                figure.supylabel(wrapped(y, rows * height))
            figures.append(figure)
        return figures, panels

    def draw_seeds(self, axes: Axes, agent: Agent, x: np.ndarray, seeds: np.ndarray) -> None:
        """The mean, with its band, or with the seeds themselves where a band would be huge."""
        line, mean = self.lines[agent], seeds.mean(0)
        if len(seeds) >= FEWEST_SEEDS_FOR_A_BAND:
            reach = t_half_width(seeds)
            self.draw_band(axes, agent, x, mean - reach, mean + reach)
        elif len(seeds) > 1:
            marker = "_" if len(x) == 1 else None
            axes.plot(x, seeds.T, color=line["color"], linewidth=0.4, alpha=0.5, marker=marker)
        self.draw(axes, agent, x, mean)

    def draw(self, axes: Axes, agent: Agent, x: np.ndarray, y: np.ndarray, **changes: Any) -> None:
        marker = "o" if np.isfinite(y).sum() <= 10 else None
        axes.plot(x, y, marker=marker, zorder=3, **(self.lines[agent] | changes))

    def draw_band(self, axes: Axes, agent: Agent, x: np.ndarray, *ends: np.ndarray) -> None:
        low, high = ends
        if len(x) == 1:
            axes.vlines(x, low, high, color=self.lines[agent]["color"], alpha=0.3, linewidth=4)
        else:
            axes.fill_between(x, low, high, color=self.lines[agent]["color"], alpha=0.16, lw=0)


_ENGINEERING = EngFormatter(sep="")


def short_number(value: float, _position: float | None = None) -> str:
    """Plain text, since the exponents of mathematical text would be under 7 points."""
    text = _ENGINEERING.format_eng(value) if abs(value) >= 1000 else f"{round(value, 12) + 0.0:g}"
    return text.replace("e-0", "e-").replace("-", "−")


def logarithmic(axes: Axes) -> None:
    axes.set_yscale("log", nonpositive="mask")
    low, high = axes.get_ylim()
    axes.yaxis.set_major_locator(LogLocator(subs=(1,) if high > 300 * low else (1, 3), numticks=7))
    axes.yaxis.set_major_formatter(short_number)
    axes.yaxis.set_minor_locator(NullLocator())
