"""`atari-empi sweep`, `submit`, `work` and `status`."""

import argparse
import contextlib
import logging
import shlex
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, TextIO

from atari_empi.cli import train
from atari_empi.cli.flags import add_setting_flags, given_settings, path, whole_number
from atari_empi.cli.output import number, print_table
from atari_empi.errors import UserError
from atari_empi.runs import hardware
from atari_empi.runs.config import flatten
from atari_empi.runs.stopping import EXIT_STOPPED, StopRequest
from atari_empi.runs.toml import read_toml
from atari_empi.sweeps import runner, slurm
from atari_empi.sweeps.backlog import Backlog, code_to_freeze, find_backlog, planned, planned_config
from atari_empi.sweeps.cost import REFERENCE_STEPS_PER_SECOND, rough_cost
from atari_empi.sweeps.experiment import Experiment, load_experiment
from atari_empi.sweeps.folder import SweepFolder
from atari_empi.sweeps.job_options import job_options
from atari_empi.sweeps.standings import read_standings, with_slurm_states

log = logging.getLogger(__name__)


def add_commands(commands: Any) -> None:
    sweep = commands.add_parser(
        "sweep", help="train an experiment's runs on this machine", allow_abbrev=False
    )
    submit = commands.add_parser(
        "submit",
        help="queue an experiment's runs on SLURM",
        epilog="Any other option after FILE, such as --partition=gpu, goes to sbatch.",
        allow_abbrev=False,
    )
    for parser in (sweep, submit):
        parser.add_argument("file", type=path, metavar="FILE", help="The experiment, in TOML.")
        parser.add_argument(
            "--out",
            type=path,
            metavar="DIR",
            help="The sweep's folder. (default: runs/FILE's name)",
        )
        parser.add_argument(
            "--dry-run", action="store_true", help="Show what would be done, and roughly its cost."
        )
        parser.add_argument(
            "--update-code",
            action="store_true",
            help="Give today's code to the runs that start or restart from now on.",
        )
        parser.usage = "%(prog)s FILE [options] [--SETTING VALUE ...]"
        parser.description = "Settings that are given as flags override those in FILE."
        add_setting_flags(parser)
    sweep.add_argument(
        "--jobs", type=whole_number(1, 1024), default=1, metavar="N", help="Runs at a time."
    )
    submit.add_argument(
        "--site", type=path, metavar="FILE", help="A [slurm] table that overrides the experiment's."
    )
    sweep.set_defaults(run=run_sweep)
    submit.set_defaults(run=run_submit)

    work = commands.add_parser("work", help="train planned runs side by side, as a SLURM task does")
    status = commands.add_parser("status", help="show each run's state, progress and score")
    for parser, run in ((work, run_work), (status, run_status)):
        parser.add_argument("folder", type=path, metavar="DIR", help="A folder that holds runs.")
        parser.set_defaults(run=run)
    work.add_argument("names", nargs="+", metavar="RUN", help="Names from DIR/planned.")
    work.add_argument("--here", action="store_true", help="Train one run in this process.")


def _open(arguments: argparse.Namespace) -> tuple[Experiment, SweepFolder]:
    overrides = given_settings(arguments) | arguments.plugin_settings
    folder = SweepFolder(arguments.out or Path("runs", arguments.file.stem))
    return load_experiment(arguments.file, overrides), folder


def _tally(states: Iterable[str]) -> str:
    return ", ".join(f"{count:,} {state}" for state, count in Counter(states).most_common())


def _cost(sweep: SweepFolder, backlog: Backlog) -> str:
    standings = read_standings(sweep.path) if any(sweep.planned.glob("*.toml")) else []
    hours, measured, disk_bytes = rough_cost(backlog.to_train, standings)
    own = "the speed of this sweep's runs so far"
    assumed = f"{REFERENCE_STEPS_PER_SECOND} steps/s, as measured for the defaults on two CPU cores"
    basis = " or else ".join([own] * (measured > 0) + [assumed] * (measured < len(hours)))
    return (
        f"Roughly {sum(hours):,.1f} hours in all, {max(hours):,.1f} for the longest run, and "
        f"{disk_bytes / 1e9:,.2f} GB of disk. Hours go by {basis}."
    )


