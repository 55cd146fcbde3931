"""The report's tables of what the updates could have lost, and of what they did lose."""

import numpy as np

from atari_empi.reports import curves, falls
from atari_empi.reports.intervals import t_factor
from atari_empi.reports.published import has_human_score, random_score
from atari_empi.reports.study import Study
from atari_empi.reports.table import INTERVAL, Cell, Table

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
        allowed = curves.by_measured_update(runs, _WORST_CASE, each.steps)
        gains = curves.by_measured_update(runs, "bound/holdout_gain", each.steps)
        errors = curves.by_measured_update(runs, "bound/holdout_gain_se", each.steps)
        if not gains.size:
            continue
        lost, envs = np.abs(gains.clip(max=0)), runs[0].config.envs
        by_noise = errors.mean() / np.sqrt(2 * np.pi)
        past = int((lost - t_factor(envs - 1) * errors > allowed).sum()) if envs > 1 else None
        sizes = (np.median(allowed), lost.mean(), by_noise, lost.max())
        rows.append((each.game, agent.label, lost.size, *sizes, past))
    losses = ("Median worst case", "Mean loss", "By noise", "Largest loss", "Past the worst case")
    return Table(("Game", "Agent", "Updates", *losses), rows)


def for_the_gain(study: Study) -> Table:
    rows: list[tuple[Cell, ...]] = []
    for each, agent, runs in study.groups():
        for run in runs if has_human_score(each.game) else []:
            gain = run.score_at(each.steps) - random_score(each.game)
            worst_cases = run.until(_WORST_CASE, each.steps)
            drawdown = falls.largest_drawdown(run.scores_until(each.steps))
            costs = (worst_cases.mean(), np.median(worst_cases), drawdown)
            per_point = (cost / gain if gain > 0 else None for cost in costs)
            rows.append((each.game, agent.label, run.config.seed, gain, *per_point))
    names = (f"{cost} per point" for cost in ("Mean worst case", "Median worst case", "Drawdown"))
    return Table(("Game", "Agent", "Seed", "Gain", *names), rows)
