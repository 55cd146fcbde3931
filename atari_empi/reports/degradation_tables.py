"""The report's tables of what the updates could have lost, and of what they did lose."""

import numpy as np

from atari_empi.reports import curves, falls
from atari_empi.reports.audits import PAPER
from atari_empi.reports.intervals import t_factor
from atari_empi.reports.study import Study, game_title
from atari_empi.reports.table import INTERVAL, Cell, Table


def updates(study: Study) -> Table:
    keys = ("policy/tv", "policy/kl", PAPER, "bound/kl_worst_case")
    rows: list[tuple[Cell, ...]] = []
    for each, agent, runs in study.groups():
        means = [curves.by_iteration(runs, key, each.steps).mean() for key in keys]
        in_sample, held_out = curves.running_gains(runs, each.steps)
        fitted, gain, reach = (
            part[-1] if len(part) else np.nan
            for part in (in_sample.y, held_out.y, np.array(held_out.reach))
        )
        batch = runs[0].own_config.batch_size
        gains = (fitted, gain, gain - reach, gain + reach)
        rows.append((game_title(each.game), agent.label, each.steps, batch, *means, *gains))
    estimates = ("TV", "KL", "Worst case", "Corollary 3", "In-sample gain", "Hold-out gain")
    caption = (
        "Means over updates and seeds; all but TV and KL are in discounted training return. The "
        "in-sample gain flatters. The hold-out gain is measured on the next batch, and its "
        "interval is that measurement's own error."
    )
    return Table(("Game", "Agent", "Steps", "Batch", *estimates, *INTERVAL), rows, caption, keys=2)


def real_falls(study: Study) -> Table:
    rows = []
    for each, agent, runs in study.groups():
        if runs[0].at_points:
            continue
        scores = [run.scores_until(each.steps) for run in runs]
        found = [falls.falls(games) for games in scores]
        comparisons = sum(one.comparisons for one in found)
        sizes = np.concatenate([one.sizes for one in found])
        rows.append(
            (
                game_title(each.game),
                agent.label,
                each.steps,
                comparisons,
                len(sizes),
                comparisons * falls.FALSE_ALARM_RATE,
                sizes.mean() if len(sizes) else None,
                sizes.max() if len(sizes) else None,
                float(np.fmax.reduce([falls.largest_drawdown(games) for games in scores])),
            )
        )
    counts = ("Comparisons", "Falls", "By chance", "Mean fall", "Largest fall", "Largest drawdown")
    caption = (
        f"Falls in score from one block of {falls.BLOCK} games to the next, beyond the noise "
        f"(Welch's one-sided test at {falls.FALSE_ALARM_RATE:.1%}). A policy that never changed "
        "would show the number under By chance. The drawdown is the furthest that any seed's "
        "last-100 mean sank below its best, noise included."
    )
    return Table(("Game", "Agent", "Steps", *counts), rows, caption, keys=2)


def holdout_losses(study: Study) -> Table:
    rows: list[tuple[Cell, ...]] = []
    for each, agent, runs in study.groups():
        allowed = curves.by_measured_update(runs, PAPER, each.steps)
        gains = curves.by_measured_update(runs, "bound/holdout_gain", each.steps)
        errors = curves.by_measured_update(runs, "bound/holdout_gain_se", each.steps)
        if not gains.size:
            continue
        lost, envs = np.abs(gains.clip(max=0)), runs[0].own_config.envs
        by_noise = errors.mean() / np.sqrt(2 * np.pi)
        past = int((lost - t_factor(envs - 1) * errors > allowed).sum()) if envs > 1 else None
        sizes = (np.median(allowed), lost.mean(), by_noise, lost.max())
        rows.append((game_title(each.game), agent.label, each.steps, lost.size, *sizes, past))
    losses = ("Median worst case", "Mean loss", "By noise", "Largest loss", "Past the worst case")
    caption = (
        "The paper's worst case beside the loss that the next batch showed; a gain counts as no "
        "loss. One hold-out is mostly noise, so these losses cannot rank agents: updates worth "
        "nothing would show about the mean under By noise. A loss is past the worst case if its "
        "whole 95% interval is."
    )
    return Table(("Game", "Agent", "Steps", "Updates", *losses), rows, caption, keys=2)