def run_sweep(arguments: argparse.Namespace) -> int:
    experiment, sweep = _open(arguments)

    def find() -> Backlog:
        try:
            queued, unknown = set(slurm.queued_runs(sweep)), set()
        except UserError as error:
            log.warning("cannot tell which runs are queued: %s", error)
            queued, unknown = set(), slurm.unfinished_submitted_runs(sweep)
        return find_backlog(sweep, experiment.runs, queued, unknown)

    from atari_empi.runs.assembly import check_can_run

    backlog = find()
    check_can_run(backlog.to_train.values())
    if arguments.dry_run:
        print_table(("run", "state"), backlog.states.items())
    print(f"{_tally(backlog.states.values())} in {sweep.path}", flush=True)
    if arguments.dry_run:
        _preview(sweep, backlog, arguments.update_code, sys.stdout)
    if arguments.dry_run or not (backlog.to_train or arguments.update_code):
        return 0
    with contextlib.ExitStack() as claims:
        with planned(sweep, find, arguments.update_code) as names:
            claims.enter_context(sweep.claim(names))
        if not names:
            return 0
        # Counting finished runs too keeps each run's threads, and so its record, across restarts.
        return _train(sweep, names, min(arguments.jobs, len(experiment.runs)), StopRequest())


def _preview(sweep: SweepFolder, backlog: Backlog, update_code: bool, stream: TextIO) -> None:
    code_to_freeze(sweep, backlog, update_code)  # for its warning or refusal
    if backlog.to_train:
        print(_cost(sweep, backlog), file=stream)


def run_work(arguments: argparse.Namespace) -> int:
    sweep = SweepFolder(arguments.folder)
    for name in arguments.names:
        if not sweep.settings_file(name).exists():
            raise UserError(f"{name} is not planned in {sweep.planned}")
    if not arguments.here:
        return _train(sweep, arguments.names, len(arguments.names), arguments.should_stop)
    name, *others = arguments.names
    if others:
        raise UserError("--here takes one run")
    config = planned_config(sweep, name)
    as_train = argparse.Namespace(
        out=sweep.run(name).path,
        config=None,
        plugin_settings=flatten(config.used_settings()),
        should_stop=arguments.should_stop,
    )
    return train.run(as_train)


def _train(
    sweep: SweepFolder, names: Sequence[str], jobs: int, should_stop: Callable[[], bool]
) -> int:
    gpus = hardware.usable_gpus() if jobs > 1 else []
    slots = runner.share_out(jobs, hardware.usable_cores(), hardware.allotted_cpus(), gpus)
    outcomes = runner.run_all(sweep, names, slots, should_stop).values()
    print(_tally(outcomes))
    return EXIT_STOPPED if "stopped" in outcomes else int("failed" in outcomes)


def run_submit(arguments: argparse.Namespace) -> int:
    experiment, sweep = _open(arguments)
    tables = [experiment.slurm]
    if arguments.site:
        site = read_toml(arguments.site)
        if list(site) != ["slurm"] or not isinstance(site["slurm"], dict):
            raise UserError(f"site: {arguments.site} must hold a [slurm] table and nothing else")
        tables.append(site["slurm"])
    options = job_options(tables, arguments.sbatch)

    def find() -> Backlog:
        # The queue comes first: a run that leaves it meanwhile is then seen to have finished.
        return find_backlog(sweep, experiment.runs, slurm.queued_runs(sweep))

    backlog = find()
    slurm.check_wrappers(backlog.to_train.values(), options)
    arrays = slurm.plan_arrays(sweep, list(backlog.to_train), options)
    if problem := slurm.gpu_problem(backlog.to_train.values(), options):
        if not arguments.dry_run:
            raise UserError(problem)
        log.warning("submit would refuse: %s", problem)
    print(_tally(backlog.states.values()), file=sys.stderr)
    if arguments.dry_run:
        for array in arrays:
            print(array.script, end="")
        if options.arguments:
            print(f"sbatch would also get: {shlex.join(options.arguments)}", file=sys.stderr)
        _preview(sweep, backlog, arguments.update_code, sys.stderr)
        return 0
    with planned(sweep, find, arguments.update_code) as names:
        for array in slurm.plan_arrays(sweep, names, options):
            job, script = slurm.submit(sweep, array, options)
            outcome = f"Submitted job {job}" if job else "sbatch accepted but did not queue a job"
            print(f"{outcome}, with {len(array.tasks):,} task(s): {script}")
    return 0


def run_status(arguments: argparse.Namespace) -> int:
    standings = with_slurm_states(read_standings(arguments.folder))
    rows = [
        (
            run.name,
            run.state,
            f"{run.steps:,}",
            f"{min(100, 100 * run.steps // run.config.steps)}%" if run.config else "-",
            number(run.score),
            " ".join(run.detail.split()),
        )
        for run in standings
    ]
    print_table(("run", "state", "steps", "done", "score", ""), rows)
    print(_tally(run.state for run in standings))
    return 0
