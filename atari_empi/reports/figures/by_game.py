"""Figures with a panel for each game."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from atari_empi.reports import curves, plotting
from atari_empi.reports.figures.look import Look, logarithmic
from atari_empi.reports.study import Study, game_title


def _grid(study: Study, look: Look, x: str, y: str) -> tuple[list[Figure], list[Axes]]:
    keys = look.keys(study.agents)
    if any(each.behind for each in study.comparisons):
        keys.append(Line2D([], [], color=plotting.GREY, linestyle=":", label="Not counted"))
    return look.grid([game_title(each.game) for each in study.comparisons], keys, x, y)


def learning_curves(
    study: Study, look: Look, window: int, end: int | None, wall_clock: bool
) -> list[Figure]:
    unit, x = 1, "Agent steps"
    if wall_clock:
        longest = max(run.seconds_at(run.steps) for *_, runs in study.groups() for run in runs)
        unit, x = (3600, "Hours of training") if longest > 7200 else (60, "Minutes of training")
    figures, panels = _grid(study, look, x, "Score")
    for axes, each in zip(panels, study.comparisons, strict=True):
        for agent, runs in each.runs.items():
            clock, seeds = curves.seed_curves(runs, end, window, wall_clock)
            look.draw_seeds(axes, agent, clock / unit, seeds)
        for agent, runs in each.behind.items():
            for run in runs:
                clock, (seed,) = curves.seed_curves([run], end, window, wall_clock)
                look.draw(axes, agent, clock / unit, seed, linestyle=":", linewidth=0.8)
        axes.set_xlim(left=0)
    return figures


def logarithmic_if_positive(axes: Axes) -> None:
    """A policy that stands still has only zeros, which a logarithmic axis would hide."""
    drawn = [values for line in axes.lines if len(values := np.asarray(line.get_ydata()))]
    if drawn and all(np.mean(y > 0) > 0.9 and y.min() >= 0 for y in drawn):
        positive = np.concatenate([y[y > 0] for y in drawn])
        if positive.max() > 20 * positive.min():
            logarithmic(axes)


def metric(study: Study, look: Look, key: str, name: str) -> list[Figure]:
    figures, panels = _grid(study, look, "Agent steps", name)
    points = curves.MAX_POINTS if len(panels) == 1 else curves.MAX_POINTS // 4
    for axes, each in zip(panels, study.comparisons, strict=True):
        for agent, runs in each.runs.items():
            look.draw_seeds(axes, agent, *curves.binned(runs, key, each.steps, points))
        axes.set_xlim(left=0)
        if key.startswith(("bound/", "policy/kl", "policy/tv")):
            logarithmic_if_positive(axes)
    return figures
