"""The training loop: collect, update, estimate, yield a record."""

import copy
import math
import statistics
import time
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from atari_empi.algorithms.base import Algorithm, require_finite
from atari_empi.errors import Diverged, UserError
from atari_empi.training.estimates import standard_estimators
from atari_empi.training.estimator import Estimates, Estimator, Iteration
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
    def __init__(
        self,
        collector: Collector,
        algorithm: Algorithm,
        anneal_steps: int,
        estimators: Mapping[str, Estimator] | None = None,
    ) -> None:
        """`estimators` run after the standard ones. Their names key their saved state."""
        self.collector = collector
        self.algorithm = algorithm
        self.network = algorithm.network
        self.iteration = 0
        self.steps = 0
        self._anneal_steps = anneal_steps
        self._estimators = {**standard_estimators(), **(estimators or {})}
        self._previous_network, self._spare_network = (
            copy.deepcopy(self.network) for _ in range(2)
        )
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
        estimates = [
            each.before_batch(self._previous_network, self.network, self.steps)
            for each in self._estimators.values()
            if self.iteration
        ]
        old_network = self._spare_network
        old_network.load_state_dict(self.network.state_dict())
        seconds["time/estimates"] = stopwatch.lap()

        batch, games, acting_seconds = self.collector.collect()
        seconds |= {"time/act": acting_seconds, "time/emulate": stopwatch.lap() - acting_seconds}

        update = self.algorithm.update(batch, self.steps / self._anneal_steps)
        require_finite(update.metrics)
        seconds["time/update"] = stopwatch.lap()

        new = update.log_probs
        if new is None:
            new = self.network.batch_log_probs(self.network.indexed(batch.observations))
        previous = self._previous_network if self.iteration else None
        seen = Iteration(batch, self.algorithm, new, self.network, old_network, previous)
        due = [each for each in self._estimators.values() if (self.iteration + 1) % each.every == 0]
        estimates += [each.estimate(seen) for each in due]
        self._previous_network, self._spare_network = old_network, self._previous_network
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
        }
        times = {
            **{phase: round(duration, 5) for phase, duration in seconds.items()},
            "time/steps_per_second": round(len(batch) / sum(seconds.values()), 1),
            "time/elapsed": round(self._elapsed, 3),
        }
        return Record(_merged([metrics, *estimates, update.metrics, times]), episodes)

    def state_dict(self) -> dict[str, Any]:
        """Everything but the envs."""
        return {
            "iteration": self.iteration,
            "steps": self.steps,
            "network": self.network.state_dict(),
            "previous_network": self._previous_network.state_dict(),
            "algorithm": self.algorithm.state_dict(),
            "estimators": {name: each.state_dict() for name, each in self._estimators.items()},
            "generator": self.algorithm.context.generator.get_state(),
            "episode_steps": list(self.collector.episode_steps),
            "idle_steps": list(self.collector.idle_steps),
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
        for name in self._estimators.keys() & state["estimators"].keys():
            self._estimators[name].load_state_dict(state["estimators"][name])
        self.algorithm.context.generator.set_state(state["generator"])
        self.collector.episode_steps = list(state["episode_steps"])
        self.collector.idle_steps = list(state["idle_steps"])
        self._recent_scores = deque(state["recent_scores"], maxlen=100)
        self._games = state["games"]
        self._elapsed = state["elapsed"]


def _merged(parts: Iterable[Estimates]) -> dict[str, float | None]:
    merged: dict[str, float | None] = {}
    for key, value in (item for part in parts for item in part.items()):
        if key in merged:
            raise UserError(f"the key {key!r} is logged twice; give yours another name")
        number = value if value is None or type(value) is int else float(value)
        merged[key] = number if number is not None and math.isfinite(number) else None
    return merged
