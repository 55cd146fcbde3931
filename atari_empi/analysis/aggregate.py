"""A study's human-normalised scores across games."""

from dataclasses import dataclass

import numpy as np

from atari_empi.analysis import statistics
from atari_empi.analysis.published import human_normalised
from atari_empi.analysis.study import Agent, Study
from atari_empi.intervals import Interval

SUMMARIES = {
    "IQM": statistics.interquartile_mean,
    "Median": statistics.median,
    "Mean": statistics.mean,
}


@dataclass(frozen=True)
class Aggregate:
    games: list[str]
    steps: int
    scores: dict[Agent, list[np.ndarray]]
    """For each game, one normalised score for each seed."""

    def summary(self, name: str, agent: Agent) -> Interval:
        return Interval(*statistics.bootstrap(SUMMARIES[name], self.scores[agent]))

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
    complete = [each for each in study.comparisons if len(each.runs) == len(study.agents)]
    steps = min((each.steps for each in complete), default=0)
    by_game = {}
    for each in complete:
        raw = [np.array([run.score_at(steps) for run in each.runs[a]]) for a in study.agents]
        normalised = [human_normalised(each.game, scores) for scores in raw]
        usable = [
            scores for scores in normalised if scores is not None and np.isfinite(scores).all()
        ]
        if len(usable) == len(raw):
            by_game[each.game] = usable
    if not by_game:
        return None
    by_agent = zip(study.agents, map(list, zip(*by_game.values(), strict=True)), strict=True)
    return Aggregate(list(by_game), steps, dict(by_agent))
