"""A study's human-normalised scores across games."""

import functools
import itertools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from atari_empi.reports import curves, statistics
from atari_empi.reports.agents import Agent
from atari_empi.reports.history import Run
from atari_empi.reports.intervals import Interval
from atari_empi.reports.published import has_human_score, human_normalised
from atari_empi.reports.study import Comparison, Study

_CURVE_POINTS = 20


@dataclass(frozen=True)
class Aggregate:
    games: list[str]
    steps: int
    runs: dict[Agent, list[list[Run]]]
    """For each game, the agent's seeds."""

    @functools.cached_property
    def scores(self) -> dict[Agent, list[np.ndarray]]:
        """For each game, one normalised score for each seed."""
        return {agent: self._normalised(agent, self.steps) for agent in self.runs}

    @functools.cached_property
    def summaries(self) -> dict[str, dict[Agent, Interval]]:
        return {
            name: {a: Interval(*statistics.bootstrap(measure, s)) for a, s in self.scores.items()}
            for name, measure in self._measures.items()
        }

    @functools.cached_property
    def improvements(self) -> dict[tuple[Agent, Agent], Interval]:
        """How likely each agent is to beat each later one."""
        chance = statistics.probability_of_improvement
        return {
            (a, b): Interval(*statistics.bootstrap(chance, self.scores[a], self.scores[b]))
            for a, b in itertools.combinations(self.scores, 2)
        }

    def capped_percent(self, agent: Agent) -> float:
        """The mean over games; NaN if a log does not say."""
        games = [[run.capped_percent(self.steps) for run in runs] for runs in self.runs[agent]]
        return float(np.mean([*map(np.mean, games)]))

    def iqm_curve(self, agent: Agent) -> tuple[np.ndarray, np.ndarray]:
        """Steps; and the IQM with its interval's ends, wherever every run has a score."""
        steps = curves.steps_to_draw(
            [*itertools.chain(*self.runs[agent])], self.steps, _CURVE_POINTS
        )
        games = self._normalised(agent, steps)
        known = np.flatnonzero(np.isfinite(np.concatenate(games)).all(0))
        iqm = self._measures["IQM"]
        points = [statistics.bootstrap(iqm, [game[:, i] for game in games]) for i in known]
        return steps[known], np.reshape(points, (-1, 3)).T

    @property
    def _measures(self) -> dict[str, Callable[[statistics.Scores], np.ndarray]]:
        # One count for all agents, or one that lost a run could be trimmed less.
        seeds = max(len(runs) for games in self.runs.values() for runs in games)
        return {
            "IQM": functools.partial(statistics.interquartile_mean, seeds=seeds),
            "Median": statistics.median,
            "Mean": statistics.mean,
        }

    def _normalised(self, agent: Agent, steps: int | np.ndarray) -> list[np.ndarray]:
        return [
            human_normalised(game, [run.scores_at(steps) for run in runs])
            for game, runs in zip(self.games, self.runs[agent], strict=True)
        ]


def aggregate(study: Study) -> Aggregate | None:
    """Over the games of the agent that has the most, for each agent that has them all.

    An agent that lacks a game is left out, and not the game: that would change the others' figures.
    For the same reason, games with no finished run count only while no game has one.
    """
    known = [each for each in study.comparisons if has_human_score(each.game)]
    settled = [each for each in known if not each.provisional] or known
    games = max(([e for e in settled if agent in e.runs] for agent in study.agents), key=len)
    steps = min((each.steps for each in games), default=0)

    complete = [agent for agent in study.agents if all(agent in each.runs for each in games)]

    def scored(each: Comparison) -> bool:
        return not any(np.isnan(run.score_at(steps)) for a in complete for run in each.runs[a])

    # By so early a step, a slow game may not have ended once.
    games = [*filter(scored, games)]
    runs = {agent: [each.runs[agent] for each in games] for agent in complete}
    return Aggregate([each.game for each in games], steps, runs) if games else None
