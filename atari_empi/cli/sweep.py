"""`atari-empi sweep`, `submit`, `work` and `status`."""

import argparse
import shlex
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from atari_empi.cli.flags import path, whole_number
from atari_empi.cli.output import number, print_table
from atari_empi.errors import UserError
from atari_empi.runs import hardware
from atari_empi.runs.stopping import EXIT_STOPPED, StopRequest
from atari_empi.runs.toml import read_toml
from atari_empi.sweeps import runner, slurm
from atari_empi.sweeps.backlog import find_backlog
from atari_empi.sweeps.experiment import load_experiment
from atari_empi.sweeps.folder import SweepFolder
from atari_empi.sweeps.job_options import job_options
from atari_empi.sweeps.standings import read_standings, with_slurm_states


def add_commands(commands: Any) -> None:
    sweep = commands.add_parser("sweep", help="train an experiment's runs on this machine")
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
        parser.add_argument("--dry-run", action="store_true", help="Show what would be done.")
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


def _sweep_folder(arguments: argparse.Namespace) -> SweepFolder:
    return SweepFolder(arguments.out or Path("runs", arguments.file.stem))


def _tally(states: Iterable[str]) -> str:
    return ", ".join(f"{count:,} {state}" for state, count in Counter(states).most_common())


def run_sweep(arguments: argparse.Namespace) -> int:
    runs, sweep = load_experiment(arguments.file).runs, _sweep_folder(arguments)
    states, to_train = find_backlog(sweep, runs)
    from atari_empi.runs.assembly import check_can_run

    check_can_run(to_train.values())
    if arguments.dry_run:
        print_table(("run", "state"), states.items())
    print(f"{_tally(states.values())} in {sweep.path}", flush=True)
    if arguments.dry_run or not to_train:
        return 0
    sweep.write_plan(runs)
    # Counting the finished runs too keeps each run's threads, and so its record, across restarts.
    return _train(sweep, list(to_train), min(arguments.jobs, len(runs)), StopRequest())


def run_work(arguments: argparse.Namespace) -> int:
    sweep = SweepFolder(arguments.folder)
    for name in arguments.names:
        if not sweep.settings_file(name).exists():
            raise UserError(f"{name} is not planned in {sweep.planned}")
    return _train(sweep, arguments.names, len(arguments.names), arguments.should_stop)


def _train(
    sweep: SweepFolder, names: Sequence[str], jobs: int, should_stop: Callable[[], bool]
) -> int:
    gpus = hardware.usable_gpus() if jobs > 1 else []
    slots = runner.share_out(jobs, hardware.usable_cores(), gpus)
    outcomes = runner.run_all(sweep, names, slots, should_stop).values()
    print(_tally(outcomes))
    return EXIT_STOPPED if "stopped" in outcomes else int("failed" in outcomes)


def run_submit(arguments: argparse.Namespace) -> int:
    experiment, sweep = load_experiment(arguments.file), _sweep_folder(arguments)
    tables = [experiment.slurm]
    if arguments.site:
        site = read_toml(arguments.site)
        if list(site) != ["slurm"] or not isinstance(site["slurm"], dict):
            raise UserError(f"site: {arguments.site} must hold a [slurm] table and nothing else")
        tables.append(site["slurm"])
    options = job_options(tables, arguments.sbatch)

    # The queue comes first: a run that leaves it in the meantime is then seen to have finished.
    states, to_train = find_backlog(sweep, experiment.runs, slurm.queued_runs(sweep))
    slurm.check_can_submit(to_train.values(), options)
    arrays = slurm.plan_arrays(sweep, list(to_train), options)
    print(_tally(states.values()), file=sys.stderr)
    if arguments.dry_run:
        for array in arrays:
            print(array.script, end="")
        if options.arguments:
            print(f"sbatch would also get: {shlex.join(options.arguments)}", file=sys.stderr)
        return 0
    sweep.write_plan(experiment.runs)
    for array in arrays:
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
