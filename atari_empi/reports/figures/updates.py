"""Figures of what the updates could have lost, and of what they did."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from atari_empi.reports import audits, curves, plotting
from atari_empi.reports.figures.by_game import logarithmic_if_positive
from atari_empi.reports.figures.look import Look, logarithmic
from atari_empi.reports.history import Run
from atari_empi.reports.study import Comparison, Study, game_title

_RUNG_LINES: dict[str, dict[str, Any]] = {
    audits.PAPER: {"color": plotting.GREY, "linestyle": "-."},
    audits.HELLINGER: {"color": plotting.PURPLE, "linestyle": "--"},
    audits.HEADLINE: {"color": plotting.ORANGE, "linestyle": "-"},
}
_AUDIT_DOTS: dict[str, dict[str, Any]] = {
    "Audited loss": {"marker": "v", "color": plotting.BLACK},
    "Audited gain": {"marker": "^", "color": plotting.SKY},
}
_LADDER_BINS = 25

_ESTIMATES = {
    audits.PAPER: "The paper's worst case (return)",
    "bound/kl_worst_case": "Corollary 3 at the KL; dotted, at δ",
    "policy/tv": "Total variation",
    "policy/kl": "KL divergence (nats)",
}


def _draw_rung(axes: Axes, runs: list[tuple[Run, int]], key: str) -> None:
    edges = np.linspace(0, max(end for _, end in runs), _LADDER_BINS + 1)[1:-1]
    pieces = [
        np.split(run.until(key, end), run.until("steps", end).searchsorted(edges, "right"))
        for run, end in runs
    ]
    bins = [
        values[np.isfinite(values)] for values in map(np.concatenate, zip(*pieces, strict=True))
    ]
    filled = [index for index, values in enumerate(bins) if len(values)]
    x = edges[0] * (np.array(filled) + 0.5)
    quantiles = [np.quantile(bins[index], (0.25, 0.5, 0.75)) for index in filled]
    low, median, high = np.reshape(quantiles, (-1, 3)).T
    axes.plot(x, median, marker="." if len(x) == 1 else None, **_RUNG_LINES[key], zorder=3)
    # A band that reaches zero would run off a logarithmic axis.
    low = np.where(low > 0, low, median)
    axes.fill_between(x, low, high, median > 0, color=_RUNG_LINES[key]["color"], alpha=0.2, lw=0)


def ladder(study: Study, look: Look) -> list[Figure]:
    """A panel for each agent, over all its games and seeds."""
    runs = {
        agent: [(run, each.steps) for each in study.comparisons for run in each.runs.get(agent, [])]
        for agent in study.agents
    }
    every = [run for pairs in runs.values() for run, _ in pairs]
    rungs = [key for key in _RUNG_LINES if any(run.logs(key) for run in every)]
    dots = _AUDIT_DOTS if any(run.logs("audit/gain") for run in every) else {}
    keys = [Line2D([], [], label=audits.RUNGS[key], **_RUNG_LINES[key]) for key in rungs]
    keys += [Line2D([], [], label=name, linestyle="", **dot) for name, dot in dots.items()]
    games = {a: list(dict.fromkeys(run.game for run, _ in pairs)) for a, pairs in runs.items()}
    titles = [
        f"{agent.label}: {f'{len(own)} games' if own[1:] else game_title(own[0])}"
        for agent, own in games.items()
    ]
    figures, panels = look.grid(titles, keys, "Agent steps", "Discounted return", tall=True)
    for axes, pairs in zip(panels, runs.values(), strict=True):
        for key in rungs:
            _draw_rung(axes, pairs, key)
        audited = audits.audited_updates(pairs)
        size = np.clip(20 / np.sqrt(len(audited) + 1), 0.7, 2.5)
        for dot, sign in zip(dots.values(), (-1, 1), strict=False):
            shown = audited[sign * audited["gain"] > 0]
            axes.plot(shown["steps"], shown["gain"].abs(), ls="", ms=size, mew=0, **dot)
        axes.set_xlim(left=0)
    lowest = min(axes.dataLim.minposy for axes in panels)
    if lowest <= (highest := max(axes.dataLim.ymax for axes in panels)):
        for axes in panels:
            axes.set_ylim(lowest / 2, 2 * highest)
            logarithmic(axes)
    return figures


def on_one_game(each: Comparison, look: Look) -> list[Figure]:
    """The paper's estimates and the gains, as means over seeds."""
    titles = [
        *_ESTIMATES.values(),
        "Mean gain so far; dotted, in-sample",
        "Hold-out gain, enlarged",
    ]
    x = f"Agent steps on {game_title(each.game)}"
    figures, panels = look.grid(titles, look.keys(each.runs), x, "", columns=2)
    *estimates, both_gains, holdout = panels
    for agent, runs in each.runs.items():
        for axes, key in zip(estimates, _ESTIMATES, strict=True):
            steps, seeds = curves.binned(runs, key, each.steps)
            look.draw(axes, agent, steps, seeds.mean(0), linewidth=0.7)
        steps, at_radius = curves.binned(runs, "bound/trpo_worst_case", each.steps)
        look.draw(estimates[1], agent, steps, at_radius.mean(0), linewidth=0.7, linestyle=":")
        in_sample, held_out = curves.running_gains(runs, each.steps)
        look.draw(both_gains, agent, in_sample.x, in_sample.y, linestyle=":")
        # The first few updates' intervals would set the scale.
        for axes, first in ((both_gains, 0), (holdout, len(held_out.x) // 10)):
            steps, gain, reach = (np.asarray(part)[first:] for part in held_out)
            look.draw(axes, agent, steps, gain)
            look.draw_band(axes, agent, steps, gain - reach, gain + reach)
    holdout.axhline(0, color=plotting.GREY, linewidth=0.8)
    for axes in estimates:
        logarithmic_if_positive(axes)
    for axes in panels:
        axes.set_xlim(left=0)
    return figures
