"""Figures of human-normalised scores across games."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, SymmetricalLogLocator

from atari_empi.reports import plotting, statistics
from atari_empi.reports.agents import Agent
from atari_empi.reports.aggregate import Aggregate
from atari_empi.reports.figures import look as looks
from atari_empi.reports.figures.look import LINE_HEIGHT, MOST_HEIGHT, Look, short_number, wrapped
from atari_empi.reports.intervals import Interval
from atari_empi.reports.study import game_title

_SCORE = "Human-normalised score"


def _subject(scores: Aggregate, at_steps: bool = True) -> str:
    few = ", ".join(map(game_title, scores.games))
    games = few if len(scores.games) <= 2 else f"{len(scores.games)} games"
    return f"{games} at {short_number(float(f'{scores.steps:.3g}'))} steps" if at_steps else games


def iqm_curves(scores: Aggregate, look: Look) -> list[Figure]:
    title, keys = _subject(scores, at_steps=False), look.keys(scores.runs)
    figures, (axes,) = look.grid([title], keys, "Agent steps", "Human-normalised IQM")
    for agent in scores.runs:
        steps, (iqm, *ends) = scores.iqm_curve(agent)
        look.draw_band(axes, agent, steps, *ends)
        look.draw(axes, agent, steps, iqm)
    axes.set_xlim(left=0)
    return figures


def profiles(scores: Aggregate, look: Look) -> list[Figure]:
    keys = look.keys(scores.runs)
    figures, (axes,) = look.grid([_subject(scores)], keys, f"{_SCORE} τ", "Share of runs above τ")
    everything = np.concatenate([np.concatenate(games) for games in scores.scores.values()])
    # One game far above the human score would squeeze all the rest into a corner.
    top = min(everything.max(), max(2.0, np.quantile(everything, 0.9)))
    thresholds = np.linspace(min(0, everything.min()) - 0.01, top + 0.01, 200)
    for agent, games in scores.scores.items():
        share, *ends = statistics.bootstrap(lambda s: statistics.profile(s, thresholds), games)
        look.draw_band(axes, agent, thresholds, *ends)
        look.draw(axes, agent, thresholds, share)
    return figures


def _rows(
    look: Look, labels: Sequence[str], panels: int, spacing: float, title: str, x: str
) -> list[tuple[Figure, Sequence[int]]]:
    """Pages of panels that share a row for each label, and which labels each page has."""
    texts = [wrapped(label, 0.42 * look.width) for label in labels]
    height = LINE_HEIGHT * max(text.count("\n") for text in texts) + spacing
    title, pages = wrapped(title, 0.85 * look.width), []
    around = 0.45 + 0.15 * (title.count("\n") + (panels > 1))
    for rows in looks.paged(range(len(labels)), int((MOST_HEIGHT - around) / height)):
        figure = look.figure(around + 0.1 + height * len(rows))
        first, *others = figure.subplots(1, panels, squeeze=False)[0]
        first.set_yticks(rows, [texts[row] for row in rows])
        for axes in figure.axes:
            axes.set_ylim(rows[-1] + 0.6, rows[0] - 0.6)
            axes.xaxis.set_major_locator(MaxNLocator(3 if others else 5, steps=[1, 2, 5, 10]))
            axes.xaxis.set_major_formatter(short_number)
            axes.grid(False, axis="y")
        for axes in others:
            axes.set_yticks([])
        figure.suptitle(title)
        figure.supxlabel(x)
        pages.append((figure, rows))
    return pages


def _draw_interval(axes: Axes, row: int, interval: Interval, look: Look, agent: Agent) -> None:
    colour = look.lines[agent]["color"]
    axes.hlines(row, interval.low, interval.high, color=colour, linewidth=7, alpha=0.4)
    axes.plot(interval.value, row, "o", color=colour, clip_on=False)


def summaries(scores: Aggregate, look: Look) -> list[Figure]:
    agents = list(scores.runs)
    labels = [agent.label for agent in agents]
    pages = _rows(look, labels, len(scores.summaries), 0.2, _subject(scores), _SCORE)
    for figure, rows in pages:
        for axes, (name, intervals) in zip(figure.axes, scores.summaries.items(), strict=True):
            axes.set_title(name)
            for row in rows:
                _draw_interval(axes, row, intervals[agents[row]], look, agents[row])
    return [figure for figure, _ in pages]


def probabilities(scores: Aggregate, look: Look) -> list[Figure]:
    pairs = list(scores.improvements)
    labels = [f"{first.label} beats {second.label}" for first, second in pairs]
    pages = _rows(look, labels, 1, 0.2, _subject(scores), "Probability of improvement")
    for figure, rows in pages:
        (axes,) = figure.axes
        axes.axvline(0.5, color=plotting.GREY, linewidth=0.8)
        axes.set_xlim(0, 1)
        for row in rows:
            _draw_interval(axes, row, scores.improvements[pairs[row]], look, pairs[row][0])
    return [figure for figure, _ in pages]


def improvement_bars(scores: Aggregate, look: Look, first: Agent, second: Agent) -> list[Figure]:
    games = zip(scores.scores[first], scores.scores[second], strict=True)
    leads = np.array([ours.mean() - theirs.mean() for ours, theirs in games])
    order = np.argsort(-leads, kind="stable")
    labels = [game_title(scores.games[index]) for index in order]
    title = f"{first.label} minus {second.label}: {_subject(scores)}"
    spacing = 0.2 if len(labels) < 20 else 0.104
    pages = _rows(look, labels, 1, spacing, title, "Difference in human-normalised score")
    for figure, rows in pages:
        (axes,), shown = figure.axes, leads[order][rows]
        colours = [look.lines[first if lead > 0 else second]["color"] for lead in shown]
        axes.barh(rows, shown, color=colours)
        axes.axvline(0, color=plotting.GREY, linewidth=0.8)
        if np.abs(leads).max() > 10:
            axes.set_xscale("symlog", linthresh=1)
            axes.xaxis.set_major_locator(SymmetricalLogLocator(base=10, linthresh=1))
            axes.xaxis.set_major_formatter(short_number)
            figure.supxlabel("Difference in human-normalised score (logarithmic beyond 1)")
        axes.update_datalim([(leads.min(), 0), (leads.max(), 0)], updatey=False)
        axes.autoscale(axis="x")
    return [figure for figure, _ in pages]
