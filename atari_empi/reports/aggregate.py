"""A study's human-normalised scores across games."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from atari_empi.reports import statistics
from atari_empi.reports.intervals import Interval
from atari_empi.reports.published import has_human_score, human_normalised
from atari_empi.reports.study import Agent, Comparison, Study


@dataclass(frozen=True)
class Aggregate:
    games: list[str]
    steps: int
    scores: dict[Agent, list[np.ndarray]]
    """For each game, one normalised score for each seed."""

    @property
    def measures(self) -> dict[str, Callable[[statistics.Scores], np.ndarray]]:
        # One count for all agents, or one that lost a run could be trimmed less.
        seeds = max(len(game) for games in self.scores.values() for game in games)
        return {
            "IQM": functools.partial(statistics.interquartile_mean, seeds=seeds),
            "Median": statistics.median,
            "Mean": statistics.mean,
        }

    def summary(self, name: str, agent: Agent) -> Interval:
        return Interval(*statistics.bootstrap(self.measures[name], self.scores[agent]))

    def improvements(self) -> dict[tuple[Agent, Agent], Interval]:
        """How likely each EMPI agent is to beat each of the others."""
        return {
            (empi, other): Interval(
                *statistics.bootstrap(statistics.probability_of_improvement, ours, theirs)
            )
            for empi, ours in self.scores.items()
            for other, theirs in self.scores.items()
            if empi.algo == "empi" != other.algo
        }


def aggregate(study: Study) -> Aggregate | None:
    """Over the games that have a human score and every agent, at the step that they all reached."""
    complete = [
        each
        for each in study.comparisons
        if len(each.runs) == len(study.agents) and has_human_score(each.game)
    ]
    steps = min((each.steps for each in complete), default=0)

    def scores(each: Comparison, agent: Agent) -> np.ndarray:
        return human_normalised(each.game, [run.score_at(steps) for run in each.runs[agent]])

    # By so early a step, a slow game may not have ended once.
    scored = [e for e in complete if all(np.isfinite(scores(e, agent)).all() for agent in e.runs)]
    by_agent = {agent: [scores(each, agent) for each in scored] for agent in study.agents}
    return Aggregate([each.game for each in scored], steps, by_agent) if scored else None
