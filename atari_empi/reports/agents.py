"""Which runs are one agent, what it is called, and in what order agents are shown."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NamedTuple

from atari_empi.algorithms.settings import SETTINGS, AlgorithmSettings
from atari_empi.errors import UserError
from atari_empi.reports.history import Remark, Run
from atari_empi.reports.style import Style
from atari_empi.runs.parsing import spelled


class Agent(NamedTuple):
    """Runs that differ in nothing but their game, seed and length."""

    algo: str
    label: str


def group[Key: Hashable](runs: Iterable[Run], key: Callable[[Run], Key]) -> dict[Key, list[Run]]:
    groups = defaultdict(list)
    for run in runs:
        groups[key(run)].append(run)
    return dict(groups)


def _settings(run: Run) -> dict[str, Any]:
    """Those that could set its agent apart."""
    settings = {key: value for key, value in run.settings.items() if key not in ("game", "seed")}
    # Each game and seed may well start from its own run.
    if start := settings.get("init_from"):
        settings["init_from"] = re.sub(r"seed\d+", "seedN", start.replace(run.game, "GAME"))
    return settings


def _labels(runs: Sequence[Run]) -> dict[Run, str]:
    """The algorithm, and the settings in which the runs differ."""
    values: dict[str, set[Any]] = defaultdict(set)
    for run in runs:
        # TRPO's usual trunk is part of being TRPO.
        usual_trunk = SETTINGS.get(run.algo.lower(), AlgorithmSettings).default_trunk
        for key, value in _settings(run).items():
            values[key].add(value == usual_trunk if key == "trunk" else repr(value))
    namesakes = group(runs, lambda run: run.algo)

    def label(run: Run) -> str:
        # Two plug-ins may have classes of one name.
        values["algo"] = {
            other.settings.get("algo") for other in namesakes[run.algo] if other.config
        }
        parts = [
            f"{spelled(key.removeprefix(f'{run.algo.lower()}.'))}={value}"
            for key, value in _settings(run).items()
            if len(values[key]) > 1
        ]
        return " ".join([run.algo, *parts])

    labels = {run: label(run) for run in runs}
    taken = {label for run, label in labels.items() if run.config}
    return {
        run: f"{label} (imported)" if label in taken and not run.config else label
        for run, label in labels.items()
    }


def _apart_by_code(labels: dict[Run, str], remarks: list[Remark]) -> dict[Run, str]:
    """Split each agent whose seeds on some game ran different code.

    A sweep's code changes only by --update-code, which says that it is still one experiment.
    """
    code: dict[Run, str] = {}
    for runs in group(labels, lambda run: (labels[run], run.sweep or run)).values():
        digests = {digest for run in runs for digest in run.code.split("+")}
        code |= dict.fromkeys(runs, "+".join(sorted(digests)))
    seeds = group(labels, lambda run: (labels[run], run.game))
    mixed = {label for (label, _), runs in seeds.items() if len({code[run] for run in runs}) > 1}
    advice = "its seeds are shown apart; to pool them, put pool-code = true in a --style file"
    remarks.extend(Remark(label, "different code", advice) for label in mixed)
    return {
        run: f"{label} code={code[run]}" if label in mixed else label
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
    built_in = {name: place for place, name in enumerate(SETTINGS)}

    def place(run: Run) -> tuple[bool, int, Agent]:
        return not run.config, built_in.get(agents[run].algo, len(built_in)), agents[run]

    return {run: agents[run] for run in sorted(agents, key=place)}
