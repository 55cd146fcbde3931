"""Which runs are compared with which, and at what step."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from atari_empi.reports import sources
from atari_empi.reports.agents import Agent, group, name_agents
from atari_empi.reports.history import NEAR, Remark, Run
from atari_empi.reports.style import ScoreKind, Style

METRICS = (
    "time/elapsed",
    "policy/tv",
    "policy/kl",
    "bound/surrogate",
    "bound/worst_case_degradation",
    "bound/hellinger_worst_case",
    "bound/degradation_95",
    "bound/kl_worst_case",
    "bound/trpo_worst_case",
    "bound/holdout_gain",
    "bound/holdout_gain_se",
    "audit/gain",
    "audit/gain_se",
)


def game_title(game: str) -> str:
    return game.replace("_", " ").title()


@dataclass(frozen=True)
class Comparison:
    """One game's runs that reached `steps`, by agent."""

    game: str
    steps: int
    runs: dict[Agent, list[Run]]
    behind: dict[Agent, list[Run]] = field(default_factory=dict)
    """Those that did not, which are drawn but not counted."""
    provisional: bool = False
    """Whether unfinished runs set the step, for want of finished ones."""


@dataclass(frozen=True)
class Study:
    """Everything under one protocol and, for evaluations, one set of conditions."""

    protocol: str
    agents: list[Agent]
    comparisons: list[Comparison]
    conditions: tuple[str, ...] = ()

    def groups(self) -> Iterator[tuple[Comparison, Agent, list[Run]]]:
        """Each agent's runs on each game."""
        for each in self.comparisons:
            for agent, runs in each.runs.items():
                yield each, agent, runs

    def logging(self, key: str) -> "Study":
        """With only the runs that log `key`."""
        return self._only(lambda run: run.logs(key))

    def trained_here(self) -> "Study":
        """Without other codebases' runs."""
        return self._only(lambda run: run.config is not None)

    def _only(self, wanted: Callable[[Run], bool]) -> "Study":
        comparisons = []
        for each in self.comparisons:
            chosen = {agent: [*filter(wanted, runs)] for agent, runs in each.runs.items()}
            if kept := {agent: runs for agent, runs in chosen.items() if runs}:
                comparisons.append(Comparison(each.game, each.steps, kept))
        agents = [agent for agent in self.agents if any(agent in c.runs for c in comparisons)]
        return Study(self.protocol, agents, comparisons, self.conditions)


def load_studies(
    roots: sources.Roots,
    at_steps: int | None = None,
    style: Style | None = None,
    scores: ScoreKind = "training",
    metrics: Sequence[str] = (),
) -> tuple[list[Study], list[Remark]]:
    style = style or Style()
    runs, remarks = sources.read_runs(roots, style, scores, (*METRICS, *metrics))
    agent_of = name_agents(runs, style, remarks)
    shown = group(agent_of, lambda run: run.rules)
    studies = [
        _study({run: agent_of[run] for run in shown[rules]}, at_steps, style, remarks)
        for rules in sorted(shown)
    ]
    return [study for study in studies if study.comparisons], sorted(set(remarks))


def _study(
    agent_of: dict[Run, Agent], at_steps: int | None, style: Style, remarks: list[Remark]
) -> Study:
    order, any_run = list(dict.fromkeys(agent_of.values())), next(iter(agent_of))
    by_game, comparisons = group(agent_of, lambda run: run.game), []
    for game in [game for game in style.games or sorted(by_game) if game in by_game]:
        grouped = group(by_game[game], agent_of.__getitem__)
        by_agent = {agent: _one_per_seed(runs, remarks) for agent, runs in grouped.items()}
        comparison = _compare(game, by_agent, at_steps, remarks)
        if comparison.runs:
            comparisons.append(comparison)
            remarks.extend(
                Remark(
                    f"{game} ({any_run.protocol}), {agent.label}", "missing", "no run to compare"
                )
                for agent in order
                if agent not in comparison.runs
            )
    # A digest covers the run's plug-ins too, so only those of like runs say anything.
    alike = group(agent_of, lambda run: run.config and run.config.plugins).values()
    if any(len({run.code for run in runs}) > 1 for runs in alike):
        detail = "its runs did not all run one version; the table of every seed names each one's"
        remarks.append(Remark(f"the {any_run.protocol} protocol", "different code", detail))
    present = [a for a in order if any(a in each.runs | each.behind for each in comparisons)]
    return Study(any_run.protocol, present, comparisons, any_run.conditions)


def _one_per_seed(runs: list[Run], remarks: list[Remark]) -> list[Run]:
    """A copy of a run, or its shorter twin, is not another sample."""

    def identity(run: Run) -> tuple[float, ...]:
        """Where a log gives no seed, its first games stand for one."""
        return (np.inf, *run.games.head(20)["steps"]) if run.seed is None else (run.seed,)

    kept = []
    for _, twins in sorted(group(runs, identity).items()):
        longest, *others = sorted(twins, key=lambda run: (not run.finished, -run.steps))
        kept.append(longest)
        remarks.extend(Remark(run.name, "left out", f"it repeats {longest.name}") for run in others)
    return kept


def _common_step(runs: list[Run], remarks: list[Remark]) -> int:
    """The end of the shortest finished run. With none, of the shortest that is half the longest."""
    longest = max(run.steps for run in runs)
    setters = [run for run in runs if run.finished] or [r for r in runs if 2 * r.steps >= longest]
    shortest = min(setters, key=lambda run: run.steps)
    if longest > (1 + NEAR) * shortest.steps:
        detail = f"longer runs of its game are compared at its {shortest.steps:,} steps"
        remarks.append(Remark(shortest.name, "shortest", detail))
    return shortest.steps


def _compare(
    game: str, by_agent: dict[Agent, list[Run]], at_steps: int | None, remarks: list[Remark]
) -> Comparison:
    every = [*itertools.chain(*by_agent.values())]
    steps = at_steps or _common_step(every, remarks)
    kept, behind = defaultdict(list), defaultdict(list)
    for agent, runs in by_agent.items():
        for run in runs:
            if not run.reaches(steps):
                remarks.append(Remark(run.name, "left out", f"it ends before step {steps:,}"))
                behind[agent].append(run)
            elif np.isnan(run.score_at(steps)) or (run.config and steps < run.config.batch_size):
                lack = "it has no score near" if run.at_points else "no game ended by"
                remarks.append(Remark(run.name, "left out", f"{lack} step {steps:,}"))
                behind[agent].append(run)
            else:
                kept[agent].append(run)
    provisional = not at_steps and not any(run.finished for run in every)
    return Comparison(game, steps, dict(kept), dict(behind), provisional)
