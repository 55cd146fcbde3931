"""The report's tables."""

from collections.abc import Iterator

import numpy as np

from atari_empi.analysis import curves, falls
from atari_empi.analysis.aggregate import SUMMARIES, Aggregate
from atari_empi.analysis.published import published_scores
from atari_empi.analysis.records import Run
from atari_empi.analysis.study import Agent, Comparison, Study
from atari_empi.analysis.table import Cell, Table
from atari_empi.intervals import mean_interval

_INTERVAL = ("95% low", "95% high")


def _groups(study: Study) -> Iterator[tuple[Comparison, Agent, list[Run]]]:
    for each in study.comparisons:
        for agent, runs in each.runs.items():
            yield each, agent, runs


def final_scores(study: Study) -> Table:
    rows: list[tuple[Cell, ...]] = []
    for each in study.comparisons:
        for agent, runs in each.runs.items():
            score = mean_interval([run.score_at(each.steps) for run in runs])
            rows.append((each.game, agent.label, "these runs", each.steps, len(runs), *score))
        rows += [
            (each.game, other.agent, other.source, other.steps, None, other.score, None, None)
            for other in published_scores(study.protocol, each.game, each.steps)
        ]
    return Table(("Game", "Agent", "Source", "Steps", "Seeds", "Score", *_INTERVAL), rows)


def every_run(study: Study) -> Table:
    rows = [
        (
            each.game,
            agent.label,
            run.config.seed,
            run.score_at(each.steps),
            len(run.scores_until(each.steps)),
            run.steps,
            run.name,
        )
        for each, agent, runs in _groups(study)
        for run in runs
    ]
    return Table(("Game", "Agent", "Seed", "Score", "Games played", "Run's length", "Run"), rows)


def summaries(scores: Aggregate) -> Table:
    rows = [
        (name, agent.label, *scores.summary(name, agent))
        for name in SUMMARIES
        for agent in scores.scores
    ]
    return Table(("Statistic", "Agent", "Value", *_INTERVAL), rows)


def improvements(scores: Aggregate) -> Table:
    rows = [(a.label, b.label, *chance) for (a, b), chance in scores.improvements().items()]
    return Table(("Agent", "Beats", "Probability", *_INTERVAL), rows)


def updates(study: Study) -> Table:
    keys = ("policy/tv", "policy/kl", "bound/worst_case_degradation", "bound/kl_worst_case")
    rows: list[tuple[Cell, ...]] = []
    for each, agent, runs in _groups(study):
        means = [curves.by_iteration(runs, key, each.steps).mean() for key in keys]
        in_sample, held_out = curves.running_gains(runs, each.steps)
        fitted, gain, reach = (
            np.append(np.nan, part)[-1]
            for part in (in_sample.y, held_out.y, np.array(held_out.reach))
        )
        batch = runs[0].config.batch_size
        rows.append(
            (each.game, agent.label, batch, *means, fitted, gain, gain - reach, gain + reach)
        )
    estimates = ("TV", "KL", "Worst case", "Corollary 3", "In-sample gain", "Hold-out gain")
    return Table(("Game", "Agent", "Batch", *estimates, *_INTERVAL), rows)


def real_falls(study: Study) -> Table:
    rows = []
    for each, agent, runs in _groups(study):
        scores = [run.scores_until(each.steps) for run in runs]
        found = [falls.falls(games) for games in scores]
        comparisons = sum(one.comparisons for one in found)
        sizes = np.concatenate([one.sizes for one in found])
        rows.append(
            (
                each.game,
                agent.label,
                comparisons,
                len(sizes),
                comparisons * falls.FALSE_ALARM_RATE,
                sizes.mean() if len(sizes) else None,
                sizes.max() if len(sizes) else None,
                np.fmax.reduce([falls.largest_drawdown(games) for games in scores]),
            )
        )
    counts = ("Comparisons", "Falls", "By chance", "Mean fall", "Largest fall", "Largest drawdown")
    return Table(("Game", "Agent", *counts), rows)
