"""Which runs are one agent, what it is called, and in what order agents are shown."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import NamedTuple, TypeVar

from atari_empi.algorithms import ALGORITHMS
from atari_empi.errors import UserError
from atari_empi.reports.history import Remark, Run
from atari_empi.reports.style import Style
from atari_empi.runs.parsing import spelled

Key = TypeVar("Key", bound=Hashable)

# Each algorithm has its own values of these, so only a difference within one algorithm tells.
_PART_OF_THE_ALGORITHM = ("algo", "trunk")


class Agent(NamedTuple):
    """Runs that differ in nothing but their game, seed and length."""

    algo: str
    label: str


def group(runs: Iterable[Run], key: Callable[[Run], Key]) -> dict[Key, list[Run]]:
    groups = defaultdict(list)
    for run in runs:
        groups[key(run)].append(run)
    return dict(groups)


def _labels(runs: Sequence[Run]) -> dict[Run, str]:
    """The algorithm, and the settings in which the runs differ."""

    def scope(run: Run, key: str) -> tuple[str, str]:
        return key, run.algo if key in _PART_OF_THE_ALGORITHM else ""

    values = defaultdict(set)
    for run in runs:
        for key, value in run.settings.items():
            values[scope(run, key)].add(repr(value))

    def label(run: Run) -> str:
        parts = [
            f"{spelled(key.removeprefix(f'{run.algo.lower()}.'))}={value}"
            for key, value in run.settings.items()
            if len(values[scope(run, key)]) > 1 and key not in ("game", "seed")
        ]
        return " ".join([run.algo, *parts])

    labels = {run: label(run) for run in runs}
    taken = {label for run, label in labels.items() if run.config}
    return {
        run: f"{label} (imported)" if label in taken and not run.config else label
        for run, label in labels.items()
    }


def _apart_by_code(labels: dict[Run, str], remarks: list[Remark]) -> dict[Run, str]:
    """Split each agent whose seeds on some game ran different code."""
    seeds = group(labels, lambda run: (labels[run], run.game))
    mixed = {label for (label, _), runs in seeds.items() if len({run.code for run in runs}) > 1}
    advice = "its seeds are shown apart; to pool them, put pool-code = true in a --style file"
    remarks.extend(Remark(label, "different code", advice) for label in mixed)
    return {
        run: f"{label} code={run.code}" if label in mixed else label
        for run, label in labels.items()
    }


def _plain(label: str) -> str:
    return " ".join(label.replace("_", "-").lower().split())


def name_agents(runs: Sequence[Run], style: Style, remarks: list[Remark]) -> dict[Run, Agent]:
    """The agent of each run that the style shows, in the order of the agents."""
    labels: dict[Run, str] = {}
    renamed = {_plain(old): new for old, new in style.labels.items()}
    for study in group(runs, lambda run: run.rules).values():
        own = _labels(study) if style.pool_code else _apart_by_code(_labels(study), remarks)
        shown = [renamed.get(_plain(label), label) for label in set(own.values())]
        if twice := [label for label in shown if shown.count(label) > 1]:
            raise UserError(f"style: two different agents would be labelled {twice[0]!r}")
        labels |= own
    agents = {
        run: Agent(run.algo.lower(), renamed.get(_plain(old), old)) for run, old in labels.items()
    }
    names = {run: {_plain(labels[run]), _plain(agents[run].label)} for run in labels}
    for name in (*style.agents, *style.labels):
        if not any(_plain(name) in each for each in names.values()):
            known = ", ".join(map(repr, sorted(set(labels.values()))))
            raise UserError(f"style: no agent is labelled {name!r}; there are {known}")
    if style.agents:
        return {r: agents[r] for name in style.agents for r in agents if _plain(name) in names[r]}
    built_in = {name: place for place, name in enumerate(ALGORITHMS)}

    def place(run: Run) -> tuple[bool, int, Agent]:
        return not run.config, built_in.get(agents[run].algo, len(built_in)), agents[run]

    return {run: agents[run] for run in sorted(agents, key=place)}
