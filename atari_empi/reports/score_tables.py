"""The report's tables of scores."""

from atari_empi.reports.aggregate import Aggregate
from atari_empi.reports.intervals import mean_interval
from atari_empi.reports.published import published_scores
from atari_empi.reports.study import Study
from atari_empi.reports.table import INTERVAL, Cell, Table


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
    return Table(("Game", "Agent", "Source", "Steps", "Seeds", "Score", *INTERVAL), rows)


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
            ", ".join(run.precisions),
        )
        for each, agent, runs in study.groups()
        for run in runs
    ]
    about_the_run = ("Games played", "Run's length", "Run", "Precision")
    return Table(("Game", "Agent", "Seed", "Score", *about_the_run), rows)


def summaries(scores: Aggregate) -> Table:
    rows = [
        (name, agent.label, *scores.summary(name, agent))
        for name in scores.measures
        for agent in scores.scores
    ]
    return Table(("Statistic", "Agent", "Value", *INTERVAL), rows)


def improvements(scores: Aggregate) -> Table:
    rows = [(a.label, b.label, *chance) for (a, b), chance in scores.improvements().items()]
    return Table(("Agent", "Beats", "Probability", *INTERVAL), rows)
