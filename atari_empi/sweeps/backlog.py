"""Which of an experiment's runs still need training."""

import contextlib
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, NamedTuple

from atari_empi.errors import UserError
from atari_empi.runs import migrations, restart
from atari_empi.runs.config import ARCHITECTURE, Config, flatten
from atari_empi.runs.folder import RunFolder
from atari_empi.sweeps.folder import SweepFolder
from atari_empi.sweeps.frozen_code import NextCopy, frozen_format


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
    defaults = _defaults_as_begun(sweep)
    for name, settings in runs.items():
        folder = sweep.run(name)
        config = config_of(sweep, name, settings)
        found.plugins.update(config.plugins)
        busy = name in held or folder.is_locked()
        if (busy or name in perhaps_queued) and sweep.settings_file(name).exists():
            given = {"anneal_steps": config.anneal_steps, **settings}
            _require_same_plan(sweep, name, given, defaults, "is" if busy else "may be")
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
    update = update_code or not backlog.begun
    if not update and sweep.newest_copy():
        _require_code_that_reads(sweep, backlog)
    return code if code.is_due(update) else None


def _require_code_that_reads(sweep: SweepFolder, backlog: Backlog) -> None:
    """Or the runs would fail only once they had waited in the queue."""
    known = frozen_format(sweep)
    for name in backlog.to_train:
        folder = sweep.run(name)
        stored = folder.stored_format() if folder.exists() else 0
        if max(stored, migrations.least_format(backlog.plans[name])) > known:
            raise UserError(
                f"{folder.path} has a setting or a format that is newer than this sweep's code. "
                "Give --update-code to go on with today's code, which keeps the runs' settings."
            )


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
        manifest = folder.manifest()
        stored, then = manifest.config.defining_settings(), manifest.first_release
        first = migrations.upgrade_plan(settings, version=1)
        earlier = first if then < (0, 2) else migrations.moved_defaults(then)
        earlier_defaults = [{key: earlier[key] for key in earlier.keys() & stored.keys()}]
        if sweep.settings_file(name).exists():
            plan = sweep.read_plan(name)
            earlier_defaults.append({key: stored[key] for key in stored.keys() - plan.keys()})
        for defaults in earlier_defaults:
            with contextlib.suppress(UserError):
                return restart.config_for(folder, {**defaults, **settings}, inherit=False)
        raise


def planned_config(sweep: SweepFolder, name: str) -> Config:
    plan = sweep.read_plan(name)
    if not sweep.run(name).exists():
        plan = _filled(plan, _defaults_as_begun(sweep))
    return config_of(sweep, name, plan)


def _defaults_as_begun(sweep: SweepFolder) -> dict[str, Any]:
    """A sweep keeps the defaults of the release that began it, so that its seeds compare."""
    defaults: dict[str, Any] = {}
    for file in sweep.path.glob("*/config.json"):
        with contextlib.suppress(UserError):  # it is damaged
            defaults |= migrations.moved_defaults(RunFolder(file.parent).manifest().first_release)
    return defaults


def _filled(plan: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    inherited = ARCHITECTURE if "init_from" in plan else ()
    return {key: defaults[key] for key in defaults if key not in inherited} | dict(plan)


def _require_same_plan(
    sweep: SweepFolder, name: str, given: dict[str, Any], defaults: Mapping[str, Any], verb: str
) -> None:
    plan = {"anneal_steps": given["anneal_steps"]} | sweep.read_plan(name)
    configs = (restart.new_config(_filled(each, defaults)) for each in (plan, sweep.plan_of(given)))
    if changes := restart.listed_changes(*(flatten(each.used_settings()) for each in configs)):
        raise UserError(
            f"{sweep.run(name).path} {verb} queued or running with other settings "
            f"(planned -> given):{changes}\nWait for it or cancel it, or choose another folder."
        )
