"""The report's figures."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator, NullLocator

from atari_empi.algorithms import ALGORITHMS
from atari_empi.reports import curves, plotting, statistics
from atari_empi.reports.aggregate import Aggregate
from atari_empi.reports.study import Agent, Comparison, Study

Styles = dict[Agent, dict[str, Any]]

_SPARE_COLOURS = (plotting.PURPLE, plotting.ORANGE, plotting.SKY, plotting.BLACK)
_DASHES = ("-", "--", "-.", (0, (5, 1, 1, 1, 1, 1)))
# Positive values mix in white, and negative ones black.
_SHADES = (0.0, 0.45, -0.55)

_ESTIMATES = [
    ("bound/worst_case_degradation", "Worst-case degradation (estimate)", "Discounted return"),
    ("bound/kl_worst_case", "Corollary 3 at the measured KL", "Discounted return"),
    ("policy/tv", "Total variation of an update", "TV (probability)"),
    ("policy/kl", "KL divergence of an update", "KL (nats)"),
]


def agent_styles(agents: Sequence[Agent]) -> Styles:
    """An algorithm always has its colour; its variants differ in dashes and shade."""
    others = [name for name in ALGORITHMS if name not in plotting.ALGORITHM_COLOURS]
    colours = dict(zip(others, itertools.cycle(_SPARE_COLOURS))) | plotting.ALGORITHM_COLOURS
    styles = {}
    for algo, variants in itertools.groupby(agents, lambda agent: agent.algo):
        looks = zip(itertools.cycle(_DASHES), itertools.cycle(_SHADES))
        for agent, (dashes, shade) in zip(variants, looks, strict=False):
            colour = np.multiply(to_rgb(colours[algo]), 1 - abs(shade)) + max(shade, 0)
            label = plotting.literal(agent.label)
            styles[agent] = {"color": tuple(colour), "linestyle": dashes, "label": label}
    return styles


def _draw(axes: Axes, curve: curves.Curve, style: dict[str, Any], **overrides: Any) -> None:
    axes.plot(curve.x, curve.y, **(style | overrides))
    if curve.reach is not None:
        low, high = curve.y - curve.reach, curve.y + curve.reach
        axes.fill_between(curve.x, low, high, color=style["color"], alpha=0.16, linewidth=0)


def _frame_the_means(axes: Axes) -> None:
    """Two seeds' interval is so wide that it would flatten the curves, so it may run off."""
    means = np.concatenate([line.get_ydata() for line in axes.lines])
    (low, high), lowest, highest = axes.get_ylim(), np.fmin.reduce(means), np.fmax.reduce(means)
    if (room := (highest - lowest) / 3) > 0:
        axes.set_ylim(max(low, lowest - room), min(high, highest + room))


def _steps_axis(axes: Axes) -> None:
    axes.set(xlabel="Agent steps", xlim=(0, None))
    axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 2.5, 5, 10]))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))


def _title(game: str) -> str:
    return game.replace("_", " ").title()


@plotting.styled
def learning_curves(study: Study, styles: Styles, wall_clock: bool) -> Figure:
    figure, panels = plotting.panels(len(study.comparisons), columns=4)
    against = "time/elapsed" if wall_clock else "steps"
    for axes, each in zip(panels, study.comparisons, strict=True):
        drawn = {
            a: curves.learning_curve(runs, each.steps, against) for a, runs in each.runs.items()
        }
        longest = max(curve.x[-1] for curve in drawn.values())
        unit, name = (3600, "hours") if longest > 7200 else (60, "minutes")
        for agent, curve in drawn.items():
            _draw(axes, curve._replace(x=curve.x / unit) if wall_clock else curve, styles[agent])
        _frame_the_means(axes)
        axes.set(title=_title(each.game), ylabel="Score (mean of last 100 games)")
        if wall_clock:
            axes.set(xlabel=f"Training time ({name})", xlim=(0, None))
        else:
            _steps_axis(axes)
    plotting.shared_legend(figure)
    return figure


