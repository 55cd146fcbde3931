"""The report's tables of what the updates could have lost, and of what they did lose."""

import numpy as np

from atari_empi.analysis import curves, falls
from atari_empi.analysis.published import has_human_score, random_score
from atari_empi.analysis.study import Study
from atari_empi.analysis.table import INTERVAL, Cell, Table

_WORST_CASE = "bound/worst_case_degradation"


def updates(study: Study) -> Table:
    keys = ("policy/tv", "policy/kl", _WORST_CASE, "bound/kl_worst_case")
    rows: list[tuple[Cell, ...]] = []
    for each, agent, runs in study.groups():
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
    return Table(("Game", "Agent", "Batch", *estimates, *INTERVAL), rows)


def real_falls(study: Study) -> Table:
    rows = []
    for each, agent, runs in study.groups():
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


def holdout_losses(study: Study) -> Table:
    rows: list[tuple[Cell, ...]] = []
    for each, agent, runs in study.groups():
        # A record's hold-out gain describes the update before it.
        allowed = curves.by_iteration(runs, _WORST_CASE, each.steps)[:, :-1]
        lost = -curves.by_iteration(runs, "bound/holdout_gain", each.steps)[:, 1:]
        if lost.size:
            sizes = (allowed.mean(), lost.clip(min=0).mean(), lost.max(initial=0))
            rows.append((each.game, agent.label, lost.size, *sizes, int((lost > allowed).sum())))
    losses = ("Mean worst case", "Mean loss", "Largest loss", "Losses past the worst case")
    return Table(("Game", "Agent", "Updates", *losses), rows)


def for_the_gain(study: Study) -> Table:
    rows: list[tuple[Cell, ...]] = []
    for each, agent, runs in study.groups():
        if not has_human_score(each.game):
            continue
        gain = np.mean([run.score_at(each.steps) for run in runs]) - random_score(each.game)
        worst_case = curves.by_iteration(runs, _WORST_CASE, each.steps).sum(1).mean()
        drawdown = np.mean([falls.largest_drawdown(run.scores_until(each.steps)) for run in runs])
        costs = (cost / gain if gain > 0 else None for cost in (worst_case, drawdown))
        rows.append((each.game, agent.label, gain, *costs))
    return Table(("Game", "Agent", "Gain", "Worst cases per point", "Drawdown per point"), rows)
