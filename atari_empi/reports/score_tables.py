"""The report's tables of scores. `scored_by` says which games a score is the mean of."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from atari_empi.reports import curves
from atari_empi.reports.aggregate import Aggregate
from atari_empi.reports.history import NEAR, WINDOW, Run
from atari_empi.reports.intervals import mean_interval
from atari_empi.reports.published import CAVEAT, published_scores
from atari_empi.reports.study import Study, game_title
from atari_empi.reports.table import INTERVAL, Cell, Score, Table

_CAPPED = "Capped is the share of those games that ran to the frame limit."


def _over_seeds(runs: Sequence[Run], steps: int) -> tuple[pd.Series, float]:
    """Each seed's score, and the percentage of their games that were capped."""
    scores = pd.Series([run.score_at(steps) for run in runs])
    return scores, float(np.mean([run.capped_percent(steps) for run in runs]))


def results(study: Study, scored_by: str) -> Table:
    """Games down and agents across."""
    agents = [a for a in study.agents if any(a in each.runs for each in study.comparisons)]
    rows: list[tuple[Cell, ...]] = []
    for each in study.comparisons:
        seeds = {agent: _over_seeds(runs, each.steps) for agent, runs in each.runs.items()}
        best = max(scores.mean() for scores, _ in seeds.values()) if len(seeds) > 1 else None
        cells = {
            agent: Score(scores.mean(), scores.sem(), capped, scores.mean() == best)
            for agent, (scores, capped) in seeds.items()
        }
        rows.append((game_title(each.game), each.steps, *map(cells.get, agents)))
    counts = sorted({len(runs) for _, _, runs in study.groups()})
    seed_count = f"{counts[0]} to {counts[-1]}" if counts[1:] else counts[0]
    caption = (
        f"Scores over {scored_by}: mean ± standard error over {seed_count} seed(s), the highest in "
        "bold."
    )
    return Table(("Game", "Steps", *(agent.label for agent in agents)), rows, caption, digits=4)


def _score_row(runs: Sequence[Run], steps: int) -> tuple[Cell, ...]:
    scores, capped = _over_seeds(runs, steps)
    return steps, len(runs), *mean_interval(scores), capped


_SCORE_COLUMNS = ("Steps", "Seeds", "Score", *INTERVAL, "Capped %")


def final_scores(study: Study, scored_by: str) -> Table:
    rows: list[tuple[Cell, ...]] = []
    for each in study.comparisons:
        game = game_title(each.game)
        for agent, runs in each.runs.items():
            rows.append((game, agent.label, "these runs", *_score_row(runs, each.steps)))
        rows += [
            (game, other.agent, other.source, other.steps, None, other.score, None, None, None)
            for other in published_scores(study.protocol, each.game)
            if other.is_near(each.steps)
        ]
    caption = (
        f"Scores over {scored_by}, with Student's 95% interval over seeds, and published training "
        f"scores at a like budget. {_CAPPED}"
    )
    return Table(("Game", "Agent", "Source", *_SCORE_COLUMNS), rows, caption, keys=2, digits=4)


def at_their_own_ends(study: Study, scored_by: str) -> Table:
    rows = []
    for each in study.comparisons:
        for agent, runs in (each.behind | each.runs).items():
            end = min(run.steps for run in runs)
            if abs(end / each.steps - 1) > NEAR:
                rows.append((game_title(each.game), agent.label, *_score_row(runs, end)))
    caption = (
        f"Agents that are longer or shorter than the comparison, over {scored_by} at their own "
        f"ends. {_CAPPED}"
    )
    return Table(("Game", "Agent", *_SCORE_COLUMNS), rows, caption, keys=2, digits=4)


def other_budgets(study: Study) -> Table:
    rows = [
        (game_title(each.game), other.agent, other.source, other.steps, other.score)
        for each in study.comparisons
        for other in published_scores(study.protocol, each.game)
        if other.is_final and not other.is_near(each.steps)
    ]
    caption = f"Published final scores, at other budgets than these runs had. {CAVEAT}"
    return Table(("Game", "Agent", "Source", "Steps", "Score"), rows, caption, keys=2, digits=4)


def every_run(study: Study, scored_by: str) -> Table:
    rows = [
        (
            game_title(each.game),
            agent.label,
            "" if run.seed is None else str(run.seed),
            each.steps,
            run.score_at(each.steps),
            run.capped_percent(each.steps),
            run.games_behind(each.steps) if run.at_points else len(run.scores_until(each.steps)),
            run.steps,
            run.name,
            run.code,
            ", ".join(run.precisions),
        )
        for each, agent, runs in study.groups()
        for run in runs
    ]
    about_the_run = ("Games played", "Run's length", "Run", "Code", "Precision")
    header = ("Game", "Agent", "Seed", "Steps", "Score", "Capped %", *about_the_run)
    return Table(header, rows, f"Each seed's score over {scored_by}. {_CAPPED}", keys=3, digits=4)


def time_to_target(study: Study, targets: Mapping[str, float]) -> Table:
    rows: list[tuple[Cell, ...]] = []
    for each in study.comparisons:
        lowest = min(_over_seeds(runs, each.steps)[0].mean() for runs in each.runs.values())
        target = targets.get(each.game, lowest)
        for agent, runs in each.runs.items():
            steps = np.array([curves.steps_to_reach(run, target) for run in runs])
            reached = np.isfinite(steps)
            seconds = [run.seconds_at(taken) for run, taken in zip(runs, steps, strict=True)]
            medians = np.median([steps, np.where(reached, seconds, np.inf) / 60], axis=1)
            given = (min(run.steps for run in runs), target, len(runs), int(reached.sum()))
            taken = (median if np.isfinite(median) else None for median in medians)
            rows.append((game_title(each.game), agent.label, *given, *taken))
    caption = (
        "The steps and minutes until the score first reached the target, as medians over seeds; "
        "blank unless most seeds reached it in their run. A training score counts only from a "
        f"run's {WINDOW}th game, or its last. The default target is the game's lowest mean score. "
        "Minutes compare only on like hardware."
    )
    columns = ("Target", "Seeds", "Reached", "Steps taken", "Minutes taken")
    return Table(("Game", "Agent", "Steps", *columns), rows, caption, keys=2, digits=4)


def summaries(scores: Aggregate, scored_by: str) -> Table:
    capped = {agent: scores.capped_percent(agent) for agent in scores.runs}
    rows = [
        (name, agent.label, scores.steps, *interval, capped[agent])
        for name, intervals in scores.summaries.items()
        for agent, interval in intervals.items()
    ]
    caption = (
        f"Human-normalised scores in {len(scores.games)} game(s), over {scored_by}, with 95% "
        f"stratified bootstrap intervals. {_CAPPED}"
    )
    header = ("Statistic", "Agent", "Steps", "Value", *INTERVAL, "Capped %")
    return Table(header, rows, caption, keys=2)


def improvements(scores: Aggregate) -> Table:
    rows = [(a.label, b.label, scores.steps, *p) for (a, b), p in scores.improvements.items()]
    caption = (
        f"The chance that a run of one agent beats a run of another on one of {len(scores.games)} "
        "game(s), with its 95% stratified bootstrap interval."
    )
    return Table(("Agent", "Beats", "Steps", "Probability", *INTERVAL), rows, caption, keys=2)
