"""Which runs are compared with which, and at what step."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from atari_empi.algorithms import ALGORITHMS
from atari_empi.algorithms.settings import SETTINGS, AlgorithmSettings
from atari_empi.errors import UserError
from atari_empi.reports.history import Run, load_run
from atari_empi.runs.parsing import spelled
from atari_empi.sweeps.standings import read_standings

Key = TypeVar("Key", bound=Hashable)


class Agent(NamedTuple):
    """Runs that differ in nothing but their game, seed and length."""

    algo: str
    label: str


class Remark(NamedTuple):
    """Something that a reader must know about a run before trusting the results."""

    run: str
    state: str
    detail: str


@dataclass(frozen=True)
class Comparison:
    """One game's runs that reached `steps`, by agent."""

    game: str
    steps: int
    runs: dict[Agent, list[Run]]


@dataclass(frozen=True)
class Study:
    """Everything under one protocol."""

    protocol: str
    agents: list[Agent]
    comparisons: list[Comparison]

    def groups(self) -> Iterator[tuple[Comparison, Agent, list[Run]]]:
        """Each agent's runs on each game."""
        for each in self.comparisons:
            for agent, runs in each.runs.items():
                yield each, agent, runs


def _group(runs: Iterable[Run], key: Callable[[Run], Key]) -> dict[Key, list[Run]]:
    groups = defaultdict(list)
    for run in runs:
        groups[key(run)].append(run)
    return dict(groups)


def load_studies(root: Path, at_steps: int | None = None) -> tuple[list[Study], list[Remark]]:
    runs, remarks = [], []
    for standing in read_standings(root):
        state, detail = standing.state, standing.detail
        try:
            if state != "damaged" and standing.steps:
                runs.append(load_run(standing))
                detail = f"at {standing.steps:,} steps. {detail}".strip()
        except (UserError, OSError) as error:
            state, detail = "damaged", str(error)
        if state != "finished":
            remarks.append(
                Remark(standing.name, "missing" if state == "pending" else state, detail)
            )
    studies = [
        _study(protocol, members, at_steps, remarks)
        for protocol, members in sorted(_group(runs, lambda run: run.config.protocol).items())
    ]
    return [study for study in studies if study.comparisons], sorted(remarks)


def name_agents(runs: Sequence[Run]) -> dict[Run, Agent]:
    """Label each run with its algorithm and the settings in which the runs differ."""
    settings = {run: run.config.defining_settings() for run in runs}
    values = defaultdict(set)
    for run, each in settings.items():
        # TRPO's usual trunk is part of being TRPO.
        usual = each["trunk"] == SETTINGS.get(run.config.algo, AlgorithmSettings).default_trunk
        for key, value in (each | {"trunk": usual}).items():
            values[key].add(repr(value))
    telling = [
        key for key in values if len(values[key]) > 1 and key not in ("algo", "game", "seed")
    ]

    def agent(run: Run) -> Agent:
        algo, own = run.config.algo, settings[run]
        parts = [f"{spelled(k.removeprefix(f'{algo}.'))}={own[k]}" for k in telling if k in own]
        return Agent(algo, " ".join([algo.upper(), *parts]))

    return {run: agent(run) for run in runs}


def _study(protocol: str, runs: list[Run], at_steps: int | None, remarks: list[Remark]) -> Study:
    agent_of = name_agents(runs)
    order = sorted(set(agent_of.values()), key=lambda a: (list(ALGORITHMS).index(a.algo), a.label))
    comparisons = []
    for game, of_game in sorted(_group(runs, lambda run: run.config.game).items()):
        grouped = _group(of_game, agent_of.__getitem__)
        by_agent = {a: _one_per_seed(grouped[a], remarks) for a in order if a in grouped}
        comparison = _compare(game, by_agent, at_steps, remarks)
        if comparison.runs:
            comparisons.append(comparison)
            remarks.extend(
                Remark(f"{game} ({protocol}), {agent.label}", "missing", "no run to compare")
                for agent in order
                if agent not in comparison.runs
            )
    present = [agent for agent in order if any(agent in each.runs for each in comparisons)]
    return Study(protocol, present, comparisons)


def _one_per_seed(runs: list[Run], remarks: list[Remark]) -> list[Run]:
    """A copy of a run, or its shorter twin, is not another sample."""
    kept = []
    for _, twins in sorted(_group(runs, lambda run: run.config.seed).items()):
        longest, *others = sorted(twins, key=lambda run: -run.steps)
        kept.append(longest)
        remarks.extend(Remark(run.name, "left out", f"it repeats {longest.name}") for run in others)
    return kept


def _common_step(runs: list[Run], remarks: list[Remark]) -> int:
    """The end of the shortest run, stragglers aside: one early death must not cut all the rest."""
    finished = [run.steps for run in runs if run.finished]
    expected = min(finished) if finished else max(run.steps for run in runs)
    shortest = min((run for run in runs if 2 * run.steps >= expected), key=lambda run: run.steps)
    if any(run.steps > 1.05 * shortest.steps for run in runs):
        detail = f"longer runs of its game are compared at its {shortest.steps:,} steps"
        remarks.append(Remark(shortest.name, "shortest", detail))
    return shortest.steps


def _compare(
    game: str, by_agent: dict[Agent, list[Run]], at_steps: int | None, remarks: list[Remark]
) -> Comparison:
    steps = at_steps or _common_step([*itertools.chain(*by_agent.values())], remarks)
    kept = defaultdict(list)
    for agent, runs in by_agent.items():
        for run in runs:
            if run.steps < steps:
                remarks.append(Remark(run.name, "left out", f"it ends before step {steps:,}"))
            elif not len(run.until("steps", steps)) or np.isnan(run.score_at(steps)):
                remarks.append(Remark(run.name, "left out", f"no game ended by step {steps:,}"))
            else:
                kept[agent].append(run)
    return Comparison(game, steps, dict(kept))
