"""Which of an experiment's runs still need training."""

import contextlib
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, NamedTuple

from atari_empi.errors import UserError
from atari_empi.runs import migrations, restart
from atari_empi.runs.config import ARCHITECTURE, Config, flatten
from atari_empi.sweeps.folder import SweepFolder
from atari_empi.sweeps.frozen_code import NextCopy


class Backlog(NamedTuple):
    states: dict[str, str]
    to_train: dict[str, Config]
    plans: dict[str, Mapping[str, Any]]
    """The settings of each run that no job or process has been given."""
    plugins: set[str]
    begun: bool
    """Whether any run of the sweep has started or is waiting to, and so has settled its code."""


def find_backlog(
    sweep: SweepFolder,
    runs: Mapping[str, Mapping[str, Any]],
    queued: Collection[str] = (),
    perhaps_queued: Collection[str] = (),
) -> Backlog:
    """Refuses all the runs if one clashes with what its folder holds or its job will train."""
    if sweep.path.is_file():
        raise UserError(f"out: {sweep.path} is a file, not a folder")
    held = sweep.claimed().union(queued)
    begun = bool(held or perhaps_queued) or any(sweep.path.glob("*/config.json"))
    found = Backlog({}, {}, {}, set(), begun)
    for name, settings in runs.items():
        folder = sweep.run(name)
        config = config_of(sweep, name, settings)
        found.plugins.update(config.plugins)
        busy = name in held or folder.is_locked()
        if (busy or name in perhaps_queued) and sweep.settings_file(name).exists():
            given = {"anneal_steps": config.anneal_steps, **settings}
            _require_same_plan(sweep, name, given, "is" if busy else "may be")
        if not busy:
            found.plans[name] = settings
        if folder.has_reached(config.steps):
            found.states[name] = "finished"
        elif busy:
            found.states[name] = "queued or running"
        else:
            found.states[name] = "to train"
            found.to_train[name] = config
    return found


def code_to_freeze(sweep: SweepFolder, backlog: Backlog, update_code: bool) -> NextCopy | None:
    code = NextCopy(sweep, backlog.plugins)
    return code if code.is_due(update_code or not backlog.begun) else None


@contextlib.contextmanager
def planned(
    sweep: SweepFolder, find: Callable[[], Backlog], update_code: bool
) -> Iterator[list[str]]:
    """Store the plan and the code. Gives the runs to train, which no one else can now take."""
    with sweep.planning():
        backlog = find()
        if code := code_to_freeze(sweep, backlog, update_code):
            code.write()
        sweep.write_plan(backlog.plans)
        yield list(backlog.to_train)


def config_of(sweep: SweepFolder, name: str, settings: Mapping[str, Any]) -> Config:
    """A line that is taken out of an experiment is a change, but a default that moves is none."""
    folder = sweep.run(name)
    try:
        return restart.config_for(folder, settings, inherit=False)
    except UserError:
        if not folder.exists():
            raise
        stored = folder.manifest().config.defining_settings()
        releases = (migrations.upgrade_settings(settings, version) for version in (2, 1))
        earlier_defaults = [{key: old[key] for key in old.keys() & stored} for old in releases]
        if sweep.settings_file(name).exists():
            plan = sweep.read_plan(name)
            earlier_defaults.append({key: stored[key] for key in stored.keys() - plan.keys()})
        for defaults in earlier_defaults:
            with contextlib.suppress(UserError):
                return restart.config_for(folder, {**defaults, **settings}, inherit=False)
        raise


def planned_config(sweep: SweepFolder, name: str) -> Config:
    """A sweep that began before a default moved keeps the old one, so that its seeds compare."""
    plan = sweep.read_plan(name)
    if not sweep.run(name).exists():
        inherited = ARCHITECTURE if "init_from" in plan else ()
        plan = {k: v for k, v in _outdated_defaults(sweep) if k not in inherited} | plan
    return config_of(sweep, name, plan)


def _outdated_defaults(sweep: SweepFolder) -> Iterator[tuple[str, Any]]:
    """The earlier defaults that a run of the sweep has, where its plan would now give another."""
    for file in sweep.planned.glob("*.toml"):
        with contextlib.suppress(UserError):  # it has not begun, or is damaged
            stored, plan = sweep.run(file.stem).manifest().config, sweep.read_plan(file.stem)
            today = restart.new_config(plan)
            for key, old in migrations.EARLIER_DEFAULTS.items():
                if getattr(stored, key) == old != getattr(today, key):
                    yield key, old


def _require_same_plan(sweep: SweepFolder, name: str, given: dict[str, Any], verb: str) -> None:
    plan = {"anneal_steps": given["anneal_steps"]} | sweep.read_plan(name)
    configs = map(restart.new_config, (plan, sweep.plan_of(given)))
    if changes := restart.listed_changes(*(flatten(each.used_settings()) for each in configs)):
        raise UserError(
            f"{sweep.run(name).path} {verb} queued or running with other settings "
            f"(planned -> given):{changes}\nWait for it or cancel it, or choose another folder."
        )
