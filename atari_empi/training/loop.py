"""The training loop: collect, update, diagnose, yield a record."""

import copy
import statistics
import time
from collections import deque
from collections.abc import Iterator
from typing import Any, NamedTuple

from atari_empi.algorithms.base import Algorithm, require_finite
from atari_empi.errors import Diverged
from atari_empi.training.batch import Batch
from atari_empi.training.estimates import estimate_bounds, estimate_holdout_gain, explained_variance
from atari_empi.training.rollout import Collector


class Record(NamedTuple):
    """One line of metrics.jsonl, and the iteration's lines of episodes.jsonl."""

    metrics: dict[str, Any]
    episodes: list[dict[str, Any]]


class _Stopwatch:
    def __init__(self) -> None:
        self._last = time.perf_counter()

    def lap(self) -> float:
        before, self._last = self._last, time.perf_counter()
        return self._last - before


class Trainer:
    def __init__(self, collector: Collector, algorithm: Algorithm, anneal_steps: int) -> None:
        self.collector = collector
        self.algorithm = algorithm
        self.network = algorithm.network
        self.iteration = 0
        self.steps = 0
        self._anneal_steps = anneal_steps
        self._previous_network = copy.deepcopy(self.network)
        self._recent_scores: deque[float] = deque(maxlen=100)
        self._games = 0
        self._elapsed = 0.0

    def run(self, steps: int) -> Iterator[Record]:
        """Train until `steps` is reached. The state is whole, and safe to save, at each yield."""
        stopwatch = _Stopwatch()
        while self.steps < steps:
            try:
                record = self._iterate(stopwatch)
            except Diverged as error:
                raise Diverged(
                    f"training diverged in iteration {self.iteration + 1}: {error}. "
                    "A smaller learning rate or loss coefficient usually cures this."
                ) from error
            yield record

    def _iterate(self, stopwatch: _Stopwatch) -> Record:
        seconds = {"time/record": stopwatch.lap()}
        batch, games, acting_seconds = self.collector.collect()
        seconds |= {"time/act": acting_seconds, "time/emulate": stopwatch.lap() - acting_seconds}

        estimates = self._judge_previous_update(batch)
        seconds["time/estimates"] = stopwatch.lap()

        update = self.algorithm.update(batch, self.steps / self._anneal_steps)
        seconds["time/update"] = stopwatch.lap()

        log_probs, context = update.log_probs, self.algorithm.context
        if log_probs is None:
            log_probs = self.network.batch_log_probs(batch.observations)
        estimates |= estimate_bounds(
            batch, log_probs, context.gamma, context.advantage_error, self.algorithm.max_kl
        )
        estimates["critic/explained_variance"] = explained_variance(batch)
        require_finite({**update.metrics, **estimates})
        seconds["time/estimates"] += stopwatch.lap()

        episodes = [{"steps": self.steps + taken, **game._asdict()} for taken, game in games]
        self._recent_scores.extend(game.score for _, game in games)
        self._games += len(games)
        self.iteration += 1
        self.steps += len(batch)
        self._elapsed += sum(seconds.values())
        metrics = {
            "iteration": self.iteration,
            "steps": self.steps,
            "score/mean100": statistics.fmean(self._recent_scores) if self._games else None,
            "score/games": self._games,
            **estimates,
            **update.metrics,
            **{phase: round(duration, 5) for phase, duration in seconds.items()},
            "time/steps_per_second": round(len(batch) / sum(seconds.values()), 1),
            "time/elapsed": round(self._elapsed, 3),
        }
        return Record(metrics, episodes)

    def _judge_previous_update(self, batch: Batch) -> dict[str, float | None]:
        """The hold-out estimates; then keep the acting policy, to judge the coming update."""
        estimates = {}
        if self.iteration:
            log_probs = self._previous_network.batch_log_probs(batch.observations)
            gamma = self.algorithm.context.gamma
            estimates = estimate_holdout_gain(batch, log_probs, gamma)
        self._previous_network.load_state_dict(self.network.state_dict())
        return estimates

    def state_dict(self) -> dict[str, Any]:
        """Everything but the envs."""
        return {
            "iteration": self.iteration,
            "steps": self.steps,
            "network": self.network.state_dict(),
            "previous_network": self._previous_network.state_dict(),
            "algorithm": self.algorithm.state_dict(),
            "generator": self.algorithm.context.generator.get_state(),
            "episode_steps": list(self.collector.episode_steps),
            "recent_scores": list(self._recent_scores),
            "games": self._games,
            "elapsed": self._elapsed,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.iteration = state["iteration"]
        self.steps = state["steps"]
        self.network.load_state_dict(state["network"])
        self._previous_network.load_state_dict(state["previous_network"])
        self.algorithm.load_state_dict(state["algorithm"])
        self.algorithm.context.generator.set_state(state["generator"])
        self.collector.episode_steps = list(state["episode_steps"])
        self._recent_scores = deque(state["recent_scores"], maxlen=100)
        self._games = state["games"]
        self._elapsed = state["elapsed"]