@plotting.styled
def updates(each: Comparison, styles: Styles) -> Figure:
    """EMPI against TRPO, iteration by iteration."""
    figure, panels = plotting.panels(6, columns=3)
    worst_case, corollary_3, both_gains, tv, kl, holdout = panels
    for axes, (key, title, unit) in zip((worst_case, corollary_3, tv, kl), _ESTIMATES, strict=True):
        for agent, runs in each.runs.items():
            _draw(axes, curves.metric_curve(runs, key, each.steps), styles[agent], linewidth=0.9)
        axes.set(title=title, ylabel=unit)
        # A policy that stands still has only zeros, which a logarithmic axis would hide.
        if all(np.mean(np.greater(line.get_ydata(), 0)) > 0.9 for line in axes.lines):
            axes.set_yscale("log", nonpositive="mask")
            low, high = axes.get_ylim()
            if high > 20 * low:
                axes.yaxis.set_minor_locator(NullLocator())
    for agent, runs in each.runs.items():
        dotted = styles[agent] | {"linestyle": ":", "label": None}
        at_radius = curves.metric_curve(runs, "bound/trpo_worst_case", each.steps)
        if np.isfinite(at_radius.y).any():
            _draw(corollary_3, at_radius, dotted, linewidth=0.9)
            corollary_3.set_title("Corollary 3 at the KL; dotted, at δ")
        in_sample, held_out = curves.running_gains(runs, each.steps)
        _draw(both_gains, in_sample, dotted)
        _draw(both_gains, held_out, styles[agent])
        # The first few updates' intervals would set the scale.
        later = slice(len(held_out.x) // 10, None)
        _draw(holdout, curves.Curve(*(np.asarray(part)[later] for part in held_out)), styles[agent])
    holdout.axhline(0, color=plotting.GREY, linewidth=0.8)
    both_gains.set(title="Gain: hold-out; dotted, in-sample", ylabel="Mean so far (return)")
    holdout.set(title="Hold-out gain, enlarged", ylabel="Mean so far (return)")
    for axes in panels:
        _steps_axis(axes)
    plotting.shared_legend(figure)
    return figure


@plotting.styled
def summaries(scores: Aggregate, styles: Styles) -> Figure:
    height = 1.0 + 0.3 * len(scores.scores)
    figure = Figure(figsize=(10, height), layout="constrained")
    panels = figure.subplots(1, len(scores.measures), sharey=True)
    for axes, name in zip(panels, scores.measures, strict=True):
        for row, agent in enumerate(scores.scores):
            value, low, high = scores.summary(name, agent)
            axes.hlines(row, low, high, color=styles[agent]["color"], linewidth=9, alpha=0.4)
            axes.plot(value, row, "o", color=styles[agent]["color"])
        labels = [styles[agent]["label"] for agent in scores.scores]
        axes.set_yticks(range(len(labels)), labels)
        axes.xaxis.set_major_locator(MaxNLocator(4))
        axes.set(title=name, xlabel="Human-normalised score", ylim=(len(labels) - 0.5, -0.5))
    return figure


@plotting.styled
def profiles(scores: Aggregate, styles: Styles) -> Figure:
    figure, (axes,) = plotting.panels(1, columns=1)
    everything = np.concatenate([np.concatenate(games) for games in scores.scores.values()])
    # One game far above the human score would squeeze all the rest into a corner.
    top = min(everything.max(), max(2.0, np.quantile(everything, 0.9)))
    thresholds = np.linspace(min(0, everything.min()) - 0.01, top + 0.01, 200)
    for agent, games in scores.scores.items():
        share, low, high = statistics.bootstrap(lambda s: statistics.profile(s, thresholds), games)
        axes.plot(thresholds, share, **styles[agent])
        axes.fill_between(thresholds, low, high, color=styles[agent]["color"], alpha=0.16, lw=0)
    axes.set(xlabel="Human-normalised score τ", ylabel="Share of runs above τ")
    plotting.shared_legend(figure)
    return figure
